#include "backends/cpu/packing.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/parallel.hpp"
#include "gemmsmith/stages/views.hpp"

namespace gemmsmith::cpu {
namespace {

std::int64_t matrices(const Problem& problem) {
  return problem.b.batch_stride == 0 ? std::min<std::int64_t>(problem.batch, 1) : problem.batch;
}

template <int kBits>
void copy_element(const std::uint8_t* from, std::int64_t source, std::uint8_t* to, std::int64_t target) {
  if constexpr (kBits == 4) {
    const int nibble = (from[source / 2] >> (source % 2 * 4)) & 15;
    const auto shift = static_cast<int>(target % 2 * 4);
    to[target / 2] = static_cast<std::uint8_t>((to[target / 2] & ~(15 << shift)) | (nibble << shift));
  } else {
    std::memcpy(to + target * (kBits / 8), from + source * (kBits / 8), kBits / 8);
  }
}

template <int kBits>
void copy_strips(const Problem& problem, const void* from, void* to, bool packing, int threads) {
  const stages::InputView plain = stages::make_input_view(nullptr, problem.b);
  const std::int64_t strips = stages::ceil_div(problem.n, kStrip);
  parallel_for(matrices(problem) * strips, threads, [&](std::int64_t item, int /*thread*/) {
    const std::int64_t batch = item / strips;
    const std::int64_t first = item % strips * kStrip;
    const std::int64_t width = std::min(kStrip, problem.n - first);
    auto* bytes = static_cast<std::uint8_t*>(to);
    for (std::int64_t k = 0; k < problem.k; ++k) {
      const std::int64_t row = batch * packed_elements(problem) + packed_index(problem.k, k, first);
      if (packing && width < kStrip) std::memset(bytes + row * kBits / 8, 0, kStrip * kBits / 8);
      for (std::int64_t column = 0; column < width; ++column) {
        const std::int64_t index = plain.index(batch, k, first + column);
        copy_element<kBits>(static_cast<const std::uint8_t*>(from), packing ? index : row + column, bytes,
                            packing ? row + column : index);
      }
    }
  });
}

void copy_weights(const Problem& problem, const void* from, void* to, bool packing, int threads) {
  switch (bits_of(problem.b.type)) {
    // In plain weights, two strips may share a byte.
    case 4: copy_strips<4>(problem, from, to, packing, packing ? threads : 1); break;
    case 8: copy_strips<8>(problem, from, to, packing, threads); break;
    case 16: copy_strips<16>(problem, from, to, packing, threads); break;
    case 32: copy_strips<32>(problem, from, to, packing, threads); break;
    default: copy_strips<64>(problem, from, to, packing, threads);
  }
}

}  // namespace

std::size_t packed_bytes(const Problem& problem) {
  return static_cast<std::size_t>(bytes_of(problem.b.type, matrices(problem) * packed_elements(problem)));
}

void pack(const Problem& problem, const void* plain, void* packed, int threads) {
  copy_weights(problem, plain, packed, true, threads);
}

void unpack(const Problem& problem, const void* packed, void* plain, int threads) {
  copy_weights(problem, packed, plain, false, threads);
}

}  // namespace gemmsmith::cpu
