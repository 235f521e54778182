// Whole runs, with real worker processes around scripted arenas.
#include "tune/tuner.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>

#include "support.hpp"
#include "tune/analyze.hpp"
#include "tune/scripted_arena.hpp"
#include "tune/serve.hpp"
#include "tune/tables.hpp"

namespace gemmsmith::tune {
namespace {

using test::Flaw;
using test::refuses;
using test::Script;
using test::ScriptedArena;

constexpr std::int64_t kTooLarge = 13;

class ScriptedWorker final : public Worker {
 public:
  explicit ScriptedWorker(std::vector<Script> scripts) : scripts_(std::move(scripts)) {}

  std::unique_ptr<measure::Arena> open(const Problem& problem) override {
    if (problem.m == kTooLarge) throw Error("out of <memory>");
    std::vector<Script> scripts = scripts_;
    // The baseline takes M times as long, and packing halves our times.
    for (Script& script : scripts) {
      if (script.predicted_us == 0) script.us *= static_cast<double>(problem.m);
      if (problem.b.order == Order::packed) script.us /= 2;
    }
    return std::make_unique<ScriptedArena>(scripts);
  }
  void check_health() override {
    if (ScriptedArena::is_broken) throw Error("an illegal access");
  }
  std::string why_busy() override { return "a stranger is on it"; }

 private:
  std::vector<Script> scripts_;
};

Problem problem_of(std::int64_t m) { return make_problem(m, 64, 32, Precision::bf16); }

class Tuner : public testing::Test {
 protected:
  Tuner() {
    options.worker_body = [this](const Device& device) {
      return [this, index = device.index] {
        ScriptedWorker worker(scripts);
        if (index != dead_device) serve(worker);
      };
    };
    options.say = [this](const std::string& line) { said += line + '\n'; };
  }

  /// Takes values of M, with their counts.
  report::Analysis run(const std::vector<std::pair<std::int64_t, std::int64_t>>& calls,
                       const workload::JobOptions& jobs = {}) {
    workload::Workload workload;
    for (const auto& [m, count] : calls) workload.add(problem_of(m), count);
    said.clear();
    folder.prepare({});
    return tune({workload::make_jobs(workload, jobs), "card", method, jobs.swizzle, conditions}, folder,
                options);
  }

  [[nodiscard]] testing::AssertionResult has_said(const std::string& part) const {
    return testing::AssertionResult(said.find(part) != std::string::npos) << said;
  }

