#include "backends/cpu/packing.hpp"

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/parallel.hpp"

namespace gemmsmith::cpu {
namespace {

std::int64_t matrices(const Problem& problem) {
  return problem.b.batch_stride == 0 ? std::min<std::int64_t>(problem.batch, 1) : problem.batch;
}

/// With the size of one matrix as its `batch_stride`.
Layout packed_layout(const Problem& problem) {
  if (lies_along_k({.type = problem.b.type, .order = Order::packed})) {
    const auto ld = stages::round_up<std::int64_t>(problem.k, kCacheLine * 8 / bits_of(problem.b.type));
    return {.along_k = true, .ld = ld, .batch_stride = problem.n * ld};
  }
  return {.ld = kGroup,
          .group_stride = problem.k * kGroup,
          .batch_stride = stages::round_up(problem.n, kGroup) * problem.k};
}

struct Copy {
  const std::uint8_t* from;
  Layout source;
  std::uint8_t* to;
  Layout target;
};

template <std::size_t kBytes>
void copy_group(const Copy& copy, Range lines, std::int64_t depth) {
  const auto line_stride = [](const Layout& layout) { return layout.along_k ? layout.ld : 1; };
  const std::int64_t from_stride = line_stride(copy.source);
  const std::int64_t to_stride = line_stride(copy.target);
  for (std::int64_t k = 0; k < depth; ++k) {
    const std::uint8_t* from = copy.from + copy.source.index(lines.first, k) * kBytes;
    std::uint8_t* to = copy.to + copy.target.index(lines.first, k) * kBytes;
    for (std::int64_t line = 0; line < lines.count; ++line)
      std::memcpy(to + line * to_stride * kBytes, from + line * from_stride * kBytes, kBytes);
  }
}

/// For weights that lie along K on both sides. A last nibble leaves the other half of its byte as it is.
void copy_lines(const Copy& copy, Range lines, std::int64_t depth, int bits) {
  const std::int64_t bytes = depth * bits / 8;
  for (std::int64_t line = lines.first; line < lines.end(); ++line) {
    const std::uint8_t* from = copy.from + copy.source.index(line, 0) * bits / 8;
    std::uint8_t* to = copy.to + copy.target.index(line, 0) * bits / 8;
    std::copy_n(from, bytes, to);
    if (depth * bits % 8 != 0)
      to[bytes] = static_cast<std::uint8_t>((to[bytes] & 0xF0) | (from[bytes] & 0x0F));
  }
}

void copy_weights(const Problem& problem, const Copy& whole, int threads) {
  const int bits = bits_of(problem.b.type);
  const std::int64_t groups = stages::ceil_div(problem.n, kGroup);
  parallel_for(matrices(problem) * groups, threads, [&](std::int64_t item, int /*thread*/) {
    Copy copy = whole;
    copy.from += bytes_of(problem.b.type, item / groups * copy.source.batch_stride);
    copy.to += bytes_of(problem.b.type, item / groups * copy.target.batch_stride);
    const std::int64_t first = item % groups * kGroup;
    const Range lines{first, std::min(kGroup, problem.n - first)};
    if (copy.source.along_k && copy.target.along_k) return copy_lines(copy, lines, problem.k, bits);
    switch (bits) {
      case 8: return copy_group<1>(copy, lines, problem.k);
      case 16: return copy_group<2>(copy, lines, problem.k);
      case 32: return copy_group<4>(copy, lines, problem.k);
      default: return copy_group<8>(copy, lines, problem.k);
    }
  });
}

}  // namespace

Layout weight_layout(const Problem& problem) {
  const Matrix& b = problem.b;
  if (b.order != Order::packed) return {lies_along_k(b), b.ld, kGroup, b.batch_stride};
  Layout layout = packed_layout(problem);
  if (b.batch_stride == 0) layout.batch_stride = 0;
  return layout;
}

std::size_t packed_bytes(const Problem& problem) {
  return static_cast<std::size_t>(
      bytes_of(problem.b.type, matrices(problem) * packed_layout(problem).batch_stride));
}

void pack(const Problem& problem, const void* plain, void* packed, int threads) {
  auto* bytes = static_cast<std::uint8_t*>(packed);
  // With zeros as padding, equal weights pack into equal bytes.
  std::fill_n(bytes, packed_bytes(problem), 0);
  copy_weights(
      problem,
      {static_cast<const std::uint8_t*>(plain), weight_layout(problem), bytes, packed_layout(problem)},
      threads);
}

void unpack(const Problem& problem, const void* packed, void* plain, int threads) {
  copy_weights(problem,
               {static_cast<const std::uint8_t*>(packed), packed_layout(problem),
                static_cast<std::uint8_t*>(plain), weight_layout(problem)},
               threads);
}

}  // namespace gemmsmith::cpu
