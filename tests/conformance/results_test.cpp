// Every kernel against the oracle.
#include "conformance/conformance.hpp"

namespace gemmsmith::conformance {
namespace {

constexpr std::array kInferencePrecisions{Precision::bf16,        Precision::f16,       Precision::fp8_tensor,
                                          Precision::fp8_rowwise, Precision::fp8_block, Precision::int8,
                                          Precision::mxfp4_weight};

/// The orders that the weights of this precision can have.
std::vector<Order> weight_orders(Precision precision) {
  if (make_problem(1, 1, 1, precision).b.type == DType::e2m1) return {Order::col_major, Order::packed};
  return {Order::col_major, Order::row_major, Order::packed};
}

Case with_epilogue(Shape shape, Precision precision, const Epilogue& epilogue) {
  Problem problem = make_problem(shape.m, shape.n, shape.k, precision);
  if (precision == Precision::mxfp4_weight) problem.b.order = Order::packed;
  problem.epilogue = epilogue;
  problem.epilogue.bias_type = problem.d.type;
  return dense_case(problem);
}

TEST_P(Conformance, PlainProductsOfEveryTypeAndWeightOrder) {
  for (const Precision precision : kPrecisions) {
    for (const Order order : weight_orders(precision)) {
      for (const Shape shape : {Shape{1, 512, 1024}, {24, 400, 640}, {264, 272, 384}})
        run(dense_case(shape, precision, order));
    }
  }
}

TEST_P(Conformance, SizesOfZeroAndOne) {
  for (const Precision precision : kPrecisions) {
    for (const Shape shape :
         {Shape{0, 16, 32}, {16, 0, 32}, {16, 16, 0}, {1, 1, 1}, {33, 1, 64}, {3, 48, 1}}) {
      run(dense_case(shape, precision), 1);
    }
    run(with_epilogue({5, 32, 0}, precision,
                      {.reads_c = true, .has_bias = true, .activation = Activation::gelu}),
        1);
    Case no_batches = dense_case({4, 16, 32}, precision);
    no_batches.problem.batch = 0;
    run(no_batches, 1);
  }
}

TEST_P(Conformance, RandomAlignedProblems) {
  CaseMaker cases(seed());
  for (int i = 0; i < (on_gpu() ? 160 : 120); ++i)
    run(cases.aligned(on_gpu() ? Shape{600, 800, 2560} : Shape{200, 320, 1280}));
}

TEST_P(Conformance, RandomRaggedProblems) {
  CaseMaker cases(seed());
  for (int i = 0; i < (on_gpu() ? 120 : 250); ++i)
    run(cases.ragged(on_gpu() ? Shape{300, 400, 1200} : Shape{150, 200, 700}), on_gpu() ? 2 : 1);
}

TEST_P(Conformance, MoreTilesThanComputeUnitsAndLongK) {
  const std::vector<Shape> shapes = on_gpu()
                                        ? std::vector<Shape>{{2200, 2320, 640},
                                                             {3, 20000, 512},
                                                             {40, 4096, 4096},
                                                             {8, 528, 16384},
                                                             {136, 272, 8192}}
                                        : std::vector<Shape>{{520, 1100, 96}, {3, 5000, 256}, {9, 80, 16384}};
  for (const Precision precision : kInferencePrecisions) {
    for (const Shape shape : shapes) {
      run(dense_case(shape, precision,
                     precision == Precision::mxfp4_weight ? Order::packed : Order::col_major));
    }
  }
  for (const Shape shape : shapes) run(dense_case(shape, Precision::bf16, Order::row_major));
  run(dense_case({515, 1031, 777}, Precision::bf16));
}

TEST_P(Conformance, EveryActivationWithBias) {
  for (const Activation activation : {Activation::none, Activation::relu, Activation::gelu, Activation::swish,
                                      Activation::clamp, Activation::sigmoid, Activation::swiglu}) {
    for (const Precision precision :
         {Precision::f32, Precision::bf16, Precision::fp8_block, Precision::int8, Precision::mxfp4_weight}) {
      for (const std::int64_t m : {7, 136})
        run(with_epilogue({m, 288, 512}, precision, {.has_bias = true, .activation = activation}));
    }
  }
}

TEST_P(Conformance, CInPlaceAndUnreadWhenBetaIsZero) {
  for (const Precision precision : kPrecisions) {
    for (const std::int64_t m : {6, 132}) {
      Case test = with_epilogue({m, 144, 768}, precision, {.reads_c = true});
      test.options.in_place = true;
      run(test);
      test.options.in_place = m > 100;
      test.options.scalars->beta = 0;
      run(test);
    }
  }
}

TEST_P(Conformance, NanAndInfinityPropagate) {
  for (const Activation activation :
       {Activation::none, Activation::relu, Activation::clamp, Activation::swiglu}) {
    for (const Precision precision :
         {Precision::f32, Precision::f16, Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight}) {
      for (const Shape shape : {Shape{5, 160, 544}, {136, 160, 288}, {19, 22, 37}}) {
        Case test = with_epilogue(shape, precision, {.activation = activation});
        test.options.values = tune::Values::non_finite;
        test.vendor = activation == Activation::none;
        run(test, 1);
      }
    }
  }
}

TEST_P(Conformance, SumsKeepTheirPrecisionOnSameSignsAndOutliers) {
  for (const Precision precision :
       {Precision::fp8_tensor, Precision::fp8_rowwise, Precision::fp8_block, Precision::bf16}) {
    for (const tune::Values values :
         {tune::Values::same_sign, tune::Values::outliers, tune::Values::normal}) {
      for (const std::int64_t m : {4, on_gpu() ? 136 : 40}) {
        Problem problem = make_problem(m, 144, 8192, precision);
        problem.d.type = DType::f32;
        Case test = dense_case(problem);
        test.options.values = values;
        run(test);
        test.problem.numerics.fast_accum = true;
        if (on_gpu() && is_fp8(problem.a.type)) run(test);
      }
    }
  }
}

TEST_P(Conformance, OperandsOfMoreThan2To31Elements) {
  if (testbed().platform().free_bytes() < (std::size_t{on_gpu() ? 16U : 5U} << 30))
    GTEST_SKIP() << "too little memory";
  const auto run_once = [&](const Case& test) {
    tune::Fixture fixture = fixture_for(test);
    const Solution solution = candidates(test.problem, testbed().device()).at(0).solution;
    attempt(test, solution.name(), [&] { return fixture.check(plan_for(test, solution)).reason; });
  };
  run_once(dense_case({1, 263'168, 8192}, Precision::int8));
  if (!on_gpu()) return;
  run_once(dense_case({263'168, 16, 8192}, Precision::fp8_block));
  run_once(dense_case({46'400, 46'400, 64}, Precision::bf16));
  run_once(dense_case({3, 263'171, 8191}, Precision::bf16));
}

/// Each kernel about once, on problems small enough for compute-sanitizer.
TEST_P(Conformance, SanitizerSample) {
  for (const Precision precision : kInferencePrecisions) {
    for (const std::int64_t m : {5, 136}) run(with_epilogue({m, 272, 640}, precision, {.has_bias = true}), 0);
  }
  run(dense_case({40, 144, 320}, Precision::bf16, Order::row_major), 0);
  run(dense_case({35, 67, 131}, Precision::bf16), 0);
  run(with_epilogue({9, 288, 256}, Precision::bf16, {.activation = Activation::swiglu}), 0);
}

}  // namespace
}  // namespace gemmsmith::conformance
