// The generic kernels on the host. On a GPU the conformance tests take over.
#include <sys/mman.h>

#include <algorithm>
#include <set>

#include "backends/cuda/generic/candidates.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "backends/cuda/sm90/candidates.hpp"
#include "conformance/weight_suites.hpp"
#include "core/prologue.hpp"
#include "cuda/emulation.hpp"
#include "gemmsmith/pack.hpp"
#include "support.hpp"

namespace gemmsmith::cuda::generic {
namespace {

using conformance::Case;
using conformance::dense_case;
using conformance::grouped_case;
using conformance::layer_case;
using measure::Routing;

class EmulatedGeneric : public testing::Test {
 protected:
  /// Checks the output against the oracle, and returns it.
  std::string run(const Case& test, const Config& config) {
    measure::Fixture fixture(testbed_, reference::with_plain_weights(test.problem), test.options);
    emulate(test.problem, emulated(config, small_gpu()), fixture);
    EXPECT_EQ(fixture.judge().reason, "")
        << to_string(test) << "\n  tile " << config.tile.m << ", split " << config.split_k
        << (config.stream_k ? ", Stream-K" : "") << (config.restaged ? ", restaged" : "");
    return fixture.output();
  }

 private:
  measure::Testbed testbed_{find_device("cpu")};
};

TEST_F(EmulatedGeneric, RandomProblemsMatchTheOracle) {
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed));
  for (std::size_t i = 0; i < 90 && !HasFailure(); ++i) {
    Case test = i % 3 == 0 ? cases.aligned({40, 80, 300}) : cases.ragged({40, 80, 300});
    test.problem = after_prologue(test.problem);
    const std::vector<Candidate> all = generic::candidates(test.problem, small_gpu());
    run(test, *to_config(all.at(all.size() - 1 - i % std::min<std::size_t>(all.size(), 5)).solution));
  }
}

TEST_F(EmulatedGeneric, BitsDependOnNeitherTheTileNorRestaging) {
  for (const Precision precision : conformance::kPrecisions) {
    Case test = dense_case({5, 130, 134}, precision);
    if (precision != Precision::f64) test.problem.d.type = DType::f32;
    const Tile other = precision == Precision::f64 ? kSmallTile : kLargeTile;
    EXPECT_TRUE(run(test, {kSmallTile}) == run(test, {.tile = other, .restaged = true})) << to_string(test);
  }
}

TEST_F(EmulatedGeneric, GatedWeightsStoredByDepthAreTurnedRoundInSharedMemory) {
  Problem problem = make_problem(130, 144, 70, Precision::bf16, Order::row_major);
  problem.epilogue = {.has_bias = true, .activation = Activation::swiglu};
  const Case test = dense_case(problem);
  ASSERT_EQ(route_for(test.problem, Side::b), Route::transposed);
  for (const Tile& tile : {kSmallTile, kLargeTile}) run(test, {tile});
}

TEST_F(EmulatedGeneric, SplitsOfKMayFallInsideABlockOfScales) {
  const Case test = dense_case({33, 136, 300}, Precision::fp8_block);
  run(test, {.tile = kSmallTile, .split_k = 5});
  run(test, {.tile = kLargeTile, .stream_k = true});
}

TEST_F(EmulatedGeneric, PackedE2m1IsReadAsEitherWidth) {
  for (const DType tokens : {DType::bf16, DType::f16}) {
    Problem problem = make_problem(3, 20, 203, Precision::mxfp4_weight, Order::packed);
    problem.a.type = tokens;
    for (const bool restaged : {false, true})
      run(dense_case(problem), {.tile = kSmallTile, .restaged = restaged});
  }
}

TEST_F(EmulatedGeneric, EveryKindOfWeightOnlyScalesIsReadAndRestaged) {
  bool restaged = false;
  for (Case test : conformance::weight_only(false, 0)) {
    if (test.problem.k > 1000) continue;
    test.problem = after_prologue(test.problem);
    if (test.problem.m == 2) restaged = !restaged;
    run(test, {.tile = kSmallTile, .restaged = restaged == (test.problem.m == 2) && !test.problem.routed()});
  }
}

TEST(PackedInt4, EachElementLiesWhereTheFastKernelsExpectIt) {
  for (int element = 0; element < 128; ++element) {
    std::uint32_t plain[4] = {};
    plain[element / 8 % 4] = 9U << 4 * (element % 8);
    const std::uint32_t word = packed_word(DType::u4, plain, element / 2 % 4);
    EXPECT_EQ(word, 9U << (16 * (element % 2) + 4 * (element / 8 % 4)));
    EXPECT_EQ(packed_index(DType::u4, 1, 0, element) / 8, 4 * (element / 2 % 4) + element / 32);
  }
}

