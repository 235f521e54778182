#include "backends/cpu/quantize.hpp"

#include <algorithm>

namespace gemmsmith::cpu {

void quantize(const Quantizer& quantizer, int threads) {
  constexpr std::int64_t kWorthThreads = 16384;
  const int team = quantizer.lines * quantizer.k >= kWorthThreads ? threads : 1;
  const std::int64_t blocks = quantizer.blocks();
  if (quantizer.tensor_scale != nullptr) {
    std::uint32_t largest = 0;
#pragma omp parallel for num_threads(team) reduction(max : largest)
    for (std::int64_t block = 0; block < blocks; ++block)
      largest = std::max(largest, quantizer.largest_in({block}));
    *quantizer.tensor_scale = quantizer.tensor_scale_for(largest);
  }
#pragma omp parallel for num_threads(team)
  for (std::int64_t block = 0; block < blocks; ++block) {
    quantizer.encode({block}, quantizer.kind == Scaling::tensor ? 0 : quantizer.largest_in({block}));
  }
}

}  // namespace gemmsmith::cpu
