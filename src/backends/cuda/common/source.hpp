// Reading an input 16 bytes at a time, whatever its alignment, order and type. Host and device.
#pragma once

#include <bit>
#include <cstdint>

#include "backends/cuda/common/lines.hpp"
#include "backends/experts/groups.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/stages/common/views.hpp"

#ifdef __CUDA_ARCH__
#define GEMMSMITH_ROLLED _Pragma("unroll 1")
#else
#define GEMMSMITH_ROLLED
#endif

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
  stages::InputView scales{};  ///< Its data is null unless they are to be multiplied in.
  int scale_shift = 0;         ///< log2 of the elements that share one.
  int scale_line_shift = 0;
  experts::ScaleColumns scale_lines{};
  const std::uint8_t* zero_points = nullptr;
};

inline Source make_source(const Lines& lines, const void* data) {
  return {static_cast<const std::uint8_t*>(data), lines, lines.bytes(), bits_of(lines.type),
          lines.runs_along_k()};
}

/// Whether reading an input as a wider type applies its zero points, and all scales but those of the sums.
constexpr bool dequantizes(const Problem& problem, Side side) {
  if (is_4bit(matrix_of(problem, side).type)) return true;
  // Restaging widens the tokens of a block-scaled product too, and leaves their scales.
  return side == Side::b && problem.a_scales.kind == Scaling::none &&
         problem.b_scales.kind != Scaling::none && !stages::scales_sums(problem.b_scales);
}

/// One input of a problem.
inline Source make_source(const Problem& problem, const Operands& operands, Side side) {
  Source source = make_source(lines_of(problem, side), side == Side::a ? operands.a : operands.b);
  const Scales& scales = scales_of(problem, side);
  if (!dequantizes(problem, side)) return source;
  const void* const data = side == Side::a ? operands.a_scales : operands.b_scales;
  const auto log2_of = [](unsigned block) { return block == 0 ? 0 : std::countr_zero(block); };
  source.scales = stages::make_block_scale_view(stages::scales_sums(scales) ? nullptr : data, scales);
  source.scale_shift = log2_of(scale_block_k(scales.kind));
  source.scale_line_shift = log2_of(format_of(scales.kind).block_channels);
  if (scales.has_zero_points) source.zero_points = operands.b_zero_points;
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

}  // namespace detail

/// Up to 128 adjacent bits, from any byte on. Nothing waits for memory until `value` is called, so a thread
/// can have several on their way.
class Run {
 public:
  Run() = default;
  /// Aligned loads, except where they would leave the operand.
  GEMMSMITH_HD Run(const Source& source, std::int64_t offset, int bits) : bits_(bits) {
    const std::uint8_t* const start = source.data + offset;
    const int skip = static_cast<int>(reinterpret_cast<std::uintptr_t>(start) % kChunkBytes);
    const bool straddles = skip * 8 + bits > kChunkBits;
    if (offset >= skip && offset - skip + (straddles ? 2 : 1) * kChunkBytes <= source.bytes) {
      const auto* const aligned = reinterpret_cast<const Chunk*>(start - skip);
      first_ = aligned[0];
      if (straddles) second_ = aligned[1];
      skip_ = skip;
    } else {
      GEMMSMITH_ROLLED
      for (int position = 0; position < bits; position += 8) first_.insert(position, start[position / 8]);
    }
  }

  [[nodiscard]] GEMMSMITH_HD Chunk value() const {
    const Chunk run = detail::funnel(first_, second_, skip_);
    if (bits_ == kChunkBits) return run;
    return {detail::lowest_bits(run.low, bits_), detail::lowest_bits(run.high, bits_ - 64)};
  }

 private:
  Chunk first_{};
  Chunk second_{};
  int skip_ = 0;
  int bits_ = kChunkBits;
};

/// How many of `count` elements from `depth` on lie inside a line.
GEMMSMITH_HD int elements_inside(const Lines& lines, std::int64_t depth, int count) {
  if (depth >= lines.length) return 0;
  return lines.length - depth < count ? static_cast<int>(lines.length - depth) : count;
}

/// The element at `index`, as it is stored.
GEMMSMITH_HD std::uint64_t load_code(const Source& source, std::int64_t index) {
  switch (source.bits) {
    case 64: return reinterpret_cast<const std::uint64_t*>(source.data)[index];
    case 32: return reinterpret_cast<const std::uint32_t*>(source.data)[index];
    case 16: return reinterpret_cast<const std::uint16_t*>(source.data)[index];
    case 8: return source.data[index];
    default: break;
  }
  const std::uint32_t pair =
      source.lines.layout == Layout::packed
          ? plain_pair(source.lines.type, reinterpret_cast<const std::uint32_t*>(source.data)[index >> 3],
                       static_cast<int>(index >> 1 & 3))
          : source.data[index >> 1];
  return pair >> ((index & 1) * 4) & 15U;
}

/// Word b of the four lanes of a panel of 4-bit codes, given the index of one of their elements in the first.
GEMMSMITH_HD void load_panel_lanes(const Source& source, std::int64_t index, std::uint32_t (&words)[4]) {
  const auto* const first = reinterpret_cast<const std::uint32_t*>(source.data) + (index >> 3);
  for (int q = 0; q < 4; ++q) words[q] = first[4 * q];
}

