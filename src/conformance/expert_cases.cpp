// The cases that have groups of rows, or a layer of experts.
#include "conformance/cases.hpp"
#include "gemmsmith/pack.hpp"

namespace gemmsmith::conformance {
namespace {

using measure::Routing;

/// The fast kernels take 4-bit weights packed.
Case with_usual_weights(Case test, Routing routing) {
  if (is_4bit(test.problem.b.type)) test.problem = with_packed_weights(test.problem);
  test.options.routing = routing;
  return test;
}

}  // namespace

Case grouped_case(Shape shape, std::int64_t groups, Grouping grouping, Precision precision, Routing routing) {
  Problem problem = make_problem(shape.m, shape.n, shape.k, precision);
  problem.batch = groups;
  problem.grouping = grouping;
  return with_usual_weights(dense_case(problem), routing);
}

Case layer_case(std::int64_t tokens, const ExpertSizes& sizes, Precision precision, Routing routing,
                ExpertActivation activation) {
  return with_usual_weights({make_experts(tokens, sizes, precision, activation)}, routing);
}

Routing CaseMaker::any_routing() {
  return one_of({Routing::even, Routing::skewed, Routing::hostile, Routing::hostile});
}

Case CaseMaker::grouped(Shape largest, bool aligned) {
  const Grouping grouping = one_of({Grouping::offsets, Grouping::row_ids, Grouping::counts});
  if (grouping == Grouping::counts) largest.m /= 4;
  Case test = make(largest, aligned, grouping);
  test.options.routing = any_routing();
  return test;
}

Case CaseMaker::layer(Shape largest, bool aligned) {
  const Precision precision = !aligned && one_in(8) ? Precision::f32
                              : one_in(4) ? kWeightOnlyPrecisions.at(random_() % kWeightOnlyPrecisions.size())
                              : one_in(3) ? one_of({Precision::bf16, Precision::fp8_block})
                                          : kInferencePrecisions.at(random_() % kInferencePrecisions.size());
  const std::int64_t multiple = aligned ? 64 : 1;
  const ExpertSizes sizes{one_of({1, 3, 8, 8, 20, 64}), one_of({1, 2, 2, 4, 6, 8}), size(largest.k, multiple),
                          size(largest.n, multiple)};
  const ExpertActivation activation =
      one_in(2) ? ExpertActivation::swiglu : kExpertActivations.at(random_() % kExpertActivations.size());
  const std::int64_t tokens = size(one_in(4) ? 8 : largest.m, 1);
  Problem layer = make_experts(tokens, sizes, precision, activation);
  vary_experts(layer);
  vary_weights(layer);
  if (one_in(aligned ? 5 : 2)) vary_types_of_layer(layer);
  if (layer.prologue.quantize_to.scaling == Scaling::tensor)
    layer.prologue.static_scale = layer.numerics.batch_invariant || one_in(2);
  layer.experts.static_scale = layer.b_scales.kind == Scaling::tensor && !layer.weight_only() && one_in(2);
  if (!aligned || one_in(2)) vary_orders(layer, aligned);
  if (is_4bit(layer.b.type) && aligned && !one_in(4)) layer.b.order = Order::packed;
  const bool may_differ = layer.b.order != Order::packed && !is_4bit(layer.b.type);
  layer.experts.down.order = may_differ && one_in(6) ? Order::row_major : layer.b.order;
  layer.experts.down_scales.order = layer.b_scales.order;
  layer = with_dense_strides(layer);
  if (one_in(aligned ? 4 : 2)) vary_strides(layer, aligned);

  Scalars scalars;
  if (activation == ExpertActivation::swiglu && one_in(2))
    scalars = {.gate_slope = one_of({1.0F, 1.702F}), .gate_limit = 1.25F, .up_offset = one_of({0.0F, 1.0F})};
  const measure::Values values =
      one_in(6) ? one_of({measure::Values::same_sign, measure::Values::outliers}) : measure::Values::normal;
  return {layer, {.scalars = scalars, .values = values, .seed = random_() % 1000, .routing = any_routing()}};
}

void CaseMaker::vary_experts(Problem& layer) {
  Experts& experts = layer.experts;
  if (one_in(4)) experts.mapped_ids = layer.batch * one_of({1, 2, 4});
  experts.wide_ids = one_in(3);
  if (one_in(3)) experts.router_type = one_of({DType::f16, DType::bf16});
  experts.weight_on_input = one_in(6);
  experts.interleaved = experts.gated() && one_in(3);
  experts.has_down_bias = one_in(3);
  layer.epilogue = {.has_bias = one_in(3), .bias_type = one_in(3) ? DType::f32 : layer.d.type};
  layer.constant_weights = one_in(2);
  layer.numerics = {.fast_accum = one_in(6), .batch_invariant = one_in(10)};
}

void CaseMaker::vary_types_of_layer(Problem& layer) {
  const bool four_bits = layer.b.type == DType::e2m1;
  const auto any_float = [&] {
    return !four_bits && one_in(3) ? DType::f32 : one_of({DType::f16, DType::bf16});
  };
  layer.a.type = any_float();
  layer.d.type = one_in(3) ? any_float() : layer.a.type;
  Encoding& tokens = layer.prologue.quantize_to;
  if (!layer.prologue.quantizes()) return;
  if (is_fp8(tokens.type) && one_in(3)) tokens.type = one_of({DType::e5m2, DType::e4m3_fnuz});
  if (one_in(2)) return;
  // The tokens come quantised, as from an exchange between devices.
  layer.a.type = tokens.type;
  layer.a_scales.kind = tokens.scaling;
  layer.prologue = {};
}

}  // namespace gemmsmith::conformance
