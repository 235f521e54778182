#include "model/profile.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/cuda/candidates.hpp"
#include "calibrate/calibration.hpp"
#include "explain/explanation.hpp"
#include "support.hpp"

namespace gemmsmith::model {
namespace {

using test::refuses;

Problem block_problem(std::int64_t m, std::int64_t n = 8192, std::int64_t k = 8192) {
  return make_problem(m, n, k, Precision::fp8_block);
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Profile, EveryBuiltInOneReadsBackAndPredictsEveryPrecision) {
  ASSERT_EQ(profile_ids().size(), 7U);
  for (const std::string_view id : profile_ids()) {
    const Profile profile = load_profile(id);
    const Profile again = parse_profile("\xEF\xBB\xBF" + to_json(profile) + "\r\n", "again");
    EXPECT_TRUE(again.device == profile.device && again.origins == profile.origins) << id;
    EXPECT_TRUE(profile_named(profile.device.name)->device == profile.device) << id;
    for (int precision = 0; precision <= static_cast<int>(Precision::nvfp4); ++precision) {
      for (const std::int64_t size : {1, 4099}) {
        const auto ranked =
            predict(make_problem(size, size, size, static_cast<Precision>(precision)), profile);
        ASSERT_FALSE(ranked.empty()) << id;
        EXPECT_TRUE(ranked.front().predicted_us > 0 && std::isfinite(ranked.back().predicted_us)) << id;
        EXPECT_TRUE(std::ranges::is_sorted(ranked, {}, &Candidate::predicted_us)) << id;
      }
    }
  }
}

TEST(Profile, TheQuickChoiceIsTheFirstCandidate) {
  for (const std::string_view id : {"h100", "a100"}) {
    const Device device = load_profile(id).device;
    for (int round = 0; round < 110; ++round) {
      Problem problem = make_problem(1 + round * round, 64 * (1 + round * 37 % 200), 4096 - round % 3,
                                     static_cast<Precision>(round % 11));
      problem.numerics.batch_invariant = round % 5 == 0;
      EXPECT_EQ(cuda::own_best(problem, device, default_hopper_figures()).name(),
                cuda::own_candidates(problem, device, default_hopper_figures()).front().solution.name());
    }
  }
}

TEST(Profile, CarriesTheHopperFiguresByName) {
  Profile h100 = load_profile("h100");
  std::set<const double*> places;
  for (const auto& [name, value] : named(h100.hopper)) {
    EXPECT_TRUE(h100.origins.contains(name) && *value > 0) << name;
    places.insert(value);
  }
  EXPECT_EQ(places.size(), 2 * hopper::kFigureCount + hopper::kGroupedFigureCount);
  EXPECT_EQ(load_profile("h200").hopper.in_layer.latency, h100.hopper.in_layer.latency);

  const Problem problem = make_problem(256, 512, 512, Precision::bf16);
  const std::string text = to_json(h100);
  const Profile slow = parse_profile(replaced(text, R"("hopper.output": )", R"("hopper.output": 9)"), "slow");
  EXPECT_GT(predict(problem, slow).front().predicted_us, 1.2 * predict(problem, h100).front().predicted_us);
}

TEST(Profile, FaultsNameTheFileAndTheCause) {
  const std::string good = to_json(load_profile("mi300x"));
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"", "p.json: is empty"},
      {good.substr(0, 200), "p.json: ends early"},
      {replaced(good, R"("version": 1,)", R"("version": 1;)"), "p.json: line 3: not valid JSON"},
      {"[1]", "is not a device profile"},
      {replaced(good, R"("version": 1)", R"("version": 2)"), "has version '2'"},
      {replaced(good, R"("gfx942")", "942"), R"("arch" must be a string)"},
      {replaced(good, "published", "guessed"), "'guessed': figures stand in objects named published"},
      {replaced(good, "chiplets", "chips"), "'chips' is not a figure"},
      {replaced(good, "304", "0"), R"("compute_units" is '0', but must be a whole number above 0)"},
      {replaced(good, "304", "1e999"), "too large"},
      {replaced(good, R"("compute_units": 304,)", ""), R"("compute_units" is missing)"},
      {replaced(good, "launch_us", "clock_ghz"), R"("clock_ghz" is given twice)"},
      {std::string(100000, '['), "nested deeper than the limit"},
  };
  for (const auto& fault : faults)
    EXPECT_TRUE(refuses([&] { parse_profile(fault.first, "p.json"); }, fault.second));
}

