#include "runtime/shipped_tables.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "runtime/prediction.hpp"

namespace gemmsmith {
namespace {

Problem problem_of(const TableRow& row) {
  return parse_problem("m=" + std::to_string(row.m) + " " + row.key);
}

TEST(ShippedTables, EveryRowNamesACandidateOfThisBuild) {
  ASSERT_FALSE(all_shipped_rows().empty()) << "data/tables holds no table";
  for (const TableRow& row : all_shipped_rows().rows()) {
    const std::vector<Candidate> all = predict(problem_of(row), profile_named(row.device).value());
    EXPECT_EQ(std::ranges::count(all, Solution::parse(row.solution), &Candidate::solution), 1)
        << "m=" << row.m << ' ' << row.key << ": " << row.solution << " is gone; record the table again";
  }
}

TEST(ShippedTables, LeaveTheNeighboursOfARowToTheModel) {
  for (const TableRow& row : all_shipped_rows().rows())
    EXPECT_EQ(row.m_min, row.m_max) << "m=" << row.m << ' ' << row.key;
}

TEST(ShippedTables, ServeTheirGpuUnlessATableIsGiven) {
  const Device& device = find_device();
  const std::vector<TableRow> rows = shipped_table(device).rows();
  const auto row = std::ranges::find(rows, device.name, &TableRow::device);
  if (row == rows.end()) GTEST_SKIP() << "no table is shipped for " << device.name;
  const Plan plan(problem_of(*row), device);
  EXPECT_EQ(plan.source(), Source::table);
  EXPECT_EQ(plan.solution().name(), row->solution);
  const Table none;
  EXPECT_EQ(Plan(problem_of(*row), device, {.table = &none}).source(), Source::model);
}

}  // namespace
}  // namespace gemmsmith
