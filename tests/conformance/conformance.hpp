#pragma once

#include <gtest/gtest.h>

#include <optional>

#include "conformance/runner.hpp"

namespace gemmsmith::conformance {

/// Runs on the CPU and, as ".../Gpu", on the first GPU. `--gtest_random_seed=N` draws other cases.
class Conformance : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// An emulated GPU gets the CPU's sizes.
  [[nodiscard]] bool on_gpu() const;
  [[nodiscard]] measure::Testbed& testbed() const { return *testbed_; }
  void run_suite(std::string_view name);
  void run(const Case& test) { runner_->run(test); }
  std::int64_t sweep(std::int64_t checks) { return runner_->sweep(checks); }

  [[nodiscard]] Plan plan_for(const Case& test, const Solution& solution) const {
    return runner_->plan_for(test, solution);
  }
  [[nodiscard]] measure::Fixture fixture_for(const Case& test) const { return runner_->fixture_for(test); }
  std::vector<Solution> choose(const Case& test, int more) { return runner_->choose(test, more); }
  void attempt(const Case& test, const std::string& what, const std::function<std::string()>& step) {
    runner_->attempt(test, what, step);
  }

 private:
  measure::Testbed* testbed_ = nullptr;
  std::optional<Runner> runner_;
};

}  // namespace gemmsmith::conformance