TEST(Profile, PredictsButDoesNotRun) {
  EXPECT_EQ(find_target("H100").present, nullptr);
  EXPECT_EQ(find_target("cpu").present, &find_device("cpu"));
  EXPECT_TRUE(refuses([] { find_target("h1000"); }, "or one of a100, h100, h200"));
  EXPECT_TRUE(refuses([] { find_device("h100"); }, "is a profile, which can predict but not run"));
  EXPECT_TRUE(refuses([] { find_device("mi300x"); }, "is a profile, which can predict but not run"));
}

TEST(Profile, OfTheCpuReadsBackAndSaysThatItsRatesAreAssumed) {
  const Profile profile = parse_profile(to_json(profile_of(find_device("cpu"))), "cpu");
  EXPECT_TRUE(profile.device == find_device("cpu"));
  EXPECT_EQ(profile.origins.at("memory_gbps"), Origin::assumed);
}

TEST(TileCost, DecodeIsBoundByTheWeightsAndPaddingIsNotCharged) {
  const Profile profile = load_profile("mi300x");
  const auto us = [&](const Problem& problem) { return predict(problem, profile).front().predicted_us; };
  const double streaming_us = 65536.0 * 8192 / (1e3 * profile.device.memory_gbps);
  EXPECT_GT(us(block_problem(1, 65536)), streaming_us);
  EXPECT_LT(us(block_problem(1, 65536)), us(block_problem(16, 65536)));
  EXPECT_LT(us(block_problem(16, 65536)), 2 * streaming_us);
  EXPECT_GT(us(block_problem(8192)), 2 * std::pow(8192, 3) / (1e6 * profile.device.tflops_8bit));
  EXPECT_EQ(us(block_problem(77)), least_tile_us(block_problem(77), profile.device, profile.tiles));
}

TEST(TileCost, SplitsALongKOverIdleUnitsUnlessBatchInvariant) {
  Problem problem = block_problem(1, 256, 65536);
  EXPECT_GT(predict(problem, load_profile("mi300x")).front().solution.knob("splitk"), 1);
  problem.numerics.batch_invariant = true;
  EXPECT_EQ(predict(problem, load_profile("mi300x")).front().solution.knob("splitk"), 0);
}

TEST(Explain, AgreesWithThePlanAndSaysWhoDecided) {
  const Target cpu = find_target("cpu");
  const Problem problem = make_problem(8, 256, 256, Precision::bf16);
  Table table;
  const auto check = [&](Source source) {
    explain::Explanation explanation = explain::explain(problem, cpu, table, 3);
    EXPECT_EQ(explanation.solution, Plan(problem, *cpu.present, {.table = &table}).solution().name());
    EXPECT_EQ(explanation.source, source);
    EXPECT_EQ(explanation.prediction->solution.name(), explanation.solution);
    EXPECT_EQ(explanation.leaders.size(), 3U);
    return explanation;
  };
  const std::string second = check(Source::model).leaders[1].solution.name();
  table.add({cpu.present->name, table_key(problem), 8, 1, 16, second, 4.5});
  EXPECT_EQ(check(Source::table).measured_us, 4.5);
  table.add({cpu.present->name, table_key(problem), 8, 1, 16, "cpu.gone"});
  EXPECT_TRUE(check(Source::model).passed_over.starts_with("the row's solution 'cpu.gone' does not apply"));
}

TEST(Explain, ARowYieldsToTheModelWhereItsTileWouldTakeAFurtherWave) {
  const Target h100 = find_target("h100");
  const auto problem = [](std::int64_t m) { return make_problem(m, 4096, 4096, Precision::bf16); };
  const std::string one_wave = "cuda.tiled_128x128w2.stages6_clusterm2";
  const auto source_at = [&](std::int64_t m, const std::string& solution) {
    Table table;
    table.add({h100.profile.device.name, table_key(problem(512)), 512, 257, 768, solution, 25});
    const explain::Explanation explanation = explain::explain(problem(m), h100, table, 0);
    EXPECT_EQ(explanation.passed_over.empty(), explanation.source == Source::table);
    return explanation.source;
  };
  EXPECT_EQ(source_at(512, one_wave), Source::table);
  EXPECT_EQ(source_at(500, one_wave), Source::table);
  EXPECT_EQ(source_at(520, one_wave), Source::model);
  // The measurement outweighs the model where that was wrong already, and the vendor's kernels have none.
  EXPECT_EQ(source_at(500, "cuda.tiled_64x32w1"), Source::table);
  EXPECT_EQ(source_at(520, "cublaslt.algo66"), Source::table);
}