  test::Scratch scratch;
  Folder folder{scratch / "out"};
  std::vector<Script> scripts{{"own.good", 1, 4}, {"vendor.first", 0, 2}};
  TuneOptions options{
      .devices = {{.kind = DeviceKind::cuda, .name = "card", .memory_gbps = 100, .tflops_16bit = 10}}};
  std::string method = "usual";
  std::string conditions = "units=2";
  std::string said;
  int dead_device = -1;
};

TEST_F(Tuner, SpeedupIsWeightedByCountsAndTheTableHoldsTheWinners) {
  const report::Analysis analysis = run({{1, 10}, {8, 3}});
  EXPECT_DOUBLE_EQ(analysis.speedup().value(), (10 * 2 + 3 * 16.0) / (10 * 2 + 3 * 4));
  const io::Record decode = analysis.own_against_vendor().at(0);
  EXPECT_DOUBLE_EQ(std::get<double>(decode[2].second), std::sqrt(0.5 * 4));
  EXPECT_DOUBLE_EQ(std::get<double>(decode[3].second), 0.5);
  const Table table = Table::load(folder.table());
  EXPECT_EQ(table.find("card", problem_of(1))->solution, "vendor.first");
  EXPECT_EQ(table.find("card", problem_of(8))->solution, "own.good");
  EXPECT_EQ(to_json(folder.analyze()), to_json(analysis));
  EXPECT_TRUE(has_said("cuda:0 is busy, so timings may mislead: a stranger is on it"));
}

TEST_F(Tuner, ACandidateThatCrashesHangsOrBreaksTheDeviceCostsOnlyItself) {
  scripts.insert(scripts.begin(), {{"own.crash", 1, 1, Flaw::crashes},
                                   {"own.hang", 1, 1, Flaw::hangs},
                                   {"own.fault", 1, 1, Flaw::breaks_device}});
  options.timeout_seconds = 0.5;
  const measure::Result result = run({{8, 1}}).findings.at(0).result.value();
  EXPECT_EQ(result.tuned.solution, "own.good");
  EXPECT_EQ(result.faults,
            "own.crash: crashed: Aborted\nown.hang: hung: no answer within 0.5 s\nown.fault: crashed: an "
            "illegal access\n");
}

TEST_F(Tuner, AFailingProblemGetsAReasonAndIsTriedAgainNextTime) {
  const report::Analysis analysis = run({{8, 1}, {kTooLarge, 1}, {16, 1}});
  EXPECT_EQ(analysis.measured, 2);
  EXPECT_EQ(analysis.findings.at(1).result->failure, "out of <memory>");
  const std::string report = read_file(folder.report(), 1 << 20);
  EXPECT_NE(report.find("out of &#60;memory&#62;"), std::string::npos);
  run({{8, 1}, {kTooLarge, 1}, {16, 1}});
  EXPECT_TRUE(has_said("tuning 1 problems on card; resuming, with 2 already done"));
}

TEST_F(Tuner, ResumesPastATornOrDamagedLine) {
  options.is_interrupted = [this] { return has_said("[2/3") == true; };
  EXPECT_EQ(run({{2, 1}, {4, 1}, {8, 1}}).not_reached, 1);
  std::ofstream(folder.journal({}), std::ios::app) << "damaged\n{\"problem\":\"m=8 n=";
  options.is_interrupted = [] { return false; };
  const report::Analysis analysis = run({{2, 1}, {4, 1}, {8, 1}});
  EXPECT_TRUE(has_said("with 2 already done"));
  EXPECT_EQ(analysis.measured, 3);
  ASSERT_EQ(analysis.warnings.size(), 1);
  EXPECT_NE(analysis.warnings[0].find("journal.jsonl:4"), std::string::npos);
}

TEST_F(Tuner, AnotherMethodOrALargerBudgetMeasuresAgainAndOldRowsStay) {
  options.budget = 100;
  run({{2, 1}, {8, 1}});
  run({{8, 1}});
  EXPECT_TRUE(has_said("tuning 0 problems"));
  options.budget = 200;
  run({{8, 1}});
  EXPECT_TRUE(has_said("tuning 1 problems"));
  method = "exhaustive";
  scripts[0].name = "own.newer";
  run({{8, 1}});
  const Table table = Table::load(folder.table());
  EXPECT_EQ(table.size(), 2);
  EXPECT_EQ(table.find("card", problem_of(8))->solution, "own.newer");
}

TEST_F(Tuner, ResultsFromOtherConditionsAreNeitherReusedNorReported) {
  run({{8, 1}});
  conditions = "units=1";
  options.is_interrupted = [] { return true; };
  EXPECT_EQ(run({{8, 1}}).not_reached, 1);
  EXPECT_TRUE(has_said("tuning 1 problems"));
}

TEST_F(Tuner, AnUnsteadyResultLeavesTheRowAloneAndIsMeasuredAgain) {
  run({{8, 1}});
  method = "another";
  scripts[1].crowded = true;
  const report::Analysis analysis = run({{8, 1}});
  EXPECT_EQ(analysis.findings.at(0).result->tuned.solution, "vendor.first");
  EXPECT_EQ(analysis.findings.at(0).note, "unsteady");
  EXPECT_EQ(Table::load(folder.table()).find("card", problem_of(8))->solution, "own.good");
  scripts[1].crowded = false;
  EXPECT_DOUBLE_EQ(run({{8, 1}}).speedup().value(), 4);
}

TEST_F(Tuner, RowsFromElsewhereStayUntilTheirProblemIsMeasured) {
  run({{8, 1}});
  Table table = Table::load(folder.table());
  for (const std::int64_t m : {8, 64})
    table.add({.device = "card", .key = table_key(problem_of(m)), .m = m, .solution = "own.merged"});
  table.save(folder.table());
  const auto solution_at = [&](std::int64_t m) {
    return Table::load(folder.table()).find("card", problem_of(m))->solution;
  };
  run({{8, 1}, {2, 1}});
  EXPECT_EQ(solution_at(8), "own.merged");
  method = "another";
  run({{8, 1}});
  EXPECT_EQ(solution_at(8), "own.good");
  EXPECT_EQ(solution_at(64), "own.merged");
}

TEST_F(Tuner, TheBudgetEndsEvenALaunchThatNeverDoes) {
  scripts[1].flaw = Flaw::hangs;
  options.budget = 0.2;
  const report::Analysis analysis = run({{1, 1}, {2, 1}});
  EXPECT_EQ(analysis.not_reached, 2);
  EXPECT_FALSE(analysis.speedup());
  EXPECT_TRUE(Table::load(folder.table()).empty());
}

TEST_F(Tuner, ASecondRunOnTheFolderIsRefused) {
  folder.prepare({});
  const JournalWriter first(folder.journal({}));
  EXPECT_TRUE(refuses([&] { run({{1, 1}}); }, "already running"));
}

TEST_F(Tuner, FilesThatItDidNotWriteAreLeftAlone) {
  const std::string mine = scratch.file("result.csv", "M,N,K\n");
  EXPECT_TRUE(refuses([&] { Folder(scratch.path()).prepare({}); }, "is not from gemmsmith tune"));
  EXPECT_TRUE(refuses([&] { Folder(scratch.path()).prepare({mine}); }, "is an input"));
  EXPECT_TRUE(refuses([&] { JournalWriter{scratch.file("journal.jsonl", "my diary")}; },
                      "is not a gemmsmith-journal"));
  const auto newer = scratch.file("newer", "{\"format\": \"gemmsmith-journal\", \"version\": 2}\n");
  EXPECT_TRUE(refuses([&] { JournalContents().read(newer); }, "newer:1: the version is 2"));
}

TEST_F(Tuner, DevicesShareTheJobsAndOneThatIsDeadTakesNone) {
  for (const int index : {1, 2}) options.devices.emplace_back(options.devices[0]).index = index;
  dead_device = 1;
  EXPECT_EQ(run({{1, 1}}, {.ladder_top = 4096}).measured, 13);
  EXPECT_EQ(folder.read_journals().results.size(), 13);
  EXPECT_TRUE(has_said("cuda:1 has stopped"));
  EXPECT_TRUE(has_said("cuda:2 is busy"));
}

TEST_F(Tuner, SwizzledProblemsGetRowsOfTheirOwnAndAColumn) {
  const report::Analysis analysis = run({{8, 3}}, {.swizzle = true});
  EXPECT_EQ(analysis.findings.size(), 1);
  EXPECT_DOUBLE_EQ(analysis.speedup().value(), 4);
  EXPECT_DOUBLE_EQ(analysis.swizzled_speedup().value(), 8);
  EXPECT_EQ(Table::load(folder.table()).find("card", workload::swizzled_twin(problem_of(8)))->us, 2);
}

TEST_F(Tuner, ShardsInOneFolderOrMergedGiveTheTableOfASingleRun) {
  const std::vector<std::pair<std::int64_t, std::int64_t>> calls{{1, 1}, {3, 1}, {4, 1},
                                                                 {5, 1}, {9, 1}, {40, 1}};
  run(calls);
  const std::vector<TableRow> whole = Table::load(folder.table()).rows();
  std::vector<Table> parts;
  for (const std::int64_t index : {0, 1, 2}) {
    options.shard = {index, 3};
    folder = Folder(scratch / std::to_string(index));
    run(calls);
    parts.push_back(Table::load(folder.table()));
    folder = Folder(scratch / "shared");
    const report::Analysis analysis = run(calls);
    EXPECT_EQ(analysis.measured, 2 * (index + 1));
    EXPECT_EQ(analysis.warnings.size(), index < 2 ? 1 : 0);
  }
  EXPECT_EQ(Table::load(folder.table()).rows(), whole);
  EXPECT_EQ(merge(parts).table.rows(), whole);
  EXPECT_TRUE(missing_shards(merge(parts).table.shards).empty());
  EXPECT_TRUE(missing_shards(parts[1].shards).at(0).ends_with(": 0/3, 2/3"));
}

TEST(Analysis, SaysAtWhichTokensEachScaleLayoutWins) {
  JobList list;
  JournalContents journals;
  for (const std::int64_t m : {1, 8, 64, 512, 1024}) {
    const Problem problem = make_problem(m, 256, 512, Precision::fp8_block);
    list.jobs.push_back({problem, 1});
    journals.results.push_back({.problem = problem,
                                .baseline = {"own.a", 9},
                                .tuned = {"own.a", 9},
                                .scales_direct = {"own.a.aqrm", m == 512 ? 11.0 : 9.0},
                                .scales_transposed = {"own.a", 10}});
  }
  const io::Record row = analyze(list, journals).scale_layouts().at(0);
  EXPECT_EQ(io::to_text(row[2].second), "1-64, 1024");
  EXPECT_EQ(io::to_text(row[3].second), "512");
}

}  // namespace
}  // namespace gemmsmith::tune
