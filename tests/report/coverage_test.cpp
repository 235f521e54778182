#include <gtest/gtest.h>

#include "report/coverage.hpp"
#include "runtime/selection.hpp"
#include "tune/tables.hpp"

namespace gemmsmith::report {
namespace {

Problem problem_of(std::int64_t m) { return make_problem(m, 4096, 4096, Precision::bf16); }

TEST(Coverage, GivesEachCallItsReason) {
  Table table;
  table.add(tune::row_of({.problem = problem_of(8), .tuned = {"own.tuned", 1}, .device = "card"}));
  const auto reason = [&](const Problem& problem, const workload::Served& served) {
    workload::Workload log;
    log.add(log.index_of(problem), 3, &served);
    const Coverage coverage = coverage_of(table, log);
    return std::to_string(coverage.applied) + std::to_string(coverage.missed) +
           std::to_string(coverage.untuned) + " " + io::to_text(coverage.problems.at(0).back().second);
  };
  Problem constant = problem_of(8);
  constant.constant_weights = true;
  EXPECT_EQ(reason(problem_of(7), {"card", "own.tuned", Source::table}), "300 ");
  EXPECT_EQ(reason(problem_of(8), {"card", "own.tuned", Source::model}),
            "030 the table was not loaded: set GEMMSMITH_TABLE, or use gemmsmith run");
  EXPECT_EQ(reason(problem_of(8), {"card", "own.other", Source::model, "no such kernel"}),
            "030 no such kernel");
  EXPECT_EQ(reason(problem_of(8), {"card", "own.other", Source::forced}),
            "030 the program forced its solution");
  EXPECT_EQ(reason(problem_of(11), {"card", "own.other", Source::model, std::string(kOutgrown)}),
            "003 " + std::string(kOutgrown));
  EXPECT_EQ(reason(problem_of(99), {"card", "own.other"}), "003 no row for this problem covers m=99");
  EXPECT_EQ(reason(problem_of(8), {"chip", "own.other"}),
            "003 the problem was tuned on 'card', not on 'chip'");
  EXPECT_TRUE(reason(constant, {"card", "own.other"}).ends_with("it has one without constant_weights"));
}

}  // namespace
}  // namespace gemmsmith::report
