// Quantisation as data. Validation, the quantisers, the kernels and Python all read these two tables.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "gemmsmith/dtype.hpp"
#include "gemmsmith/export.hpp"

namespace gemmsmith {

/// Which elements share a scale. The real value is the stored value times its scale.
enum class Scaling : std::uint8_t { none, tensor, rowwise, block, mx, nv, group32, group64, group128 };

/// INT4 weights, and others beside unquantised tokens, may have 16-bit scales in place of f32.
enum class ScaleType : std::uint8_t { standard, f16, bf16 };

/// The zero point of `u4` weights that bring none.
inline constexpr int kDefaultZeroPoint = 8;

/// The scales' standard type, and the size of the block that shares each. A size of 0 takes the whole axis.
struct ScaleFormat {
  Scaling kind;
  std::string_view name;
  DType type = DType::f32;
  int block_k = 0;
  int block_tokens = 0;           ///< The block's rows, in A.
  int block_channels = 0;         ///< The block's output channels, in B.
  bool has_global_scale = false;  ///< One f32 for the tensor may multiply all scales.
};

inline constexpr auto kScaleFormats = std::to_array<ScaleFormat>({
    {Scaling::none, "none"},
    {Scaling::tensor, "tensor", DType::f32, 0, 0, 0},
    {Scaling::rowwise, "rowwise", DType::f32, 0, 1, 1},
    {Scaling::block, "block", DType::f32, 128, 1, 128},
    {Scaling::mx, "mx", DType::e8m0, 32, 1, 1},
    {Scaling::nv, "nv", DType::e4m3, 16, 1, 1, true},
    {Scaling::group32, "group32", DType::f32, 32, 1, 1},
    {Scaling::group64, "group64", DType::f32, 64, 1, 1},
    {Scaling::group128, "group128", DType::f32, 128, 1, 1},
});

/// A number that is no Scaling gets the first row, and is left for `validate` to refuse.
constexpr const ScaleFormat& format_of(Scaling kind) {
  const auto index = static_cast<std::size_t>(kind);
  return kScaleFormats[index < kScaleFormats.size() ? index : 0];
}

constexpr DType scale_type(Scaling kind, ScaleType type = ScaleType::standard) {
  if (type == ScaleType::standard) return format_of(kind).type;
  return type == ScaleType::f16 ? DType::f16 : DType::bf16;
}
constexpr int scale_block_k(Scaling kind) { return format_of(kind).block_k; }
constexpr bool varies_along_k(Scaling kind) { return scale_block_k(kind) != 0; }
/// Whether a scale depends on every element of the tensor.
constexpr bool spans_tensor(Scaling kind) {
  return kind == Scaling::tensor || format_of(kind).has_global_scale;
}

/// How one input is stored.
struct Encoding {
  DType type = DType::f32;
  Scaling scaling = Scaling::none;

  auto operator<=>(const Encoding&) const = default;
};

/// Names the usual combinations of types and scaling.
enum class Precision : std::uint8_t {
  f64,
  f32,
  f16,
  bf16,
  fp8_tensor,
  fp8_rowwise,
  fp8_block,
  int8,
  mxfp4,
  mxfp4_weight,
  nvfp4,
  int4_weight,
  fp8_weight,
  int8_weight,
  nvfp4_weight,
  w4a8
};

struct Scheme {
  Precision precision;
  std::string_view name;
  Encoding tokens;
  Encoding weights;
  DType result = DType::bf16;
  ScaleType weight_scale_type = ScaleType::standard;
};

inline constexpr auto kSchemes = std::to_array<Scheme>({
    {Precision::f64, "f64", {DType::f64}, {DType::f64}, DType::f64},
    {Precision::f32, "f32", {DType::f32}, {DType::f32}, DType::f32},
    {Precision::f16, "f16", {DType::f16}, {DType::f16}, DType::f16},
    {Precision::bf16, "bf16", {DType::bf16}, {DType::bf16}},
    {Precision::fp8_tensor, "fp8_tensor", {DType::e4m3, Scaling::tensor}, {DType::e4m3, Scaling::tensor}},
    {Precision::fp8_rowwise, "fp8_rowwise", {DType::e4m3, Scaling::rowwise}, {DType::e4m3, Scaling::rowwise}},
    {Precision::fp8_block, "fp8_block", {DType::e4m3, Scaling::block}, {DType::e4m3, Scaling::block}},
    {Precision::int8, "int8", {DType::i8, Scaling::rowwise}, {DType::i8, Scaling::rowwise}},
    {Precision::mxfp4, "mxfp4", {DType::e2m1, Scaling::mx}, {DType::e2m1, Scaling::mx}},
    {Precision::mxfp4_weight, "mxfp4_weight", {DType::bf16}, {DType::e2m1, Scaling::mx}},
    {Precision::nvfp4, "nvfp4", {DType::e2m1, Scaling::nv}, {DType::e2m1, Scaling::nv}},
    {Precision::int4_weight,
     "int4_weight",
     {DType::bf16},
     {DType::u4, Scaling::group128},
     DType::bf16,
     ScaleType::bf16},
    {Precision::fp8_weight, "fp8_weight", {DType::bf16}, {DType::e4m3, Scaling::rowwise}},
    {Precision::int8_weight, "int8_weight", {DType::bf16}, {DType::i8, Scaling::rowwise}},
    {Precision::nvfp4_weight, "nvfp4_weight", {DType::bf16}, {DType::e2m1, Scaling::nv}},
    {Precision::w4a8,
     "w4a8",
     {DType::e4m3, Scaling::rowwise},
     {DType::u4, Scaling::group128},
     DType::bf16,
     ScaleType::bf16},
});

/// Throws InputError for a number that is no Precision.
GEMMSMITH_API const Scheme& scheme_of(Precision precision);

GEMMSMITH_API std::string_view name_of(Precision precision);
GEMMSMITH_API Precision parse_precision(std::string_view name);
GEMMSMITH_API std::string_view name_of(Scaling scaling);
GEMMSMITH_API Scaling parse_scaling(std::string_view name);
GEMMSMITH_API std::string_view name_of(ScaleType type);
GEMMSMITH_API ScaleType parse_scale_type(std::string_view name);

}  // namespace gemmsmith
