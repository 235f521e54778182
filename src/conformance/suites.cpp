#include "conformance/suites.hpp"

#include "conformance/expert_suites.hpp"
#include "conformance/router_suites.hpp"
#include "conformance/weight_suites.hpp"
#include "core/refuse.hpp"

namespace gemmsmith::conformance {
namespace {

using Cases = std::vector<Case>;

/// The orders that the weights of this precision can have.
std::vector<Order> weight_orders(Precision precision) {
  if (is_4bit(scheme_of(precision).weights.type)) return {Order::col_major, Order::packed};
  return {Order::col_major, Order::row_major, Order::packed};
}

Case with_epilogue(Shape shape, Precision precision, const Epilogue& epilogue) {
  Problem problem = make_problem(shape.m, shape.n, shape.k, precision);
  if (problem.widens_weights() && is_4bit(problem.b.type)) problem.b.order = Order::packed;
  problem.epilogue = epilogue;
  problem.epilogue.bias_type = problem.d.type;
  return dense_case(problem);
}

Cases with_more(int more, Cases cases) {
  for (Case& test : cases) test.more = more;
  return cases;
}

/// Each kernel about once, on problems small enough for a sanitizer.
Cases sample(bool /*large*/, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Precision precision : kInferencePrecisions) {
    for (const std::int64_t m : {5, 136})
      cases.push_back(with_epilogue({m, 272, 640}, precision, {.has_bias = true}));
  }
  cases.push_back(dense_case({40, 144, 320}, Precision::bf16, Order::row_major));
  cases.push_back(dense_case({35, 67, 131}, Precision::bf16));
  cases.push_back(with_epilogue({7, 35, 1156}, Precision::f32, {.has_bias = true}));
  cases.push_back(with_epilogue({9, 288, 256}, Precision::bf16, {.activation = Activation::swiglu}));
  return with_more(0, cases);
}

Cases types_and_orders(bool /*large*/, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Precision precision : kPrecisions) {
    for (const Order order : weight_orders(precision)) {
      for (const Shape shape : {Shape{1, 512, 1024}, {24, 400, 640}, {264, 272, 384}})
        cases.push_back(dense_case(shape, precision, order));
    }
  }
  return cases;
}

Cases zero_and_one(bool /*large*/, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Precision precision : kPrecisions) {
    for (const Shape shape : {Shape{0, 16, 32}, {16, 0, 32}, {16, 16, 0}, {1, 1, 1}, {33, 1, 64}, {3, 48, 1}})
      cases.push_back(dense_case(shape, precision));
    cases.push_back(with_epilogue({5, 32, 0}, precision,
                                  {.reads_c = true, .has_bias = true, .activation = Activation::gelu}));
    cases.emplace_back(dense_case({4, 16, 32}, precision)).problem.batch = 0;
  }
  return with_more(1, cases);
}

Cases random_aligned(bool large, std::uint64_t seed) {
  CaseMaker maker(seed);
  Cases cases(large ? 160 : 120);
  for (Case& test : cases) test = maker.aligned(large ? Shape{600, 800, 2560} : Shape{200, 320, 1280});
  return cases;
}

Cases random_ragged(bool large, std::uint64_t seed) {
  CaseMaker maker(seed);
  Cases cases(large ? 120 : 250);
  for (Case& test : cases) test = maker.ragged(large ? Shape{300, 400, 1200} : Shape{150, 200, 700});
  return with_more(large ? 2 : 1, cases);
}

/// More tiles than compute units, and long K.
Cases many_tiles(bool large, std::uint64_t /*seed*/) {
  const std::vector<Shape> shapes = large
                                        ? std::vector<Shape>{{2200, 2320, 640},
                                                             {3, 20000, 512},
                                                             {40, 4096, 4096},
                                                             {8, 528, 16384},
                                                             {136, 272, 8192}}
                                        : std::vector<Shape>{{520, 1100, 96}, {3, 5000, 256}, {9, 80, 16384}};
  Cases cases;
  for (const Precision precision : kInferencePrecisions) {
    const Order order = precision == Precision::mxfp4_weight ? Order::packed : Order::col_major;
    for (const Shape shape : shapes) cases.push_back(dense_case(shape, precision, order));
  }
  for (const Shape shape : shapes) cases.push_back(dense_case(shape, Precision::bf16, Order::row_major));
  cases.push_back(dense_case({515, 1031, 777}, Precision::bf16));
  return cases;
}

Cases activations(bool /*large*/, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Activation activation : {Activation::none, Activation::relu, Activation::gelu, Activation::swish,
                                      Activation::clamp, Activation::sigmoid, Activation::swiglu}) {
    for (const Precision precision :
         {Precision::f32, Precision::bf16, Precision::fp8_block, Precision::int8, Precision::mxfp4_weight}) {
      for (const std::int64_t m : {7, 136})
        cases.push_back(
            with_epilogue({m, 288, 512}, precision, {.has_bias = true, .activation = activation}));
    }
  }
  return cases;
}

