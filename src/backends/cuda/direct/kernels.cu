#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
// The fragments' headers bring Hopper's block along, which names these. No direct kernel calls them.
__device__ dim3 __clusterRelativeBlockIdx();
__device__ unsigned __clusterRelativeBlockRank();
#endif

#include "backends/cuda/direct/byte_panel.cuh"
#include "backends/cuda/direct/dequantize_loop.cuh"
#include "backends/cuda/direct/finish.cuh"
#include "backends/cuda/direct/kernels.hpp"
#include "backends/cuda/direct/line_scales.cuh"
#include "backends/cuda/direct/mx_scales.cuh"
#include "backends/cuda/direct/stream_loop.cuh"

namespace gemmsmith::cuda::direct {
namespace {

using model::hopper::kDirectTiles;

template <DirectTile T>
struct Shared {
  static constexpr int kRoomBytes = T.m * std::max(4 * T.n, T.has_nibbles() ? kTokenRowBytes : 0);

  alignas(16) std::uint8_t rooms[T.warps()][kRoomBytes];
  Terms<T> terms;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool kIsHopper = true;
#else
constexpr bool kIsHopper = false;
#endif

/// On other cards, the usual form of the widest tiles needs a few registers more.
constexpr int residents(const DirectTile& tile, bool general) {
  return general || (!kIsHopper && tile.slabs() == 4) ? tile.general_residents : tile.residents;
}

/// ptxas derives a thread's most registers from this.
constexpr int most_threads(const DirectTile& tile) {
  return tile.padded_registers == 0 ? tile.threads()
                                    : 65536 / (tile.residents * tile.padded_registers) / 32 * 32;
}

template <std::size_t Instance, bool General, bool F16 = false>
__global__ __launch_bounds__(most_threads(kDirectTiles[Instance]),
                             residents(kDirectTiles[Instance],
                                       General)) void gemm(const __grid_constant__ Params params) {
  constexpr DirectTile T = kDirectTiles[Instance];
  // This leaves the tall tiles empty on the cards that are not offered them.
  if constexpr (!kIsHopper && T.octets() > 1) __trap();
  if constexpr (kIsHopper && T.padded_registers != 0) {
    // This never runs, but makes ptxas take them all.
    if (params.panels == 0) ptx::grow_registers<T.padded_registers>();
  }
  auto& shared = *reinterpret_cast<Shared<T>*>(stages::shared_memory);
  const Share<T> share{params};
  const auto load_terms = [&] { shared.terms.load(share); };
  if (T.loop().promotes || T.loop().integer_sums || T.math == stages::Math::bytes) Terms<T>::prefetch(share);
  Sums<T> sums = {};
  if constexpr (T.has_nibbles()) {
    using Scales =
        std::conditional_t<T.loop().converts_scales, LineScales<T, General, F16>, MxScales<T, General, F16>>;
    DequantizeLoop<T, Scales>(share, __cvta_generic_to_shared(shared.rooms[share.warp]))
        .run(sums, load_terms);
  } else if constexpr (T.loop().dequantizes) {
    params.integer_weights ? stream_loop<BytePanel<T, DType::i8, F16, General>>(share, sums, load_terms)
                           : stream_loop<BytePanel<T, DType::e4m3, F16, General>>(share, sums, load_terms);
  } else {
    stream_loop<Panel<T, General && !T.loop().promotes, General && T.loop().promotes>>(share, sums,
                                                                                       load_terms);
  }
  finish(share, shared.terms, sums, shared.rooms);
}

template <std::size_t Instance>
Kernel kernel(bool f16) {
  constexpr DirectTile T = kDirectTiles[Instance];
  constexpr bool kHasF16 = T.loop().dequantizes && T.takes_f16();
  // NVFP4 always has several scales in a panel.
  constexpr bool kOnlyGeneral = T.math == stages::Math::nvfp4;
  constexpr bool kHasGeneral = !T.loop().integer_sums;
  return {reinterpret_cast<const void*>(f16 ? gemm<Instance, kOnlyGeneral, kHasF16>
                                            : gemm<Instance, kOnlyGeneral>),
          reinterpret_cast<const void*>(f16 ? gemm<Instance, kHasGeneral, T.loop().converts_scales>
                                            : gemm<Instance, kHasGeneral>),
          sizeof(Shared<T>)};
}

}  // namespace

Kernel kernel_of(std::size_t instance, bool f16) {
  return [f16]<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{kernel<I>(f16)...};
  }(std::make_index_sequence<kDirectTiles.size()>{})[instance];
}

}  // namespace gemmsmith::cuda::direct
