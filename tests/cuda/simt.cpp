#include "cuda/simt.hpp"

namespace gemmsmith::simt {

void run_grid(std::int64_t blocks, int threads, const std::function<void()>& kernel) {
  blockDim.x = threads;
  fibers::run_grid(blocks, threads, kWarpSize, kernel);
}

}  // namespace gemmsmith::simt
