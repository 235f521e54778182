#include "conformance/router_suites.hpp"

namespace gemmsmith::conformance {

std::vector<Case> routers(bool large, std::uint64_t seed) {
  using measure::Values;
  // The last ones end within a tile and within a warp's step, or cannot be loaded four at a time.
  std::vector<Shape> shapes = {{1, 64, 1024}, {2, 9, 516}, {7, 35, 1156}, {5, 21, 333}};
  if (large) shapes.insert(shapes.end(), {{1, 256, 7168}, {4, 128, 2880}, {16, 384, 7168}, {37, 160, 5120}});
  std::vector<Case> cases;
  for (const DType tokens : {DType::f32, DType::bf16, DType::f16}) {
    for (const Shape shape : shapes) {
      Problem problem = make_problem(shape.m, shape.n, shape.k, Precision::f32);
      problem.a.type = tokens;
      cases.push_back(dense_case(problem));

      problem.epilogue = {.has_bias = true, .bias_type = tokens};
      problem.constant_weights = true;
      cases.emplace_back(dense_case(problem)).options.values = Values::non_finite;

      problem.epilogue.activation = Activation::sigmoid;
      problem.b.order = Order::packed;
      cases.emplace_back(dense_case(problem)).options.values = Values::outliers;
    }
  }
  CaseMaker maker(seed);
  for (int i = 0; i < (large ? 90 : 12); ++i)
    cases.push_back(maker.router(large ? Shape{40, 520, 8200} : Shape{20, 70, 1100}, i % 3 != 2));
  return cases;
}

}  // namespace gemmsmith::conformance
