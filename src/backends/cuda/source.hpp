// Reading an input 16 bytes at a time, whatever its alignment, order and type. Host and device.
#pragma once

#include <bit>
#include <cstdint>

#include "backends/cuda/lines.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/stages/views.hpp"

namespace gemmsmith::cuda {

inline constexpr int kChunkBytes = 16;
inline constexpr int kChunkBits = 128;

/// What one load or store moves. Elements fill it from the lowest bit up.
struct alignas(kChunkBytes) Chunk {
  std::uint64_t low;
  std::uint64_t high;

  /// `code` must not straddle the two halves.
  GEMMSMITH_HD constexpr void insert(int position, std::uint64_t code) {
    low |= position < 64 ? code << position : 0;
    high |= position < 64 ? 0 : code << (position - 64);
  }
};

/// An input in memory.
struct Source {
  const std::uint8_t* data = nullptr;
  Lines lines;
  std::int64_t bytes = 0;
  int bits = 0;  ///< Of an element.
  bool runs_along_k = false;
  stages::InputView scales;  ///< mx or nv scales to multiply in, or null.
  int scale_shift = 0;       ///< log2 of the elements that share one.
};

inline Source make_source(const Lines& lines, const void* data) {
  return {static_cast<const std::uint8_t*>(data), lines, lines.bytes(), bits_of(lines.type),
          lines.runs_along_k()};
}

/// One input of a problem. Reading it as another type multiplies its mx or nv scales in.
inline Source make_source(const Problem& problem, const Operands& operands, Side side) {
  Source source = make_source(lines_of(problem, side), side == Side::a ? operands.a : operands.b);
  const Scales& scales = scales_of(problem, side);
  if (scales.kind == Scaling::mx || scales.kind == Scaling::nv) {
    source.scales =
        stages::make_block_scale_view(side == Side::a ? operands.a_scales : operands.b_scales, scales);
    source.scale_shift = std::countr_zero(static_cast<unsigned>(scale_block_k(scales.kind)));
  }
  return source;
}

namespace detail {

/// The 16 bytes that start `skip` bytes into `first`.
GEMMSMITH_HD constexpr Chunk funnel(Chunk first, Chunk second, int skip) {
  const std::uint64_t low = skip < 8 ? first.low : first.high;
  const std::uint64_t middle = skip < 8 ? first.high : second.low;
  const std::uint64_t high = skip < 8 ? second.low : second.high;
  const int shift = skip % 8 * 8;
  if (shift == 0) return {low, middle};
  return {low >> shift | middle << (64 - shift), middle >> shift | high << (64 - shift)};
}

GEMMSMITH_HD constexpr std::uint64_t lowest_bits(std::uint64_t word, int count) {
  if (count <= 0) return 0;
  return count < 64 ? word & ((std::uint64_t{1} << count) - 1) : word;
}

/// `count` bits from byte `offset` on. Aligned loads, except where they would leave the operand.
GEMMSMITH_HD Chunk load_run(const Source& source, std::int64_t offset, int count) {
  const std::uint8_t* const start = source.data + offset;
  const int skip = static_cast<int>(reinterpret_cast<std::uintptr_t>(start) % kChunkBytes);
  const bool straddles = skip * 8 + count > kChunkBits;
  Chunk run{};
  if (offset >= skip && offset - skip + (straddles ? 2 : 1) * kChunkBytes <= source.bytes) {
    const auto* const aligned = reinterpret_cast<const Chunk*>(start - skip);
    const Chunk first = aligned[0];
    run = funnel(first, straddles ? aligned[1] : Chunk{}, skip);
  } else {
    for (int position = 0; position < count; position += 8) run.insert(position, start[position / 8]);
  }
  return {lowest_bits(run.low, count), lowest_bits(run.high, count - 64)};
}

GEMMSMITH_HD std::uint64_t load_code(const Source& source, std::int64_t index) {
  switch (source.bits) {
    case 64: return reinterpret_cast<const std::uint64_t*>(source.data)[index];
    case 32: return reinterpret_cast<const std::uint32_t*>(source.data)[index];
    case 16: return reinterpret_cast<const std::uint16_t*>(source.data)[index];
    case 8: return source.data[index];
    default: return (source.data[index >> 1] >> ((index & 1) * 4)) & 15U;
  }
}

/// The first `kCount` elements of `codes`, which are 16 bits wide or less.
template <int kCount>
GEMMSMITH_HD void decode(DType type, std::uint64_t codes, float (&values)[kCount]) {
  const auto each = [&](int bits, auto value_of) {
    for (int i = 0; i < kCount; ++i) values[i] = value_of(codes >> (i * bits));
  };
  if (type == DType::e2m1) {
    each(4, [](std::uint8_t code) { return stages::decode_e2m1(code & 15); });
  } else if (is_fp8(type)) {
    each(8, [type](std::uint8_t code) { return stages::decode_fp8(type, code); });
  } else if constexpr (kCount * 16 <= 64) {
    each(16, [type](std::uint16_t code) {
      return stages::load_float(&code, type == DType::f16 ? type : DType::bf16, 0);
    });
  }
}

}  // namespace detail

/// Up to `count` elements of a line as they are stored, from `depth` on; zeros past the line's end. `depth`
/// is a multiple of `count`, which is a power of two, and the elements fill whole bytes of one chunk.
GEMMSMITH_HD Chunk load_codes(const Source& source, std::int64_t batch, std::int64_t line, std::int64_t depth,
                              int count) {
  const Lines& lines = source.lines;
  if (depth >= lines.length) return {};
  if (lines.length - depth < count) count = static_cast<int>(lines.length - depth);
  if (source.runs_along_k) {
    return detail::load_run(source, lines.index(batch, line, depth) * source.bits >> 3, count * source.bits);
  }
  Chunk codes{};
  for (int i = 0; i < count; ++i) {
    codes.insert(i * source.bits, detail::load_code(source, lines.index(batch, line, depth + i)));
  }
  return codes;
}

/// A chunk of the wider type `target`, of `kBits` bits: FP8 and e2m1 as f16 or bf16, or those and the 16-bit
/// types as f32. Exact, unless an mx scale carries a value out of the target's range.
template <int kBits>
GEMMSMITH_HD Chunk load_widened(const Source& source, DType target, std::int64_t batch, std::int64_t line,
                                std::int64_t depth) {
  constexpr int kCount = kChunkBits / kBits;
  if (depth >= source.lines.length) return {};
  float values[kCount] = {};
  detail::decode(source.lines.type, load_codes(source, batch, line, depth, kCount).low, values);
  if (source.scales.data != nullptr) {
    const auto* const codes = static_cast<const std::uint8_t*>(source.scales.data);
    const std::uint8_t code = codes[source.scales.index(batch, line, depth >> source.scale_shift)];
    const float scale =
        source.scales.type == DType::e8m0 ? stages::decode_e8m0(code) : stages::decode_fp8(DType::e4m3, code);
    for (float& value : values) value *= scale;
  }
  Chunk wide{};
  if (kBits == 16 && target == DType::f16) {
    for (int i = 0; i < kCount; ++i) wide.insert(i * kBits, stages::encode_f16(values[i]));
  } else {
    // No value has more than six significant bits where bf16 is asked for, so the upper half is all of it.
    for (int i = 0; i < kCount; ++i)
      wide.insert(i * kBits, stages::bits_from_float(values[i]) >> (32 - kBits));
  }
  return wide;
}

}  // namespace gemmsmith::cuda
