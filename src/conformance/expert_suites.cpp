#include "conformance/expert_suites.hpp"

#include "gemmsmith/pack.hpp"

namespace gemmsmith::conformance {
namespace {

using Cases = std::vector<Case>;
using measure::Routing;

constexpr std::array kGroupings{Grouping::offsets, Grouping::row_ids, Grouping::counts};
constexpr std::array kMainPrecisions{Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight};

/// Every case gets a routing of its own.
Cases seeded(Cases cases, std::uint64_t seed) {
  for (Case& test : cases) test.options.seed = seed++;
  return cases;
}

Case with_biases(Case test) {
  Problem& layer = test.problem;
  layer.epilogue = {.has_bias = true, .bias_type = layer.d.type, .bias_batch_stride = layer.n};
  layer.experts.has_down_bias = true;
  return test;
}

/// The limit is lower than the model's, so that the test data reaches it.
Case like_gpt_oss(Case test) {
  test.problem.experts.interleaved = true;
  test.problem = with_dense_strides(test.problem);
  test.options.scalars = {.gate_slope = 1.702F, .gate_limit = 1.5F, .up_offset = 1};
  return with_biases(test);
}

}  // namespace

Cases grouped_layouts(bool large, std::uint64_t seed) {
  Cases cases;
  for (const Grouping grouping : kGroupings) {
    const std::int64_t many = (large ? 1500 : 150) / (grouping == Grouping::counts ? 3 : 1);
    for (const Precision precision : kInferencePrecisions) {
      cases.push_back(grouped_case({many, 192, 320}, 6, grouping, precision, Routing::skewed));
      cases.push_back(grouped_case({many, 136, 256}, 11, grouping, precision, Routing::hostile));
      cases.push_back(grouped_case({9, 128, 512}, 16, grouping, precision, Routing::even));
    }
    for (const Precision precision : kMainPrecisions) {
      cases.push_back(grouped_case({40, 64, 128}, 5, grouping, precision, Routing::nowhere));
      // The last row holds NaN, and mostly lies in no group.
      cases.emplace_back(grouped_case({40, 64, 128}, 5, grouping, precision, Routing::hostile))
          .options.values = measure::Values::non_finite;
    }
    for (const Shape shape : {Shape{0, 16, 32}, {16, 0, 32}, {16, 16, 0}, {1, 1, 1}})
      cases.push_back(grouped_case(shape, 3, grouping, Precision::bf16, Routing::even));
    for (const std::int64_t groups : {std::int64_t{0}, std::int64_t{1}, kMostGroups})
      cases.push_back(
          grouped_case({large ? 70 : 7, 16, 64}, groups, grouping, Precision::bf16, Routing::hostile));
  }
  return seeded(cases, seed);
}

Cases random_groups(bool large, std::uint64_t seed) {
  CaseMaker maker(seed);
  Cases cases;
  for (int i = 0; i < 90; ++i)
    cases.push_back(maker.grouped(large ? Shape{1600, 512, 1024} : Shape{200, 160, 400}, i % 3 != 0));
  return cases;
}

Cases expert_sample(bool /*large*/, std::uint64_t seed) {
  Cases cases;
  for (const Precision precision : kMainPrecisions) {
    for (const std::int64_t tokens : {3, 90})
      cases.push_back(layer_case(tokens, {8, 2, 256, 128}, precision, Routing::hostile));
    for (const Grouping grouping : kGroupings)
      cases.push_back(grouped_case({90, 128, 256}, 4, grouping, precision, Routing::hostile));
  }
  for (Case& test : cases) test.more = 0;
  return seeded(cases, seed);
}

// The models' proportions at a fraction of their size: 192 is a block and a half of scales, and 320 and 448
// are odd multiples of 64, as gpt-oss's 2880 is.
Cases expert_models(bool large, std::uint64_t seed) {
  const ExpertSizes many_small = large ? ExpertSizes{32, 8, 1024, 192} : ExpertSizes{16, 4, 256, 192};
  const ExpertSizes few_wide = large ? ExpertSizes{4, 2, 512, 1280} : ExpertSizes{4, 2, 128, 384};
  const ExpertSizes square = large ? ExpertSizes{8, 4, 448, 448} : ExpertSizes{8, 4, 320, 64};
  Cases cases;
  for (const std::int64_t tokens : {1, 7, large ? 100 : 30, large ? 800 : 0}) {
    if (tokens == 0) continue;
    for (const Precision precision : kInferencePrecisions)
      cases.push_back(layer_case(tokens, many_small, precision, Routing::skewed));
    for (const Precision precision : kMainPrecisions) {
      cases.push_back(layer_case(tokens, few_wide, precision));
      cases.push_back(like_gpt_oss(layer_case(tokens, square, precision)));
      Case& packed = cases.emplace_back(layer_case(tokens, square, precision, Routing::hostile));
      packed.problem = with_packed_weights(packed.problem);
    }
  }
  return seeded(cases, seed);
}

Cases expert_forms(bool large, std::uint64_t seed) {
  Cases cases;
  for (const std::int64_t tokens : {4, large ? 300 : 24}) {
    for (const Precision precision : kMainPrecisions) {
      for (const ExpertActivation activation : kExpertActivations)
        cases.push_back(layer_case(tokens, {6, 2, 256, 128}, precision, Routing::even, activation));
      for (const std::int64_t top : {1, 3}) {
        cases.emplace_back(with_biases(layer_case(tokens, {6, top, 256, 128}, precision)))
            .problem.experts.weight_on_input = true;
      }
      cases.emplace_back(layer_case(tokens, {6, 2, 256, 128}, precision)).options.values =
          measure::Values::non_finite;
    }
    // transformers stores some models' weights transposed.
    Case transposed = like_gpt_oss(layer_case(tokens, {6, 2, 192, 128}, Precision::bf16));
    transposed.problem.b.order = transposed.problem.experts.down.order = Order::row_major;
    transposed.problem = with_dense_strides(transposed.problem);
    cases.push_back(transposed);
    Case calibrated = layer_case(tokens, {6, 2, 256, 128}, Precision::fp8_tensor);
    calibrated.problem.prologue.static_scale = calibrated.problem.experts.static_scale = true;
    cases.push_back(calibrated);
  }
  return seeded(cases, seed);
}

// These include the inputs on which other libraries have failed.
Cases expert_edges(bool large, std::uint64_t seed) {
  Cases cases;
  for (const Precision precision : kMainPrecisions) {
    for (const std::int64_t tokens : {2, large ? 260 : 40}) {
      for (const Routing routing : {Routing::hostile, Routing::nowhere}) {
        Case test = with_biases(layer_case(tokens, {8, 4, 128, 64}, precision, routing));
        cases.push_back(test);
        test.problem.experts.wide_ids = true;
        cases.push_back(test);
        test.problem.experts.mapped_ids = 24;
        cases.push_back(test);
      }
    }
    for (const ExpertSizes sizes : {ExpertSizes{0, 2, 64, 64},
                                    {4, 0, 64, 64},
                                    {4, 2, 0, 64},
                                    {4, 2, 64, 0},
                                    {1, 1, 1, 1},
                                    {2, 5, 64, 64},
                                    {kMostGroups, 2, 64, 8},
                                    {300, kMostSlots, 64, 8}})
      cases.push_back(with_biases(layer_case(5, sizes, precision)));
    cases.push_back(layer_case(0, {4, 2, 64, 64}, precision));
  }
  return seeded(cases, seed);
}

Cases random_experts(bool large, std::uint64_t seed) {
  CaseMaker maker(seed);
  Cases cases;
  for (int i = 0; i < 90; ++i)
    cases.push_back(maker.layer(large ? Shape{700, 512, 768} : Shape{60, 200, 330}, i % 3 != 0));
  return cases;
}

}  // namespace gemmsmith::conformance
