#include "backends/cuda/candidates.hpp"

#include <gmock/gmock.h>

#include "model/profile.hpp"

namespace gemmsmith::cuda {
namespace {

TEST(CudaCandidates, BatchInvariantW4a8KeepsToOneLoop) {
  const Device device = model::load_profile("h100").device;
  const auto& figures = model::default_hopper_figures();
  for (const Order order : {Order::col_major, Order::packed}) {
    for (const Activation activation : {Activation::none, Activation::swiglu}) {
      for (const int m : {1, 33, 65, 300, 8192}) {
        Problem problem = make_problem(m, 208, 2176, Precision::w4a8, order);
        problem.epilogue.activation = activation;
        problem.numerics.batch_invariant = true;
        EXPECT_THAT(own_best(problem, device, figures).kernel, testing::HasSubstr("w4a8")) << m;
        for (const Candidate& candidate : own_candidates(problem, device, figures))
          ASSERT_THAT(candidate.solution.kernel, testing::HasSubstr("w4a8")) << m;
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::cuda
