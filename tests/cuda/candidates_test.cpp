#include "backends/cuda/candidates.hpp"

#include <gmock/gmock.h>

#include <set>

#include "conformance/cases.hpp"
#include "core/prologue.hpp"
#include "gemmsmith/pack.hpp"
#include "model/profile.hpp"

namespace gemmsmith::cuda {
namespace {

using testing::Each;
using testing::MatchesRegex;

TEST(CudaCandidates, TheFamilyOfABatchInvariantProblemDoesNotDependOnM) {
  const Device device = model::load_profile("h100").device;
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed) + 5);
  for (int i = 0; i < 100; ++i) {
    const conformance::Shape largest{64, 5000, 5000};
    for (const conformance::Case& test :
         {cases.ragged(largest), cases.aligned(largest), cases.layer(largest, i % 2 == 0),
          cases.grouped(largest, i % 2 == 0)}) {
      Problem problem = after_prologue(test.problem);
      if (problem.empty()) continue;
      problem.numerics.batch_invariant = true;
      std::set<std::string> families;
      for (const int m : {1, 16, 33, 300, 9001}) {
        problem.m = m;
        const std::string kernel =
            own_best(with_dense_strides(problem), device, model::default_hopper_figures()).kernel;
        families.insert(kernel.starts_with("streaming") ? "tiled" : kernel.substr(0, kernel.find('_')));
      }
      ASSERT_THAT(families, testing::SizeIs(1)) << to_string(problem);
    }
  }
}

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

TEST(CudaCandidates, BatchInvariantMxfp4BesideF16GivesWarpgroupsTheSameLines) {
  const Device device = model::load_profile("h100").device;
  const auto candidates_for = [&](Problem problem) {
    problem.a.type = problem.c.type = problem.d.type = DType::f16;
    problem.numerics.batch_invariant = true;
    std::vector<std::string> kernels;
    for (const Candidate& each :
         own_candidates(with_packed_weights(problem), device, model::default_hopper_figures()))
      kernels.push_back(each.solution.kernel);
    EXPECT_FALSE(kernels.empty());
    return kernels;
  };
  for (const int m : {1, 33, 65, 300, 8192}) {
    Problem product = make_problem(m, 4096, 2176, Precision::mxfp4_weight);
    EXPECT_THAT(candidates_for(product), Each(MatchesRegex("streaming_mxfp4_.*x(64w1|128w2|192w3)"))) << m;
    product.epilogue.activation = Activation::swiglu;
    EXPECT_THAT(candidates_for(with_dense_strides(product)),
                Each(MatchesRegex("streaming_mxfp4_.*x(128w1|256w2)")))
        << m;
    EXPECT_THAT(candidates_for(make_experts(m, {8, 2, 1024, 512}, Precision::mxfp4_weight)),
                Each(MatchesRegex("experts_mxfp4_.*x128w1")))
        << m;
  }
}

}  // namespace
}  // namespace gemmsmith::cuda
