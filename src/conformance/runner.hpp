#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "conformance/cases.hpp"

namespace gemmsmith::conformance {

struct Failure {
  std::string test;  ///< The case, in words.
  std::string step;  ///< Mostly a solution's name.
  std::string fault;
};

/// Runs cases on one device, so that between them they use every kernel and every knob.
class Runner {
 public:
  /// With `thorough`, it runs more solutions of each case, and compares more elements of a large result.
  Runner(measure::Testbed& testbed, std::uint64_t seed, bool thorough)
      : testbed_(&testbed), thorough_(thorough), random_(seed) {}

  [[nodiscard]] Plan plan_for(const Case& test, const Solution& solution) const;
  [[nodiscard]] measure::Fixture fixture_for(const Case& test) const;

  /// The model's choice; every candidate with a kernel, or a knob of that kernel, that this runner has not
  /// run yet; and `more` of those whose settings it has run least.
  std::vector<Solution> choose(const Case& test, int more);
  /// Checks the chosen solutions against the oracle, and that a second run gives the same bits.
  void run(const Case& test);
  /// Runs small random problems until it has made `checks` more. Returns how many problems that took.
  std::int64_t sweep(std::int64_t checks);
  /// Notes the fault that `step` returns, or what it throws, and goes on.
  void attempt(const Case& test, const std::string& what, const std::function<std::string()>& step);

  [[nodiscard]] const std::vector<Failure>& failures() const { return failures_; }
  /// Past a few failures, or once a kernel has crashed, further steps are left out.
  [[nodiscard]] bool gave_up() const { return gave_up_; }
  /// How often `run` has checked each kernel.
  [[nodiscard]] const std::map<std::string, std::int64_t>& checks() const { return checks_; }
  [[nodiscard]] std::int64_t all_checks() const;

 private:
  measure::Testbed* testbed_;
  bool thorough_;
  std::mt19937 random_;
  std::map<std::string, int> runs_;
  std::map<std::string, std::int64_t> checks_;
  std::vector<Failure> failures_;
  bool gave_up_ = false;
};

}  // namespace gemmsmith::conformance
