#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "gemmsmith/dtype.hpp"
#include "gemmsmith/export.hpp"
#include "gemmsmith/scheme.hpp"

namespace gemmsmith {

/// Storage order. Weights stored [K,N] are `row_major`, weights stored [N,K] are `col_major`, and weights
/// that went through `pack` are `packed`. C and D are always `row_major`.
enum class Order : std::uint8_t { row_major, col_major, packed };

/// How one matrix lies in memory. Strides count elements.
struct Matrix {
  DType type = DType::f32;
  Order order = Order::row_major;
  std::int64_t ld = 0;            ///< From one row (or column, if `col_major`) to the next. 0 if `packed`.
  std::int64_t batch_stride = 0;  ///< 0 shares an input across the batch. Packed: 0 shares, else one each.
  int alignment = 16;             ///< Bytes that the pointer is a multiple of: a power of two up to 16.

  auto operator<=>(const Matrix&) const = default;
};

/// The scales of one input. Those that vary along K form a matrix [blocks of tokens or of output
/// channels, blocks of K].
struct Scales {
  Scaling kind = Scaling::none;
  Order order = Order::row_major;
  std::int64_t ld = 0;  ///< 0 unless the scales vary along K.
  std::int64_t batch_stride = 0;
  ScaleType type = ScaleType::standard;
  /// Each scale of `u4` weights has a zero point: the low four bits of a byte. They lie like the scales, with
  /// the same strides in elements. A weight is (code - zero point) * scale.
  bool has_zero_points = false;

  auto operator<=>(const Scales&) const = default;
};

constexpr DType scale_type(const Scales& scales) { return scale_type(scales.kind, scales.type); }

/// `gelu` is the tanh form. `swiglu` takes columns [0, N/2) as the gate and [N/2, N) as the up projection,
/// and gives swish(gate) * up in N/2 columns.
enum class Activation : std::uint8_t { none, relu, gelu, swish, clamp, sigmoid, swiglu };

/// What happens to A on its way to the product. A is then f32, f16 or bf16, and the batch is 1.
struct Prologue {
  /// Each row x becomes x / sqrt(mean(x^2) + norm_eps) * (gain + gain_offset), rounded to A's type.
  bool normalizes = false;
  DType gain_type = DType::f32;
  Encoding quantize_to{};  ///< Unless its scaling is `none`, the rows are then quantised as `quantize` would.
  bool static_scale =
      false;  ///< `Operands::static_scale` is the tensor's scale, which is otherwise measured.

  [[nodiscard]] constexpr bool quantizes() const { return quantize_to.scaling != Scaling::none; }
  [[nodiscard]] constexpr bool empty() const { return !normalizes && !quantizes(); }

  auto operator<=>(const Prologue&) const = default;
};

/// What happens to the sums on their way to D.
struct Epilogue {
  bool reads_c = false;  ///< beta may differ from 0.
  bool has_bias = false;
  DType bias_type = DType::f32;
  std::int64_t bias_batch_stride = 0;
  Activation activation = Activation::none;
  bool scales_d = false;       ///< The result is multiplied by `Operands::d_scale` before it is rounded.
  bool c_is_residual = false;  ///< C has D's shape, and beta * C is added after the activation.

  auto operator<=>(const Epilogue&) const = default;
};

/// Which rows of A meet which weights of the batch, as `Operands::groups` says in the device's memory.
/// Whatever that holds, no access leaves the operands. A row of D that is in no group is left as it is.
enum class Grouping : std::uint8_t {
  none,
  /// A and D are one matrix each, and `batch` int32 give each group's end row, as in `torch._grouped_mm`. An
  /// end counts as at least the one before, and as at most M.
  offsets,
  /// A and D are one matrix each, and M int32 give each row's group, as in DeepGEMM's contiguous layout. It
  /// is quick if a group's rows are adjacent.
  row_ids,
  /// A and D are batches, and `batch` int32 give the rows in use of each, as in DeepGEMM's masked layout.
  counts,
  /// The whole layer of `Experts`, with [M, top] ids.
  routed,
};

/// The first three are gated. GELU has the tanh form, unless the name says erf.
enum class ExpertActivation : std::uint8_t { swiglu, geglu, geglu_erf, swish, gelu, gelu_erf, relu, relu2 };

/// A mixture of `batch` experts. For each of a token's `top` slots, with its expert e and its router's weight
/// r:
///
///     hidden = activation(A[token] * B[e] + bias[e])
///     D[token] += r * (hidden * down[e] + down_bias[e])
///
/// D is [M,K], and starts at zero. Slots are added in their order, and one whose id names no expert adds
/// nothing. The hidden values are rounded to D's type, and then quantised like A. Where A has one scale for
/// the tensor, they get one for each slot, unless theirs is static. A slot's result may be rounded to D's
/// type before r applies.
struct Experts {
  std::int64_t top = 0;
  /// Unless it is 0, ids below this go through `Operands::expert_map`, and all others name no expert.
  std::int64_t mapped_ids = 0;
  bool wide_ids = false;  ///< The ids are int64, not int32.
  DType router_type = DType::f32;
  bool weight_on_input = false;  ///< r multiplies A[token] * B[e] instead, as in Llama 4.
  ExpertActivation activation = ExpertActivation::swiglu;
  /// Even columns of B are the gate, and odd ones the up projection. Otherwise each is one half of B, and has
  /// its own blocks of scales.
  bool interleaved = false;
  Matrix down{};  ///< It is [hidden columns, K], with B's type and kind of scales.
  Scales down_scales{};
  bool has_down_bias = false;  ///< It is a dense [batch, K] of `Epilogue::bias_type`.
  bool static_scale = false;   ///< `Operands::hidden_scale` is the one scale of the hidden values.

