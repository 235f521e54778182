// The arithmetic of quantisation, for the host and the device. It uses only comparisons of bits, and IEEE
// multiplication and division, so every device gives the same bits in whatever order it works.
#pragma once

#include <cfloat>
#include <cstdint>

#include "gemmsmith/stages/common/views.hpp"

namespace gemmsmith {

GEMMSMITH_HD float largest_value_of(DType type) {
  if (type == DType::i8) return 127;
  if (type == DType::e2m1) return 6;
  // From -8 to 7, this leaves an error of half a step at either end.
  if (type == DType::u4) return 7.5F;
  return stages::decode_fp8(type, static_cast<std::uint8_t>(stages::fp8_format(type).largest));
}

/// Turns `values`, a matrix [lines, K], into codes and scales, block by block. A block is the elements that
/// share a scale; with one scale for the tensor, it is a line.
///
/// Magnitudes travel as the bits of a float, whose order as integers puts infinity and then NaN on top.
struct Quantizer {
  stages::InputView values;
  std::int64_t lines = 0;
  std::int64_t k = 0;
  std::int64_t block_lines = 1;
  std::int64_t block_k = 1;
  std::int64_t blocks_along_k = 1;

  Scaling kind = Scaling::none;
  DType type = DType::e4m3;
  float largest_value = largest_value_of(type);
  std::uint8_t* codes = nullptr;
  std::int64_t line_stride = 0;
  std::int64_t k_stride = 0;

  void* scales = nullptr;
  std::int64_t scale_line_stride = 0;
  std::int64_t scale_k_stride = 0;
  DType scale_type = DType::f32;
  bool has_zero_points = false;
  std::uint8_t* zero_points = nullptr;
  float* tensor_scale = nullptr;
  bool tensor_scale_is_given = false;

  /// The share of a block that falls to one of several threads: every `threads`th pair along K, since a pair
  /// of 4-bit codes makes one byte.
  struct Part {
    std::int64_t block = 0;
    int thread = 0;
    int threads = 1;
  };

  /// If so, the tensor's scale takes a pass of its own before any block is encoded.
  [[nodiscard]] GEMMSMITH_HD bool measures_tensor() const {
    return tensor_scale != nullptr && !tensor_scale_is_given;
  }

  /// Only weights have these forms, and only `encode` knows them.
  [[nodiscard]] GEMMSMITH_HD bool is_weight_only() const {
    return type == DType::u4 || scale_type == DType::f16 || scale_type == DType::bf16;
  }

  [[nodiscard]] GEMMSMITH_HD std::int64_t blocks() const {
    return stages::ceil_div(lines, block_lines) * blocks_along_k;
  }

  [[nodiscard]] GEMMSMITH_HD std::uint32_t largest_in(const Part& part) const {
    std::uint32_t largest = 0;
    for_each_pair(part, [&](std::int64_t line, std::int64_t at, bool whole) {
      for (int half = 0; half < (whole ? 2 : 1); ++half) {
        const std::uint32_t magnitude =
            stages::bits_from_float(value(line, at + half)) & stages::kFloatMagnitude;
        largest = magnitude > largest ? magnitude : largest;
      }
    });
    return largest;
  }

  /// For `nv`, the global scale that brings the largest block scale to e4m3's largest value.
  [[nodiscard]] GEMMSMITH_HD float tensor_scale_for(std::uint32_t largest) const {
    return float_scale(largest, kind == Scaling::nv ? 448 * largest_value : largest_value);
  }

  /// Returns what a block's values are divided by, and `stores` its scale. `global` is the tensor's scale,
  /// or 1.
  /// `scaling` is `kind`, which a caller may know when it is compiled.
  [[nodiscard]] GEMMSMITH_HD float settle_scale(Scaling scaling, std::int64_t line_block,
                                                std::int64_t k_block, std::uint32_t largest, float global,
                                                bool stores) const {
    if (scaling == Scaling::tensor) return global;
    const auto keep = [&](auto scale) {
      if (stores)
        static_cast<decltype(scale)*>(scales)[line_block * scale_line_stride + k_block * scale_k_stride] =
            scale;
      return scale;
    };
    if (scaling == Scaling::mx) return stages::decode_e8m0(keep(mx_scale(largest)));
    if (scaling != Scaling::nv) return keep(float_scale(largest, largest_value));
    const float wanted =
        stages::float_from_bits(largest < stages::kFloatInfinity ? largest : stages::kFloatNan) /
        (6 * global);
    return stages::decode_fp8(DType::e4m3, keep(stages::encode_fp8(DType::e4m3, wanted))) * global;
  }