TEST(PackedInt4, UnpacksToWhatItWas) {
  const Problem problem = make_problem(1, 5, 302, Precision::int4_weight);
  const Lines plain = lines_of(problem, Side::b);
  const Lines panels = lines_of(with_packed_weights(problem), Side::b);
  std::vector<std::uint8_t> codes(plain.bytes());
  std::vector<std::uint8_t> restored = codes;
  for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::uint8_t>(i * 37);
  const Buffer packed(find_device("cpu"), panels.bytes());
  emulate(plan_conversion(make_source(plain, codes.data()), panels, packed.data()));
  emulate(plan_element_copy(make_source(panels, packed.data()), plain, restored.data()));
  EXPECT_EQ(restored, codes);
}

TEST(WeightOnly, TheHopperTilesGetWeightsOfTheTokensTypeFromOnePass) {
  for (const Case& test : conformance::weight_only(false, 0)) {
    const Problem problem = after_prologue(test.problem);
    if (!sm90::kFeatures.covers(features_of(problem))) continue;
    const Problem staged = sm90::staged_problem(problem, {});
    SCOPED_TRACE(to_string(problem));
    EXPECT_TRUE(stages::kTileFeatures.covers(features_of(staged)));
    EXPECT_TRUE(stages::multiplies(stages::Math::half, staged));
    EXPECT_EQ(std::ranges::count(Staging(problem, staged, 0).passes(), Side::b, &Staging::Pass::side), 1);
  }
}

TEST_F(EmulatedGeneric, AnEmptySumLeavesTheBias) {
  Problem problem = make_problem(3, 70, 0, Precision::f16);
  problem.epilogue.has_bias = true;
  run(dense_case(problem), {kSmallTile});
}

TEST_F(EmulatedGeneric, RandomGroupsAndLayersMatchTheOracle) {
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed));
  for (std::size_t i = 0; i < 30 && !HasFailure(); ++i) {
    Case test =
        i % 2 == 0 ? cases.grouped({80, 70, 150}, i % 3 == 0) : cases.layer({12, 64, 128}, i % 3 == 0);
    test.problem = after_prologue(test.problem);
    run(test, {i % 7 == 0 && test.problem.a.type != DType::f64 ? kLargeTile : kSmallTile});
  }
}

TEST_F(EmulatedGeneric, ThreadsListMoreGroupsThanThereAreOfThem) {
  for (const Grouping grouping : {Grouping::offsets, Grouping::counts})
    run(grouped_case({grouping == Grouping::counts ? 1 : 90, 8, 8}, 300, grouping, Precision::bf16,
                     Routing::hostile),
        {kSmallTile});
}

TEST_F(EmulatedGeneric, BlocksGoRoundWhereTheRowsOfAGroupLieApart) {
  run(grouped_case({600, 70, 8}, 2, Grouping::row_ids, Precision::bf16, Routing::hostile), {kSmallTile});
}

TEST_F(EmulatedGeneric, ALayerSortsMoreSlotsThanABlockHasThreads) {
  run(layer_case(100, {5, 3, 16, 8}, Precision::bf16, Routing::hostile), {kSmallTile});
}

TEST_F(EmulatedGeneric, AnUpProjectionStartsItsOwnBlocksOfScales) {
  Case test = layer_case(5, {2, 2, 40, 150}, Precision::fp8_block);
  test.problem = after_prologue(test.problem);
  run(test, {kSmallTile});
}

TEST_F(EmulatedGeneric, ALayerWithNothingToMultiplyStillWritesItsResult) {
  for (const ExpertSizes sizes : {ExpertSizes{0, 2, 8, 8}, {3, 0, 8, 8}, {3, 2, 8, 0}}) {
    Case test = layer_case(3, sizes, Precision::fp8_rowwise);
    test.problem.experts.has_down_bias = true;
    test.problem = after_prologue(test.problem);
    run(test, {kSmallTile});
  }
}

TEST(GenericCandidates, EveryGroupedProblemHasSomeWithoutKnobs) {
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 200; ++i) {
    const conformance::Shape largest{70000, 20000, 20000};
    const Problem problem =
        after_prologue((i % 2 == 0 ? cases.grouped(largest, false) : cases.layer(largest, false)).problem);
    SCOPED_TRACE(to_string(problem));
    const std::vector<Candidate> all = generic::candidates(problem, small_gpu());
    ASSERT_FALSE(all.empty());
    const Candidate fastest = std::ranges::min(all, {}, &Candidate::predicted_us);
    EXPECT_EQ(best(problem, small_gpu(), fastest.predicted_us).value().solution, fastest.solution);
    for (const Candidate& candidate : all) EXPECT_TRUE(candidate.solution.knobs.empty());
  }
}

