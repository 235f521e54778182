// Which rows `run` may serve.
#include "tune/tables.hpp"

#include <gtest/gtest.h>

#include "intercept/route.hpp"
#include "runtime/selection.hpp"

namespace gemmsmith::tune {
namespace {

bool is_served(const std::string& more, const std::string& baseline, bool default_failed = false) {
  const Problem problem = parse_problem("m=8 n=64 k=32 a=bf16 b=bf16 d=bf16 " + more);
  const measure::Result result{.problem = problem,
                               .baseline = {baseline, 10},
                               .tuned = {"cuda.fast", 8},
                               .default_failed = default_failed};
  return intercept::why_unproven(row_of(result), problem).empty();
}

TEST(Rows, AreServedOnlyIfTheyBeatTheVendorsDefault) {
  EXPECT_TRUE(is_served("", "cublaslt.algo23.tile1"));
  EXPECT_TRUE(is_served("has_bias=1", "cublaslt.algo66.tile1"));
  EXPECT_FALSE(is_served("", "cuda.usual"));
  EXPECT_FALSE(is_served("", "cublaslt.algo66.tile1", true));
  EXPECT_FALSE(is_served("has_bias=1", "cublaslt.algo23.tile1"));
  EXPECT_FALSE(is_served("activation=gelu", "cublaslt.algo66.tile1"));
}

TEST(Rows, OfTheFirstReleaseStillHit) {
  const Table table = Table::load(GEMMSMITH_SOURCE_DIR "/tests/released/table-h100.json");
  EXPECT_EQ(table.size(), 32);
  for (const TableRow& row : table.rows()) {
    const Problem problem = parse_problem("m=" + std::to_string(row.m) + ' ' + row.key);
    EXPECT_TRUE(keeps_vendors_choice(row) || intercept::why_unproven(row, problem).empty()) << row.key;
  }
}

}  // namespace
}  // namespace gemmsmith::tune
