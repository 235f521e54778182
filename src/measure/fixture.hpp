#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "measure/arena.hpp"
#include "measure/device_routes.hpp"
#include "measure/testbed.hpp"
#include "reference/checker.hpp"

namespace gemmsmith::measure {

inline constexpr std::size_t kTimedRoutings = 8;

struct FixtureOptions {
  /// Unset, alpha is 1, and beta is 1 if the problem reads C. With beta = 0, C holds poison.
  std::optional<Scalars> scalars = std::nullopt;
  Values values = Values::normal;  ///< A and B are drawn from these.
  std::uint64_t seed = 0;
  /// Makes copies of the weights to rotate through. Otherwise no pointer is aligned better than it must be.
  bool for_timing = false;
  /// Every matrix gets this many copies. If it is 0, only the weights get them: enough to leave the cache.
  std::size_t copies = 0;
  bool in_place = false;  ///< C is D. The problem must lay them out alike.
  /// Multiply-adds that the oracle may spend; larger problems are sampled. 0 leaves it to the device.
  std::int64_t oracle_work = 0;
  Routing routing = Routing::even;  ///< For timing, `kTimedRoutings` of them take turns.
};

/// The standard deviation, roughly, of the scaled sums of a fixture with normal values.
double sum_deviation_of(const Problem& problem);

/// One problem's operands on a device: random inputs with poisoned padding, and a guarded output.
class Fixture {
 public:
  /// Throws Error if the operands do not fit in memory.
  Fixture(Testbed& testbed, const Problem& problem, const FixtureOptions& options = {});

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const Scalars& scalars() const { return scalars_; }
  /// An operand that has copies is taken from copy number `copy % copies()`.
  [[nodiscard]] Operands operands(std::size_t copy = 0) const;
  [[nodiscard]] std::size_t copies() const;
  /// The bytes of the weights and their scales that one launch reads.
  [[nodiscard]] std::size_t weight_bytes() const;
  /// The mean over the routings.
  [[nodiscard]] Load load() const {
    return routes_ ? routes_->load() : expected_load(problem_, options_.routing);
  }

  /// Gives a grouped problem other routings, at the same addresses.
  void reroute(Routing routing, std::uint64_t seed);

  /// Fills D with poison, or with C if that is in place.
  void reset_output();
  /// Launches once on a reset output and a poisoned workspace, and waits. Throws Error if the launch fails
  /// or misuses the workspace. The plan's problem may differ from ours in the promises that it makes.
  void run(const Plan& plan);
  /// Runs the oracle on first use.
  const reference::Checker& checker();
  /// Compares D as it stands with the oracle.
  Verdict judge();
  /// Calls `run`, and then `judge`. Errors become verdicts.
  Verdict check(const Plan& plan);
  /// The bytes of D as it stands, padding included.
  std::string output();

 private:
  [[nodiscard]] Distribution distribution_of(Operand operand) const;
  void add_input(Operand operand, std::size_t offset, std::size_t copies);
  void add_weights(Operand operand);
  [[nodiscard]] std::size_t copies_of(Operand operand, std::size_t bytes) const;
  [[nodiscard]] std::size_t offset_for(int alignment) const;
  [[nodiscard]] const GuardedBuffer& weights() const {
    return packed_.empty() ? inputs_.at(Operand::b)->buffer : packed_.at(Operand::b);
  }
  [[nodiscard]] reference::Inputs host_inputs() const;

  Testbed* testbed_;
  Problem problem_;
  FixtureOptions options_;
  Scalars scalars_;
  GuardedBuffer d_;
  std::map<Operand, std::shared_ptr<const Input>> inputs_;
  std::map<Operand, GuardedBuffer> packed_;
  std::optional<DeviceRoutes> routes_;
  std::optional<reference::Checker> checker_;
};

}  // namespace gemmsmith::measure