/// C may be D, and is not read when beta is 0.
Cases c_in_place(bool /*large*/, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Precision precision : kPrecisions) {
    for (const std::int64_t m : {6, 132}) {
      Case test = with_epilogue({m, 144, 768}, precision, {.reads_c = true});
      test.options.in_place = true;
      cases.push_back(test);
      test.options.in_place = m > 100;
      test.options.scalars->beta = 0;
      cases.push_back(test);
    }
  }
  return cases;
}

/// A layer's calls: a norm and a quantiser before the product, and a residual after it.
Cases fused_layers(bool large, std::uint64_t /*seed*/) {
  Cases cases;
  std::vector<Shape> shapes = {{1, 128, 1024}, {7, 128, 520}, {136, 256, 768}, {3, 32, 0}, {2, 32, 77}};
  if (large)
    shapes.insert(shapes.end(), {{2, 128, 12288}, {40, 128, 28672}, {3, 128, 33024}, {300, 128, 4096}});
  for (const Precision precision : kPrecisions) {
    if (precision == Precision::f64) continue;
    for (const Shape shape : shapes) {
      Problem problem = with_epilogue(shape, precision, {.reads_c = true, .c_is_residual = true}).problem;
      if (problem.a_scales.kind != Scaling::none) {
        problem = with_quantizing_prologue(problem, DType::bf16);
        cases.push_back(dense_case(problem));
      }
      problem.prologue.normalizes = true;
      problem.prologue.gain_type = problem.a.type;
      problem.epilogue.activation = shape.m % 2 == 0 ? Activation::swiglu : Activation::none;
      Case test = dense_case(problem);
      test.options.in_place = true;
      cases.push_back(test);
      test.problem.prologue.static_scale = true;
      if (spans_tensor(problem.prologue.quantize_to.scaling)) cases.push_back(test);
    }
  }
  return with_more(1, cases);
}

/// Rows of D that start on 16 bytes but end between them, as in a view of a wider matrix.
Cases output_views(bool /*large*/, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::int8}) {
    for (const std::int64_t m : {5, 136}) {
      for (const std::int64_t n : {47, 342})
        cases.emplace_back(dense_case({m, n, 256}, precision)).problem.d.ld = 352;
    }
  }
  return cases;
}

Cases nan_and_infinity(bool /*large*/, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Activation activation :
       {Activation::none, Activation::relu, Activation::clamp, Activation::swiglu}) {
    for (const Precision precision :
         {Precision::f32, Precision::f16, Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight}) {
      for (const Shape shape : {Shape{5, 160, 544}, {136, 160, 288}, {19, 22, 37}}) {
        Case& test = cases.emplace_back(with_epilogue(shape, precision, {.activation = activation}));
        test.options.values = measure::Values::non_finite;
        test.vendor = activation == Activation::none;
      }
    }
  }
  return with_more(1, cases);
}

/// Sums keep their precision on values of one sign, and on outliers.
Cases long_sums(bool large, std::uint64_t /*seed*/) {
  Cases cases;
  for (const Precision precision :
       {Precision::fp8_tensor, Precision::fp8_rowwise, Precision::fp8_block, Precision::bf16}) {
    for (const measure::Values values :
         {measure::Values::same_sign, measure::Values::outliers, measure::Values::normal}) {
      for (const std::int64_t m : {4, large ? 136 : 40}) {
        Problem problem = make_problem(m, 144, 8192, precision);
        problem.d.type = DType::f32;
        Case test = dense_case(problem);
        test.options.values = values;
        cases.push_back(test);
        test.problem.numerics.fast_accum = true;
        if (large && is_fp8(problem.a.type)) cases.push_back(test);
      }
    }
  }
  return cases;
}

constexpr auto kSuites = std::to_array<Suite>({{"sample", sample},
                                               {"types_and_orders", types_and_orders},
                                               {"zero_and_one", zero_and_one},
                                               {"random_aligned", random_aligned},
                                               {"random_ragged", random_ragged},
                                               {"many_tiles", many_tiles},
                                               {"activations", activations},
                                               {"c_in_place", c_in_place},
                                               {"fused_layers", fused_layers},
                                               {"output_views", output_views},
                                               {"nan_and_infinity", nan_and_infinity},
                                               {"long_sums", long_sums},
                                               {"weight_only", weight_only},
                                               {"routers", routers},
                                               {"grouped_layouts", grouped_layouts},
                                               {"random_groups", random_groups},
                                               {"expert_sample", expert_sample},
                                               {"expert_models", expert_models},
                                               {"expert_forms", expert_forms},
                                               {"expert_edges", expert_edges},
                                               {"random_experts", random_experts}});

}  // namespace

std::span<const Suite> suites() { return kSuites; }

const Suite& find_suite(std::string_view name) {
  std::string names;
  for (const Suite& suite : kSuites) {
    if (suite.name == name) return suite;
    names += (names.empty() ? "" : ", ") + std::string(suite.name);
  }
  refuse("there is no suite {}; expected one of {}", excerpt(name), names);
}

}  // namespace gemmsmith::conformance
