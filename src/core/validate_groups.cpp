// The rules that groups of rows and a layer of experts add to those of a product.
#include "core/refuse.hpp"
#include "core/validate.hpp"

namespace gemmsmith {
namespace {

/// Kernels number rows and slots with 32 bits.
void check_counts(const Problem& problem) {
  if (problem.batch > kMostGroups)
    refuse("batch is {}, but there may be at most {} groups or experts", problem.batch, kMostGroups);
  if (problem.m > INT32_MAX) refuse("m is {}, but must be below 2^31 with groups or experts", problem.m);
  if (problem.m * problem.token_batch() > INT32_MAX)
    refuse("m is {} and batch is {}, but their product must be below 2^31", problem.m, problem.batch);
  if (!problem.routed()) return;
  const Experts& experts = problem.experts;
  if (experts.top < 0 || experts.top > kMostSlots)
    refuse("experts.top is {}, but must lie between 0 and {}", experts.top, kMostSlots);
  if (problem.m * experts.top > INT32_MAX)
    refuse("m is {} and experts.top is {}, but their product must be below 2^31", problem.m, experts.top);
  if (experts.mapped_ids < 0 || experts.mapped_ids > INT32_MAX)
    refuse("experts.mapped_ids is {}, but must be 0 or more, and below 2^31", experts.mapped_ids);
}

void check_one_matrix_of_tokens(const Problem& problem) {
  const auto expect_none = [&](std::string_view name, std::int64_t stride) {
    if (stride == 0) return;
    refuse("{}.batch_stride is {}, but must be 0: with the grouping {}, all groups share one matrix", name,
           stride, name_of(problem.grouping));
  };
  expect_none("a", problem.a.batch_stride);
  expect_none("d", problem.d.batch_stride);
  expect_none("a_scales", problem.a_scales.batch_stride);
}

void check_steps(const Problem& layer) {
  const Experts& experts = layer.experts;
  if (layer.prologue.normalizes)
    refuse("prologue.normalizes is set, but a layer of experts takes its tokens as the router saw them");
  if (layer.epilogue.scales_d) refuse("epilogue.scales_d is set, but a layer of experts has no d_scale");
  if (layer.epilogue.activation != Activation::none)
    refuse("epilogue.activation must be none in a layer of experts, which has experts.activation");
  if (experts.activation > ExpertActivation::relu2)
    refuse("experts.activation is {}, which is no ExpertActivation", static_cast<int>(experts.activation));
  if (experts.gated() && layer.n % 2 != 0) {
    refuse("n is {}, but {} needs an even n: as many up columns as gate columns", layer.n,
           name_of(experts.activation));
  }
  if (experts.interleaved && !experts.gated())
    refuse("experts.interleaved is set, but {} has no gate", name_of(experts.activation));
}

void check_types(const Problem& layer) {
  const auto expect_float = [](std::string_view name, DType type) {
    if (!is_f32_or_16bit(type))
      refuse("{} is {}, but must be f32, f16 or bf16 in a layer of experts", name, name_of(type));
  };
  expect_float("d.type", layer.d.type);
  expect_float("experts.router_type", layer.experts.router_type);
  if (layer.experts.has_down_bias) expect_float("epilogue.bias_type", layer.epilogue.bias_type);
  const auto [type, scaling] =
      layer.prologue.quantizes() ? layer.prologue.quantize_to : Encoding{layer.a.type, layer.a_scales.kind};
  if (!is_f32_or_16bit(type) && !((is_fp8(type) || type == DType::i8) && scaling != Scaling::none)) {
    refuse(
        "the tokens are {} with the scaling {}, but a layer of experts takes f32, f16 or bf16, or else FP8 "
        "or i8 with scales",
        name_of(type), name_of(scaling));
  }
  if (layer.experts.static_scale && scaling != Scaling::tensor)
    refuse("experts.static_scale is set, but the tokens' scaling is {}, not tensor", name_of(scaling));
  if (bits_of(layer.b.type) == 8 && layer.b_scales.kind == Scaling::none)
    refuse("b_scales.kind is none, but {} experts need scales", name_of(layer.b.type));
  if (layer.b.type == DType::e2m1 && !is_16bit(layer.d.type))
    refuse("d.type is {}, but must be f16 or bf16 in a layer of e2m1 experts", name_of(layer.d.type));
}

void check_down(const Problem& layer) {
  const Matrix& down = layer.experts.down;
  const Scales& scales = layer.experts.down_scales;
  if (down.type != layer.b.type || scales.kind != layer.b_scales.kind) {
    refuse("experts.down is {} with the scaling {}, but must be like B: {} with the scaling {}",
           name_of(down.type), name_of(scales.kind), name_of(layer.b.type), name_of(layer.b_scales.kind));
  }
  if (scales.type != layer.b_scales.type || scales.has_zero_points != layer.b_scales.has_zero_points)
    refuse("experts.down_scales must have the same type and has_zero_points as b_scales");
  if (down.order > Order::packed || (down.order == Order::packed) != (layer.b.order == Order::packed)) {
    refuse("experts.down.order is {} and b.order is {}, but both must be packed, or both plain",
           name_of(down.order), name_of(layer.b.order));
  }
  if (is_4bit(down.type) && down.order == Order::row_major)
    refuse("experts.down.order is row_major, but {} must be col_major (stored [H,I]) or packed",
           name_of(down.type));
  if (scales.order >= Order::packed)
    refuse("experts.down_scales.order is {}, but only weights may be packed", name_of(scales.order));
  if (down.type == DType::i8 && !layer.weight_only() && layer.hidden_columns() > kLongestInt8Sum) {
    refuse("n is {}, but i8 experts may have at most {} hidden columns, or their sums could overflow INT32",
           layer.n, kLongestInt8Sum);
  }
}

}  // namespace

void validate_groups(const Problem& problem) {
  if (problem.grouping > Grouping::routed)
    refuse("grouping is {}, which is no Grouping", static_cast<int>(problem.grouping));
  check_counts(problem);
  if (problem.epilogue.reads_c) refuse("epilogue.reads_c is set, but groups and experts take no C");
  if (problem.grouping != Grouping::counts) check_one_matrix_of_tokens(problem);
  if (problem.routed()) {
    check_steps(problem);
    check_types(problem);
    check_down(problem);
  } else if (spans_tensor(problem.prologue.quantize_to.scaling) && !problem.prologue.static_scale) {
    refuse(
        "the scaling {} would take its scale from rows that are in no group, too; use a scheme with scales "
        "for each token, or give the tensor's scale",
        name_of(problem.prologue.quantize_to.scaling));
  }
}

}  // namespace gemmsmith
