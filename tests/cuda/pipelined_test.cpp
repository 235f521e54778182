// The pipelined kernels on the host. On a GPU the conformance tests take over.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cuda/candidates.hpp"
#include "backends/cuda/pipelined/candidates.hpp"
#include "conformance/weight_suites.hpp"
#include "core/prologue.hpp"
#include "cuda/emulation.hpp"
#include "gemmsmith/pack.hpp"
#include "gemmsmith/stages/common/e4m3.hpp"
#include "model/profile.hpp"
#include "support.hpp"

namespace gemmsmith::cuda::pipelined {
namespace {

using conformance::Case;
using conformance::dense_case;

Precision precision_of(Math math) {
  switch (math) {
    case Math::half: return Precision::bf16;
    case Math::int8: return Precision::int8;
    case Math::fp8:
    case Math::fp8_fast: return Precision::fp8_block;
    case Math::int4: return Precision::int4_weight;
    case Math::mxfp4: return Precision::mxfp4_weight;
    case Math::nvfp4: return Precision::nvfp4_weight;
    case Math::bytes: return Precision::int8_weight;
    case Math::w4a8: break;
  }
  return Precision::w4a8;
}

class EmulatedPipelined : public testing::Test {
 protected:
  /// Checks the output against the oracle, and returns it.
  std::string run(const Case& test, const Config& config) {
    measure::Fixture fixture(testbed_, reference::with_plain_weights(test.problem), test.options);
    emulate(test.problem, emulated(config, small_gpu()), fixture);
    EXPECT_EQ(fixture.judge().reason, "") << to_string(test) << "\n  " << to_solution(config).name();
    return fixture.output();
  }

  /// Runs one of the candidates, and returns whether there was any.
  bool run_any(Case test) {
    test.problem = after_prologue(test.problem);
    const std::vector<Candidate> all = pipelined::candidates(test.problem, small_gpu());
    if (all.empty() || test.problem.empty()) return false;
    run(test, *to_config(all.at(turn_++ % std::min<std::size_t>(all.size(), 3)).solution));
    return true;
  }

 private:
  measure::Testbed testbed_{find_device("cpu")};
  std::size_t turn_ = 0;
};

TEST_F(EmulatedPipelined, EveryTileGoesRoundItsStagesAndEndsInAShortStep) {
  for (std::size_t index = 0; index < kTiles.size(); ++index) {
    const Tile& tile = kTiles[index];
    const conformance::Shape shape{tile.m - 3, tile.n - 4, tile.stages() * tile.step_k() + 48};
    run(dense_case(shape, precision_of(tile.math), index % 2 == 0 ? Order::packed : Order::col_major),
        {index});
  }
}

TEST_F(EmulatedPipelined, PartsOfKMeetInEachWindow) {
  const auto* const tall = std::ranges::find_if(kTiles, [](const Tile& tile) { return tile.windows() > 1; });
  ASSERT_EQ(tall->math, Math::half);
  const auto index = static_cast<std::size_t>(tall - kTiles.begin());
  run(dense_case({tall->m + 5, 40, 3 * tall->step_k()}, Precision::bf16), {index, {.stream_k = true}});
  run(dense_case({20, 40, 5 * kTiles[0].step_k()}, Precision::f16), {0, {.split_k = 5}});
}

TEST_F(EmulatedPipelined, OnlyTheLastWaveIsSplit) {
  const Case test = dense_case({3, 4 * kTiles[0].n, 3 * kTiles[0].step_k()}, Precision::bf16);
  const Config config{0, {.split_k = 3}};
  EXPECT_EQ(schedule_for(test.problem, config, small_gpu()).value().shared_tiles, 1U);
  run(test, config);
}

TEST_F(EmulatedPipelined, RandomProblemsMatchTheOracle) {
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed));
  for (int i = 0, done = 0; done < 24 && !HasFailure(); ++i) {
    done += run_any(i % 8 == 6   ? cases.grouped({40, 48, 160}, true)
                    : i % 8 == 7 ? cases.layer({6, 32, 64}, true)
                    : i % 2 == 0 ? cases.aligned({32, 144, 300})
                                 : cases.ragged({32, 144, 300}))
                ? 1
                : 0;
  }
}