TEST(Explain, ListsTheHopperKernelsAndTheirBoundWithoutAGpu) {
  const Target h100 = find_target("h100");
  const auto explain = [&](std::int64_t m) {
    return explain::explain(make_problem(m, 16384, 8192, Precision::bf16), h100, {}, 0);
  };
  EXPECT_TRUE(explain(1).solution.starts_with("cuda.direct"));
  EXPECT_THAT(explain(8192).solution, testing::MatchesRegex("cuda.tiled_(128x256|256x1[26]).*"));
  EXPECT_EQ(explain::bound_of(explain(1).prediction->parts), "memory");
  EXPECT_EQ(explain::bound_of(explain(8192).prediction->parts), "arithmetic");
}

calibrate::TimeSet times_by(const Profile& profile, std::int64_t k) {
  calibrate::TimeSet times;
  for (const std::int64_t m : {1, 200, 3000}) {
    for (const std::int64_t n : {512, 20000}) {
      times.push_back(
          {block_problem(m, n, k), predict(block_problem(m, n, k), profile).front().predicted_us});
    }
  }
  return times;
}

TEST(Calibration, RecoversASlowerCardAndPredictsOtherShapes) {
  for (const std::string_view id : {"h100", "mi300x"}) {
    const Profile nominal = load_profile(id);
    Profile slower = nominal;
    for (const auto rate : kRates) slower.device.*rate /= 2;
    const Profile fitted = calibrate::fit(nominal, std::array{times_by(slower, 512), times_by(slower, 8192)});
    const calibrate::TimeSet others = times_by(slower, 3072);
    EXPECT_GT(calibrate::score(nominal, others).error, 0.2) << id;
    EXPECT_LT(calibrate::score(fitted, others).error, 0.05) << id;
  }
}

TEST(Timings, KeepsThisDevicesRowsAndNamesABadOne) {
  const test::Scratch scratch;
  const Device device = load_profile("mi300x").device;
  const auto read = [&](std::string_view text) {
    return calibrate::read_timings(scratch.file("t.csv", text), device, Precision::fp8_block);
  };
  const calibrate::Timings timings = read(
      "A "
      "title\r\n\r\ncu_num;M;N;K;US\r\n304;1;2;3;4.5\r\n;;;;\r\n80;1;2;3;9\r\n304;2;2;3;-1\r\n304;3;2;3;"
      "inf\r\n");
  ASSERT_EQ(timings.rows.size(), 1U);
  EXPECT_TRUE(timings.rows[0].problem == block_problem(1, 2, 3));
  EXPECT_EQ(timings.rows[0].us, 4.5);
  EXPECT_EQ(timings.of_other_devices, 1);
  EXPECT_EQ(timings.failed, 2);
  const auto splits = read("M,N,K,splitK,us\n1,2,3,0,4\n1,2,3,2,4\n").rows;
  EXPECT_TRUE(splits.at(0).problem.numerics.batch_invariant);
  EXPECT_FALSE(splits.at(1).problem.numerics.batch_invariant);
  EXPECT_TRUE(refuses([&] { read("M,N,K,us\n1,2,3,4\n1,2,3,fast\n"); }, "t.csv:3: us is 'fast'"));
  EXPECT_TRUE(refuses([&] { read("M,N,K\n1,2,3\n"); }, "has no header with the columns"));
  EXPECT_TRUE(refuses([&] { read("gfx,M,N,K,us\ngfx950,1,2,3,4\n"); }, "has no time for gfx942 with 304"));
}

TEST(Corpus, AmdPredictionsHoldOnTablesThatWereLeftOutOfTheFit) {
  const char* const corpus = std::getenv("GEMMSMITH_CORPUS");
  if (corpus == nullptr) GTEST_SKIP() << "GEMMSMITH_CORPUS is not set";
  for (const auto& [id, table] : {std::pair{"mi300x", "a8w8_blockscale_tuned_gemm_qwen3_vl_32b.csv"},
                                  {"mi355x", "a8w8_blockscale_tuned_gemm_qwen3_next_80b_a3b.csv"}}) {
    const Profile profile = load_profile(id);
    const auto path = std::filesystem::path(corpus) / "aiter/csv/model_configs" / table;
    const calibrate::Score score =
        calibrate::score(profile, calibrate::read_timings(path, profile.device, Precision::fp8_block).rows);
    EXPECT_GT(score.decode_rows, 10) << id;
    EXPECT_LE(score.error, 0.15) << id;
    EXPECT_LE(score.decode_error, 0.20) << id;
  }
}

}  // namespace
}  // namespace gemmsmith::model
