#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "conformance/cases.hpp"

namespace gemmsmith::conformance {

/// Runs on the CPU and, as ".../Gpu", on the first GPU. `--gtest_random_seed=N` draws other cases.
class Conformance : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override;

  [[nodiscard]] static bool on_gpu() { return GetParam() != DeviceKind::cpu; }
  [[nodiscard]] static std::uint64_t seed();
  [[nodiscard]] tune::Testbed& testbed() const { return *testbed_; }
  [[nodiscard]] Plan plan_for(const Case& test, const Solution& solution) const;
  [[nodiscard]] tune::Fixture fixture_for(const Case& test) const;

  /// The model's choice; every candidate with a kernel, or a knob of that kernel, that this test has not run
  /// yet; and `more` of those whose settings it has run least.
  std::vector<Solution> choose(const Case& test, int more);
  /// Checks the chosen solutions against the oracle, and that a second run gives the same bits.
  void run(const Case& test, int more);
  void run(const Case& test) { run(test, on_gpu() ? 5 : 1); }

  /// Reports the fault that `step` returns, or what it throws, and goes on. Past a few, steps are left out.
  void attempt(const Case& test, const std::string& what, const std::function<std::string()>& step);

 private:
  tune::Testbed* testbed_ = nullptr;
  std::map<std::string, int> runs_;
  std::mt19937 random_;
  int failures_ = 0;
};

}  // namespace gemmsmith::conformance