TEST_F(EmulatedPipelined, EveryKindOfWeightOnlyScalesIsRead) {
  for (const Case& test : conformance::weight_only(false, 0)) {
    if (test.problem.m != 2) continue;
    EXPECT_EQ(run_any(test), test.problem.a.type != DType::f32) << to_string(test);
  }
}

TEST_F(EmulatedPipelined, TheUpProjectionHasBlocksOfScalesOfItsOwn) {
  EXPECT_TRUE(run_any(conformance::layer_case(3, {2, 1, 128, 80}, Precision::fp8_block)));
}

TEST_F(EmulatedPipelined, BatchInvariantBitsDoNotDependOnTheTile) {
  Case test = dense_case({5, 32, 136}, Precision::bf16);
  test.problem.d.type = DType::f32;
  test.problem.numerics.batch_invariant = true;
  std::vector<std::string> outputs;
  for (std::size_t index = 0; index < kTiles.size(); ++index) {
    if (kTiles[index].math == Math::half && schedule_for(test.problem, {index}, small_gpu()))
      outputs.push_back(run(test, {index}));
  }
  ASSERT_GT(outputs.size(), 1U);
  EXPECT_EQ(std::ranges::count(outputs, outputs.front()), std::ssize(outputs));
}

std::string choice(const Problem& problem, const Device& device) {
  return own_best(after_prologue(problem), device, model::default_hopper_figures()).kernel;
}

TEST(Pipelined, EveryTileIsListedUnderANameThatParsesBack) {
  const Device a100 = model::load_profile("a100").device;
  std::set<std::size_t> listed;
  for (const Tile& tile : kTiles) {
    const Problem problem = make_problem(tile.m, 1024, 8192, precision_of(tile.math));
    for (const Candidate& candidate : pipelined::candidates(problem, a100)) {
      const Config config = to_config(Solution::parse(candidate.solution.name())).value();
      EXPECT_EQ(to_solution(config), candidate.solution);
      listed.insert(config.index);
    }
  }
  EXPECT_EQ(listed.size(), kTiles.size());
  Solution unknown = to_solution({});
  unknown.knobs.push_back({"stages", 3});
  EXPECT_TRUE(test::refuses<Unsupported>([&] { to_config(unknown); }, "no knob named 'stages'"));
}

TEST(Pipelined, ServesOtherCardsAndIsListedBehindHoppersOwn) {
  Device ada = model::load_profile("a100").device;
  ada.arch = "sm_89";
  const Device h100 = model::load_profile("h100").device;
  for (const Precision precision : conformance::kPrecisions) {
    if (precision == Precision::f32 || precision == Precision::f64) continue;
    for (const Problem& plain :
         {make_problem(24, 4096, 4096, precision), make_problem(700, 6144, 2048, precision),
          make_experts(64, {32, 4, 2048, 1024}, precision)}) {
      const Problem problem = after_prologue(with_packed_weights(plain));
      if (problem.routed() && (is_4bit(problem.a.type) || precision == Precision::w4a8)) continue;
      EXPECT_THAT(choice(problem, ada), testing::StartsWith("pipelined")) << to_string(problem);
      const std::vector<Candidate> all = own_candidates(problem, h100, model::default_hopper_figures());
      const auto first = std::ranges::find_if(
          all, [](const Candidate& each) { return to_config(each.solution).has_value(); });
      EXPECT_TRUE(first != all.begin() && first != all.end()) << to_string(problem);
    }
  }
}

TEST(Pipelined, AFewTokensTakeADirectKernelOnOtherCardsToo) {
  const Problem problem = make_problem(1, 4096, 4096, Precision::int4_weight, Order::packed);
  EXPECT_THAT(choice(problem, model::load_profile("a100").device), testing::StartsWith("direct_int4"));
}

TEST(E4m3WithoutItsInstruction, EveryCodeKeepsItsValue) {
  for (std::uint32_t code = 0; code < 256; ++code) {
    const std::uint32_t pair = stages::tiny_e4m3_pair(0xABCD0000 | code << 8 | (255 - code));
    for (const auto& [half, source] : {std::pair{pair >> 16, code}, {pair & 0xFFFF, 255 - code}}) {
      const float expected = stages::decode_fp8(DType::e4m3, source);
      const float found = 256 * stages::decode_f16(half);
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(found) : found == expected) << source;
    }
  }
}

}  // namespace
}  // namespace gemmsmith::cuda::pipelined
