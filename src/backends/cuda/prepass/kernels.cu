#include <array>
#include <utility>

#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/prepass/convert_tile.cuh"
#include "backends/cuda/prepass/kernels.hpp"

namespace gemmsmith::cuda {
namespace {

template <Method kMethod>
__global__ void __launch_bounds__(kConversionThreads, 3) convert_tiles(const Conversion conversion) {
  admit_next_and_await_previous();
  convert_tile<kMethod>(conversion);
}

template <int... kMethod>
auto kernel_for(Method method, std::integer_sequence<int, kMethod...> /*methods*/) {
  return std::array{convert_tiles<static_cast<Method>(kMethod)>...}[static_cast<int>(method)];
}

}  // namespace

void convert(const Conversion& conversion, cudaStream_t stream) {
  launch_overlapped(kernel_for(conversion.method, std::make_integer_sequence<int, kMethods>()),
                    conversion.blocks(), kConversionThreads, stream, conversion);
}

}  // namespace gemmsmith::cuda