TEST(GenericCandidates, TheGridGrowsWithTheRowsAndNotWithTheirProductWithTheGroups) {
  for (const Grouping grouping : {Grouping::offsets, Grouping::row_ids}) {
    const auto blocks = [&](std::int64_t rows) {
      const Problem problem =
          grouped_case({rows, 128, 128}, 256, grouping, Precision::bf16, Routing::even).problem;
      return schedule_for(problem, {kLargeTile}, small_gpu()).value().workers;
    };
    EXPECT_EQ(blocks(8), 8U);
    EXPECT_EQ(blocks(128'000), 1000U + 256);
  }
}

TEST(GenericCandidates, EveryValidProblemHasSomeAndTheBestIsAmongThem) {
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 500; ++i) {
    const Problem problem = cases.ragged({70000, 200000, 70000}).problem;
    SCOPED_TRACE(to_string(problem));
    const std::vector<Candidate> all = generic::candidates(problem, small_gpu());
    ASSERT_FALSE(all.empty());
    const Candidate fastest = std::ranges::min(all, {}, &Candidate::predicted_us);
    EXPECT_EQ(best(problem, small_gpu(), fastest.predicted_us).value().solution, fastest.solution);
    EXPECT_EQ(arithmetic_for(staged_form(problem)), arithmetic_for(problem));
    for (const Candidate& candidate : all) {
      const Config config = *to_config(Solution::parse(candidate.solution.name()));
      const auto schedule = schedule_for(problem, config, small_gpu());
      ASSERT_TRUE(schedule.has_value());
      EXPECT_FALSE(problem.numerics.batch_invariant && schedule->shared_tiles > 0);
      EXPECT_GT(candidate.predicted_us, 0);
    }
  }
}

TEST(GenericCandidates, ForeignNamesAreToldApartFromUnknownKnobs) {
  EXPECT_FALSE(to_config(Solution::parse("cuda.generic_1x1")).has_value());
  EXPECT_TRUE(test::refuses<Unsupported>([] { to_config(Solution::parse("cuda.generic_32x64.stages2")); },
                                         "no knob named 'stages'"));
}

/// Rows so far apart that most of the memory is never touched.
class FarApart : public test::OnDevice {
 protected:
  static constexpr std::int64_t kSide = 40;
  static constexpr std::int64_t kRowBytes = 2 * kSide;
  static constexpr std::int64_t kLd = std::int64_t{1} << 26;
  static constexpr std::size_t kBytes = 2 * kSide * kLd;
  static_assert((kSide - 1) * kLd > INT32_MAX);

  static std::shared_ptr<std::byte> reserve(Platform& platform) {
    if (GetParam() != DeviceKind::cpu)
      return platform.free_bytes() > 2 * kBytes ? platform.allocate(kBytes) : nullptr;
    void* const data =
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) return nullptr;
    return {static_cast<std::byte*>(data), [](std::byte* start) { munmap(start, kBytes); }};
  }

  /// The model's choice on a GPU, and both ways for a generic kernel to load.
  static std::set<Solution> solutions(const Problem& problem) {
    std::set<Solution> all{Solution::parse("cuda.generic_32x64"),
                           Solution::parse("cuda.generic_128x128.restaged")};
    if (GetParam() != DeviceKind::cpu) all.insert(Plan(problem, device()).solution());
    return all;
  }

  static void launch(const Problem& problem, const Solution& solution, const Operands& operands) {
    if (GetParam() == DeviceKind::cpu)
      return emulate(problem, emulated(*to_config(solution), small_gpu()), operands, {});
    const Plan plan(problem, device(), {.solution = solution});
    const Buffer workspace(device(), plan.workspace_bytes());
    plan.launch(operands, {}, workspace.data());
    synchronize(device());
  }
};

TEST_P(FarApart, OperandsSpanMoreThan2To31Elements) {
  measure::Testbed testbed(device());
  Platform& platform = testbed.platform();
  const std::shared_ptr<std::byte> memory = reserve(platform);
  if (!memory) GTEST_SKIP() << "no room for 5 GB of addresses";
  const auto copy_rows = [&](void* to, std::int64_t to_ld, const void* from, std::int64_t from_ld) {
    for (std::int64_t row = 0; row < kSide; ++row) {
      platform.copy(static_cast<std::byte*>(to) + 2 * row * to_ld,
                    static_cast<const std::byte*>(from) + 2 * row * from_ld, kRowBytes);
    }
  };
  std::byte* const a = memory.get();
  std::byte* const b = a + kRowBytes;
  std::byte* const d = b + kRowBytes;
  for (const Order order : {Order::col_major, Order::row_major}) {
    Problem problem = make_problem(kSide, kSide, kSide, Precision::bf16, order);
    measure::Fixture dense(testbed, problem);
    for (const std::int64_t ld : {kLd, kLd + 1}) {
      problem.a.ld = problem.b.ld = problem.d.ld = ld;
      copy_rows(a, ld, dense.operands().a, kSide);
      copy_rows(b, ld, dense.operands().b, kSide);
      for (const Solution& solution : solutions(problem)) {
        dense.reset_output();
        copy_rows(d, ld, dense.operands().d, kSide);
        launch(problem, solution, {a, b, d});
        copy_rows(dense.operands().d, kSide, d, ld);
        EXPECT_EQ(dense.judge().reason, "") << to_string(problem) << ": " << solution.name();
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, FarApart, test::kDevices, test::device_label);

}  // namespace
}  // namespace gemmsmith::cuda::generic