/// The mx or nv scale whose code is `code`.
GEMMSMITH_HD float decode_scale(const Source& source, std::uint8_t code) {
  return source.scales.type == DType::e8m0 ? stages::decode_e8m0(code)
                                           : stages::decode_fp8(DType::e4m3, code);
}

GEMMSMITH_HD std::uint8_t load_scale_code(const Source& source, std::int64_t batch, std::int64_t line,
                                          std::int64_t depth) {
  const stages::InputView& scales = source.scales;
  return static_cast<const std::uint8_t*>(
      scales.data)[scales.index(batch, line, depth >> source.scale_shift)];
}

/// A real value is the stored one, less the zero point if it is a u4, times the scale.
struct Affine {
  float scale = 1;
  int zero_point = kDefaultZeroPoint;
};

GEMMSMITH_HD Affine load_affine(const Source& source, std::int64_t batch, std::int64_t line,
                                std::int64_t depth) {
  const stages::InputView& scales = source.scales;
  const std::int64_t index =
      scales.index(batch, source.scale_lines(line) >> source.scale_line_shift, depth >> source.scale_shift);
  Affine affine;
  if (source.zero_points != nullptr) affine.zero_point = source.zero_points[index] & 15;
  if (scales.data == nullptr) return affine;
  affine.scale = is_f32_or_16bit(scales.type)
                     ? stages::load_float(scales.data, scales.type, index)
                     : decode_scale(source, static_cast<const std::uint8_t*>(scales.data)[index]);
  return affine;
}

namespace detail {

/// With its bits set into a float's lowest exponents, an e2m1 is 2^-126 of its value, subnormal or not.
GEMMSMITH_HD float decode_e2m1_by_shifts(std::uint32_t codes, int index) {
  const std::uint32_t top = codes << (28 - 4 * index);
  const auto spread = static_cast<std::uint32_t>(static_cast<std::int32_t>(top) >> 6);
  return stages::float_from_bits(spread & 0x81C00000U) * 0x1p126F;
}

/// The first `kCount` elements of `codes`, which are 16 bits wide or less.
template <int kCount>
GEMMSMITH_HD void decode(DType type, std::uint64_t codes, int zero_point, float (&values)[kCount]) {
  const auto each = [&](int bits, auto value_of) {
    for (int i = 0; i < kCount; ++i) values[i] = value_of(codes >> (i * bits));
  };
  if (type == DType::e2m1) {
    for (int i = 0; i < kCount; ++i) values[i] = decode_e2m1_by_shifts(static_cast<std::uint32_t>(codes), i);
  } else if (type == DType::u4) {
    each(4, [zero_point](std::uint8_t code) { return static_cast<float>((code & 15) - zero_point); });
  } else if (type == DType::i8) {
    each(8, [](std::uint8_t code) { return static_cast<float>(static_cast<std::int8_t>(code)); });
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
  if (lines.layout == Layout::packed && is_4bit(lines.type) && count == 8) {
    std::uint32_t words[4];
    load_panel_lanes(source, lines.index(batch, line, depth), words);
    return {plain_word(lines.type, words, static_cast<int>(depth >> 3 & 3)), 0};
  }
  count = elements_inside(lines, depth, count);
  if (source.runs_along_k) {
    return Run(source, lines.index(batch, line, depth) * source.bits >> 3, count * source.bits).value();
  }
  Chunk codes{};
  for (int i = 0; i < count; ++i) {
    codes.insert(i * source.bits, load_code(source, lines.index(batch, line, depth + i)));
  }
  return codes;
}

/// The real values of the first elements of `codes`, as a chunk of the wider type `target` of `kBits` bits:
/// types of up to 8 bits as f16 or bf16, or those and the 16-bit types as f32.
template <int kBits>
GEMMSMITH_HD Chunk widen(DType type, DType target, std::uint64_t codes, Affine affine) {
  const float scale = affine.scale;
  constexpr int kCount = kChunkBits / kBits;
  float values[kCount] = {};
  detail::decode(type, codes, affine.zero_point, values);
  Chunk wide{};
  if (kBits == 16 && target == DType::f16) {
    for (int i = 0; i < kCount; ++i) wide.insert(i * kBits, stages::encode_f16(values[i] * scale));
  } else if (kBits == 16 && type != DType::e2m1) {
    for (int i = 0; i < kCount; ++i) wide.insert(i * kBits, stages::encode_bf16(values[i] * scale));
  } else {
    // A scaled e2m1 has at most six significant bits, so the upper half is all of it.
    for (int i = 0; i < kCount; ++i)
      wide.insert(i * kBits, stages::bits_from_float(values[i] * scale) >> (32 - kBits));
  }
  return wide;
}

template <int kBits>
GEMMSMITH_HD Chunk load_widened(const Source& source, DType target, std::int64_t batch, std::int64_t line,
                                std::int64_t depth) {
  if (depth >= source.lines.length) return {};
  const std::uint64_t codes = load_codes(source, batch, line, depth, kChunkBits / kBits).low;
  const Chunk wide = widen<kBits>(source.lines.type, target, codes, load_affine(source, batch, line, depth));
  if (source.lines.type != DType::u4) return wide;
  // Past the line's end, the code 0 would not give 0.
  const int bits = kBits * elements_inside(source.lines, depth, kChunkBits / kBits);
  return {detail::lowest_bits(wide.low, bits), detail::lowest_bits(wide.high, bits - 64)};
}

}  // namespace gemmsmith::cuda