  [[nodiscard]] constexpr bool gated() const { return activation <= ExpertActivation::geglu_erf; }

  auto operator<=>(const Experts&) const = default;
};

/// A grouped problem has at most this many groups, and a token this many slots.
inline constexpr std::int64_t kMostGroups = 4096;
inline constexpr std::int64_t kMostSlots = 256;

struct Numerics {
  bool fast_accum = false;       ///< FP8 sums may stay in the matrix unit's narrower accumulator.
  bool tf32 = false;             ///< f32 inputs may be cut to 10 fraction bits.
  bool batch_invariant = false;  ///< A row's bits do not depend on M.

  auto operator<=>(const Numerics&) const = default;
};

/// D[M,N] = act(alpha * A[M,K] * B[K,N] + beta * C[M,N] + bias[N]), `batch` times. M counts the tokens and B
/// holds the weights.
struct Problem {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
  Matrix a{};
  Matrix b{};
  Matrix c{};  ///< Ignored unless `epilogue.reads_c`.
  Matrix d{};
  Scales a_scales{};
  Scales b_scales{};
  Epilogue epilogue{};
  Numerics numerics{};
  bool constant_weights = false;  ///< No kernel that may still be running writes B or its scales.
  Prologue prologue{};
  Grouping grouping = Grouping::none;
  Experts experts{};  ///< Ignored unless the grouping is `routed`.

  [[nodiscard]] constexpr bool grouped() const { return grouping != Grouping::none; }
  [[nodiscard]] constexpr bool routed() const { return grouping == Grouping::routed; }
  /// A, its scales and D have this many matrices.
  [[nodiscard]] constexpr std::int64_t token_batch() const {
    return grouped() && grouping != Grouping::counts ? 1 : batch;
  }
  [[nodiscard]] constexpr std::int64_t hidden_columns() const { return experts.gated() ? n / 2 : n; }
  [[nodiscard]] constexpr bool gated() const { return epilogue.activation == Activation::swiglu; }
  [[nodiscard]] constexpr std::int64_t output_columns() const {
    if (routed()) return k;
    return gated() ? n / 2 : n;
  }
  /// Without an activation, a residual is a C like any other.
  [[nodiscard]] constexpr bool adds_c_last() const {
    return epilogue.reads_c && epilogue.c_is_residual && epilogue.activation != Activation::none;
  }
  /// Only the weights are quantised.
  [[nodiscard]] constexpr bool weight_only() const {
    return is_f32_or_16bit(a.type) && !prologue.quantizes() && bits_of(b.type) <= 8;
  }
  /// The weights' scales need not match the tokens'. A kernel may round each weight to `widened_type` once it
  /// is scaled.
  [[nodiscard]] constexpr bool widens_weights() const { return weight_only() || b.type == DType::u4; }
  [[nodiscard]] constexpr DType widened_type() const {
    if (weight_only()) return a.type;
    return b_scales.type == ScaleType::f16 ? DType::f16 : DType::bf16;
  }
  [[nodiscard]] constexpr bool weights_are_fixed() const {
    return constant_weights || b.order == Order::packed;
  }
  [[nodiscard]] constexpr bool empty() const { return m == 0 || output_columns() == 0 || token_batch() == 0; }

  auto operator<=>(const Problem&) const = default;
};

GEMMSMITH_API std::string_view name_of(Activation activation);
GEMMSMITH_API Activation parse_activation(std::string_view name);
GEMMSMITH_API std::string_view name_of(ExpertActivation activation);
GEMMSMITH_API ExpertActivation parse_expert_activation(std::string_view name);
GEMMSMITH_API std::string_view name_of(Grouping grouping);
GEMMSMITH_API Grouping parse_grouping(std::string_view name);
GEMMSMITH_API std::string_view name_of(Order order);
GEMMSMITH_API Order parse_order(std::string_view name);

/// A product without padding, bias or activation. By default the weights are stored [N,K].
GEMMSMITH_API Problem make_problem(std::int64_t m, std::int64_t n, std::int64_t k, Precision precision,
                                   Order weight_order = Order::col_major);

struct ExpertSizes {
  std::int64_t experts = 0;
  std::int64_t top = 0;
  std::int64_t hidden = 0;        ///< A token's width.
  std::int64_t intermediate = 0;  ///< The width between an expert's two products.
};

/// A layer without padding or biases, whose weights are stored [E,2I,H] (or [E,I,H] without a gate) and
/// [E,H,I]. It takes tokens in the result's type, and quantises them if the precision asks for that.
GEMMSMITH_API Problem make_experts(std::int64_t tokens, const ExpertSizes& sizes, Precision precision,
                                   ExpertActivation activation = ExpertActivation::swiglu);

/// A layer's two products, as ungrouped batches of M tokens. They describe B and `Experts::down` to `pack`.
/// The first has SwiGLU if gate and up are halves of B.
GEMMSMITH_API Problem up_product(const Problem& layer);
GEMMSMITH_API Problem down_product(const Problem& layer);

/// `problem` with every stride set to the least that its sizes, orders and epilogue allow. Each product of a
/// batch gets operands of its own; with a batch of one, the batch strides are 0.
GEMMSMITH_API Problem with_dense_strides(Problem problem);

/// `problem`, whose tokens are quantised, as a product that takes them in `type` and quantises them itself.
GEMMSMITH_API Problem with_quantizing_prologue(Problem problem, DType type);

/// Throws InputError unless the problem is valid.
GEMMSMITH_API void validate(const Problem& problem);

/// One line of `key=value` words that `parse_problem` reads back exactly. Defaults are left out.
GEMMSMITH_API std::string to_string(const Problem& problem);
GEMMSMITH_API Problem parse_problem(std::string_view text);

}  // namespace gemmsmith