  /// `largest` is that of the whole block, and is not used with one scale for the tensor.
  GEMMSMITH_HD void encode(const Part& part, std::uint32_t largest) const {
    const float global = tensor_scale != nullptr ? *tensor_scale : 1.0F;
    const Steps steps =
        is_weight_only() ? settle_steps(part, largest)
                         : Steps{settle_scale(kind, part.block / blocks_along_k, part.block % blocks_along_k,
                                              largest, global, part.thread == 0)};
    for_each_pair(part, [&](std::int64_t line, std::int64_t at, bool whole) {
      const std::int64_t index = line * line_stride + at * k_stride;
      const std::uint8_t first = code_of(value(line, at), steps);
      const std::uint8_t second = whole ? code_of(value(line, at + 1), steps) : 0;
      if (is_4bit(type)) {
        codes[index / 2] = static_cast<std::uint8_t>(first | second << 4);
      } else {
        codes[index] = first;
        if (whole) codes[index + k_stride] = second;
      }
    });
  }

 private:
  struct Steps {
    float scale = 1;
    int zero_point = kDefaultZeroPoint;
  };

  [[nodiscard]] GEMMSMITH_HD Steps settle_steps(const Part& part, std::uint32_t largest) const {
    const bool spans = has_zero_points && largest < stages::kFloatInfinity;
    float least = 0;
    float greatest = 0;
    // Every thread reads the whole block, which weights can afford, since they are quantised once.
    if (spans) {
      for_each_pair({part.block}, [&](std::int64_t line, std::int64_t at, bool whole) {
        for (int half = 0; half < (whole ? 2 : 1); ++half) {
          const float real = value(line, at + half);
          least = real < least ? real : least;
          greatest = real > greatest ? real : greatest;
        }
      });
    }
    const std::uint32_t reach = spans ? stages::bits_from_float((greatest - least) / 2) : largest;
    Steps steps{rounded_up(float_scale(reach, largest_value))};
    if (spans) steps.zero_point = nibble_of(-least, {steps.scale, 0});
    if (part.thread != 0) return steps;
    const std::int64_t index =
        part.block / blocks_along_k * scale_line_stride + part.block % blocks_along_k * scale_k_stride;
    stages::store_float(scales, scale_type, index, steps.scale);
    if (has_zero_points) zero_points[index] = static_cast<std::uint8_t>(steps.zero_point);
    return steps;
  }

  /// A scale that was rounded down would saturate values, and f16 would round a small one to 0.
  [[nodiscard]] GEMMSMITH_HD float rounded_up(float scale) const {
    if (scale_type == DType::f32) return scale;
    const auto decode = [&](int code) {
      const auto bits = static_cast<std::uint16_t>(code);
      return scale_type == DType::f16 ? stages::decode_f16(bits) : stages::decode_bf16(bits);
    };
    const int nearest = scale_type == DType::f16 ? stages::encode_f16(scale) : stages::encode_bf16(scale);
    return decode(decode(nearest) < scale ? nearest + 1 : nearest);
  }

  GEMMSMITH_HD static std::uint8_t nibble_of(float real, Steps steps) {
    const int code = stages::encode_integer(real / steps.scale, INT8_MAX) + steps.zero_point;
    return static_cast<std::uint8_t>(code < 0 ? 0 : (code > 15 ? 15 : code));
  }

  template <typename Visit>
  GEMMSMITH_HD void for_each_pair(const Part& part, const Visit& visit) const {
    const std::int64_t first_line = part.block / blocks_along_k * block_lines;
    const std::int64_t begin = part.block % blocks_along_k * block_k;
    const std::int64_t end = begin + block_k < k ? begin + block_k : k;
    for (std::int64_t line = first_line; line < first_line + block_lines && line < lines; ++line) {
      for (std::int64_t at = begin + 2 * part.thread; at < end; at += 2 * part.threads)
        visit(line, at, at + 1 < end);
    }
  }

  [[nodiscard]] GEMMSMITH_HD float value(std::int64_t line, std::int64_t at) const {
    return stages::load_float(values.data, values.type, values.index(0, line, at));
  }

  /// Never 0 or subnormal, so that its reciprocal is finite too.
  GEMMSMITH_HD static float float_scale(std::uint32_t largest, float limit) {
    if (largest >= stages::kFloatInfinity) return stages::float_from_bits(stages::kFloatNan);
    const float scale = largest == 0 ? 1.0F : stages::float_from_bits(largest) / limit;
    return scale < FLT_MIN ? FLT_MIN : scale;
  }

  /// The least power of two under which nothing saturates: 6 is 1.5 times 2^2.
  GEMMSMITH_HD static std::uint8_t mx_scale(std::uint32_t largest) {
    if (largest >= stages::kFloatInfinity) return 0xFF;
    const std::uint32_t exponent = (largest + 0x3FFFFF) >> 23;
    return static_cast<std::uint8_t>(exponent > 2 ? exponent - 2 : 0);
  }

  /// A scale that is NaN, or that e4m3 rounded to 0, gives zeros.
  [[nodiscard]] GEMMSMITH_HD std::uint8_t code_of(float real, Steps steps) const {
    if (type == DType::u4) return nibble_of(real, steps);
    const float scaled = steps.scale > 0 ? real / steps.scale : 0.0F;
    if (type == DType::i8) return static_cast<std::uint8_t>(stages::encode_integer(scaled, INT8_MAX));
    return type == DType::e2m1 ? stages::encode_e2m1(scaled) : stages::encode_fp8(type, scaled);
  }
};

}  // namespace gemmsmith
