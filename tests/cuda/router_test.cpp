// The router kernels on the host. On a GPU the conformance tests take over.
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "backends/cuda/candidates.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "backends/cuda/router/candidates.hpp"
#include "conformance/cases.hpp"
#include "core/prologue.hpp"
#include "cuda/emulation.hpp"
#include "cuda/router_emulation.hpp"
#include "gemmsmith/pack.hpp"
#include "model/profile.hpp"
#include "support.hpp"

namespace gemmsmith::cuda::router {
namespace {

using conformance::Case;
using test::refuses;

Device card(const char* name = "h100") { return model::load_profile(name).device; }

Problem router_of(std::int64_t m, std::int64_t n, std::int64_t k, DType tokens = DType::f32) {
  Problem problem = make_problem(m, n, k, Precision::f32);
  problem.a.type = tokens;
  return problem;
}

class EmulatedRouter : public testing::Test {
 protected:
  void check(const Case& test, const Config& config) {
    const Problem plain = reference::with_plain_weights(test.problem);
    measure::Fixture fixture(testbed_, plain, test.options);
    Operands operands = fixture.operands();
    const Staging packing(plain, test.problem, 0);
    Buffer packed(testbed_.device(), packing.workspace_bytes());
    for (const Staging::Pass& pass : packing.passes())
      cuda::emulate(packing.conversion(pass, operands, packed.data()));
    operands = packing.staged_operands(operands, packed.data());
    emulate(test.problem, config, operands, fixture.scalars(), [&] { fixture.reset_output(); });
    EXPECT_EQ(fixture.judge().reason, "") << to_string(test) << "\n  " << to_solution(config).name();
  }

 private:
  measure::Testbed testbed_{find_device("cpu")};
};

TEST_F(EmulatedRouter, EveryInstanceGoesRoundItsLoopAndEndsWithinATile) {
  for (std::size_t instance = 0; instance < kTiles.size(); ++instance) {
    const Tile& tile = kTiles.at(instance);
    for (const DType tokens : {DType::f32, DType::f16, DType::bf16}) {
      const int k = tile.step_k() * (2 * tile.depth(tokens) + 1) + 3 * tile.width;
      Problem problem = router_of(tile.m + 1, tile.n + 1, k, tokens);
      problem.epilogue = {.has_bias = true, .bias_type = tokens};
      Case test = conformance::dense_case(problem);
      if (tokens == DType::f16) test.options.values = measure::Values::non_finite;
      check(test, {.instance = instance});
    }
  }
}

TEST_F(EmulatedRouter, RandomProblemsMatchTheOracle) {
  const Device device = card();
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed));
  std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
  for (int taken = 0; taken < 40 && !HasFailure();) {
    Case test = cases.router({12, 12, 2400}, taken % 3 != 2);
    test.problem = after_prologue(test.problem);
    if (!kFeatures.covers(features_of(test.problem))) continue;
    const std::vector<Candidate> all = router::candidates(test.problem, device);
    if (all.empty()) continue;
    ++taken;
    check(test, *to_config(all.at(random() % all.size()).solution));
  }
}

TEST_F(EmulatedRouter, ClustersAddTheirPartsEvenWhereSomeAreEmpty) {
  for (const std::int64_t k : {0, 260, 2052}) {
    const Case test = conformance::dense_case(router_of(5, 7, k, DType::bf16));
    check(test, {.instance = kTiles.size() - 2, .warps_m = 4, .warps_k = 2, .cluster_k = 8});
    check(test, {.instance = 0, .warps_m = 8, .cluster_k = 2});
  }
}

TEST(RouterCandidates, HaveNamesThatParseBackAndTheBestIsTheFirst) {
  for (const char* const name : {"h100", "a100"}) {
    const Device device = card(name);
    for (const Problem& problem : {router_of(1, 256, 7168), router_of(13, 128, 2880, DType::bf16),
                                   router_of(3, 77, 1001, DType::f16), router_of(2, 8, 0)}) {
      const std::vector<Candidate> all = router::candidates(problem, device);
      ASSERT_FALSE(all.empty());
      std::set<std::string> names;
      for (const Candidate& candidate : all) {
        const Config config = to_config(Solution::parse(candidate.solution.name())).value();
        EXPECT_EQ(to_solution(config), candidate.solution);
        EXPECT_EQ(why_not(problem, config, device), nullptr);
        EXPECT_TRUE(device.arch == "sm_90" ? !config.serial : config.serial && config.cluster_k == 1);
        EXPECT_GT(candidate.predicted_us, 0);
        EXPECT_TRUE(names.insert(candidate.solution.name()).second);
      }
      const Solution first = std::ranges::min(all, {}, &Candidate::predicted_us).solution;
      EXPECT_EQ(best(problem, device).value().solution, first);
      EXPECT_EQ(own_best(problem, device, model::default_hopper_figures()), first);
    }
  }
}

TEST(RouterCandidates, RefuseWhatTheKernelsCannotDo) {
  const std::string kernel = to_solution({}).name();
  const auto parse = [&](const char* knobs) { return [=] { to_config(Solution::parse(kernel + knobs)); }; };
  EXPECT_TRUE(refuses<Unsupported>(parse(".splitk2"), "no knob 'splitk'"));
  for (const char* const knobs : {".warpsk3", ".warpsk0", ".warpsk", ".clusterk16"})
    EXPECT_TRUE(refuses<Unsupported>(parse(knobs), "must be 1, 2, 4 or 8")) << knobs;
  EXPECT_FALSE(to_config(Solution::parse("cuda.router_3x3")));

  using testing::HasSubstr;
  const Problem problem = router_of(4, 64, 1024);
  EXPECT_THAT(why_not(problem, {.warps_m = 4, .warps_k = 4}, card()), HasSubstr("8 warps"));
  for (const Config config : {Config{}, {.cluster_k = 2, .serial = true}})
    EXPECT_THAT(why_not(problem, config, card("a100")), HasSubstr("sm_90"));
  EXPECT_THAT(why_not(router_of(4, 64, 1022), {}, card()), HasSubstr("aligned"));
  EXPECT_THAT(why_not(make_problem(4, 64, 1024, Precision::bf16)), HasSubstr("f32 weights"));
  EXPECT_THAT(why_not(make_problem(4, 64, 1024, Precision::f32, Order::row_major)), HasSubstr("contiguous"));
  EXPECT_THAT(why_not(router_of(1, 1 << 24, 4)), HasSubstr("too large"));
}

}  // namespace
}  // namespace gemmsmith::cuda::router
