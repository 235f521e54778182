// Jobs, shards, ranges of M and merging, none of which needs measuring.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "support.hpp"
#include "tune/agenda.hpp"
#include "tune/shard.hpp"
#include "tune/tables.hpp"

namespace gemmsmith::tune {
namespace {

using test::refuses;

Problem problem_of(std::int64_t m) { return make_problem(m, 4096, 4096, Precision::bf16); }

TableRow row_at(std::int64_t m, const std::string& solution, double us = 1) {
  return row_of({.problem = problem_of(m), .tuned = {solution, us}, .device = "card"});
}

Table table_of(const std::vector<TableRow>& rows) {
  Table table;
  for (const TableRow& row : rows) table.add(row);
  return with_disjoint_ranges(table);
}

TEST(Jobs, ALadderKeepsTheKeyOfItsWeightShape) {
  Problem padded = make_problem(24, 100, 129, Precision::fp8_block);
  padded.batch = 2;
  padded = with_dense_strides(padded);
  padded.a.ld = 144;
  padded.a.batch_stride = 24 * 144;
  workload::Workload workload;
  workload.add(padded, 5);
  std::vector<std::int64_t> tokens;
  for (const workload::Job& job : workload::make_jobs(workload, {.ladder_top = 64})) {
    tokens.push_back(job.problem.m);
    EXPECT_NO_THROW(validate(job.problem));
    EXPECT_EQ(job.count, job.problem.m == 24 ? 5 : 0);
    EXPECT_EQ(table_key(job.problem), table_key(padded));
  }
  EXPECT_EQ(tokens, (std::vector<std::int64_t>{24, 1, 2, 4, 8, 16, 32, 64}));
}

TEST(Jobs, ProblemsThatAPromiseMakesEqualAreJoined) {
  Problem constant = problem_of(8);
  constant.constant_weights = true;
  workload::Workload workload;
  workload.add(problem_of(8), 2);
  workload.add(constant, 3);
  EXPECT_EQ(workload::make_jobs(workload, {.constant_weights = true}),
            (std::vector<workload::Job>{{constant, 5}}));
}

TEST(Shards, CoverEveryJobOnceWithEvenCostsAndKeepTwinsTogether) {
  workload::Workload workload;
  for (std::int64_t i = 1; i <= 60; ++i) workload.add(problem_of(i * i * i), 1);
  const std::vector<workload::Job> jobs = workload::make_jobs(workload, {.swizzle = true});
  std::map<Problem, std::int64_t> owners;
  std::vector<double> costs(7);
  for (std::int64_t index = 0; index < 7; ++index) {
    for (const workload::Job& job : jobs_of({index, 7}, jobs, DeviceKind::cuda)) {
      EXPECT_TRUE(owners.emplace(job.problem, index).second);
      costs[index] += usual_seconds(job.problem, DeviceKind::cuda);
    }
  }
  ASSERT_EQ(owners.size(), jobs.size());
  for (const auto& [problem, owner] : owners) EXPECT_EQ(owners.at(workload::swizzled_twin(problem)), owner);
  EXPECT_LT(std::ranges::max(costs), 1.1 * std::ranges::min(costs));
}

Shard shard_in(const std::map<std::string, std::string>& variables) {
  return slurm_shard(
      [&](const char* name) { return variables.contains(name) ? variables.at(name).c_str() : nullptr; });
}

TEST(Shards, ComeFromSlurmsVariables) {
  EXPECT_EQ(shard_in({}), Shard{});
  EXPECT_EQ(shard_in({{"SLURM_PROCID", "2"}, {"SLURM_NTASKS", "4"}}), (Shard{2, 4}));
  EXPECT_EQ(shard_in({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}, {"ENVIRONMENT", "BATCH"}}), Shard{});
  EXPECT_EQ(shard_in({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}, {"SLURM_STEP_ID", "4294967290"}}),
            Shard{});
  std::map<std::string, std::string> array{{"SLURM_ARRAY_TASK_ID", "14"},
                                           {"SLURM_ARRAY_TASK_MIN", "10"},
                                           {"SLURM_ARRAY_TASK_MAX", "16"},
                                           {"SLURM_ARRAY_TASK_STEP", "2"},
                                           {"SLURM_ARRAY_TASK_COUNT", "4"}};
  EXPECT_EQ(shard_in(array), (Shard{2, 4}));
  array.insert({{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "3"}});
  EXPECT_EQ(shard_in(array), (Shard{7, 12}));
  array["SLURM_ARRAY_TASK_MAX"] = "19";
  EXPECT_TRUE(refuses([&] { shard_in(array); }, "not evenly spaced"));
  EXPECT_TRUE(refuses([] { shard_in({{"SLURM_PROCID", "x"}}); }, "SLURM_PROCID is 'x'"));
  for (const char* text : {"2/2", "-1/2", "1", "0/0", "0/1000000"})
    EXPECT_TRUE(refuses([&] { Shard::parse(text); }, "must be I/N"));
}

TEST(Ranges, ReachHalfWayAndTheLargerRowTakesWhatLiesBetween) {
  const Table table = table_of({row_at(8, "own.a"), row_at(12, "own.b"), row_at(100, "own.c")});
  for (const auto& [m, answer] : std::map<int, int>{
           {4, 0}, {5, 8}, {8, 8}, {9, 12}, {18, 12}, {19, 0}, {50, 0}, {51, 100}, {150, 100}, {151, 0}}) {
    const TableRow* const row = table.find("card", problem_of(m));
    EXPECT_EQ(row != nullptr ? row->m : 0, answer) << "m = " << m;
  }
}

TEST(Merge, KeepsTheFastestInEitherOrder) {
  std::vector<Table> tables{table_of({row_at(8, "own.slow", 5), row_at(64, "own.measured", 9)}),
                            table_of({row_at(8, "own.fast", 4), row_at(64, "own.guessed", 0)})};
  const Merged merged = merge(tables);
  EXPECT_EQ(merged.table.rows(), table_of({row_at(8, "own.fast", 4), row_at(64, "own.measured", 9)}).rows());
  EXPECT_EQ(merged.conflicts, 2);
  std::swap(tables[0], tables[1]);
  EXPECT_EQ(merge(tables).table.rows(), merged.table.rows());
}

}  // namespace
}  // namespace gemmsmith::tune
