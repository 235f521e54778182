// Where a program's calls of one problem go: to the table's solution, or on to the vendor.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/platform.hpp"
#include "intercept/driver.hpp"
#include "intercept/request.hpp"
#include "runtime/call_record.hpp"
#include "runtime/operand_check.hpp"
#include "runtime/tally.hpp"

namespace gemmsmith::intercept {

/// Empty if the row's solution was measured to beat what the program would have run.
std::string why_unproven(const TableRow& row, const Problem& problem);

/// Immutable.
class Route {
 public:
  /// Only a measurement can say that we are faster, so a problem without a row stays with the vendor.
  Route(const Problem& problem, const Gpu& gpu, const Table& table);
  /// For calls that only the vendor can run.
  Route() = default;

  /// The same calls, left to the vendor after all.
  [[nodiscard]] std::shared_ptr<const Route> passed_over(const std::string& reason) const;

  [[nodiscard]] Count outcome() const { return outcome_; }
  [[nodiscard]] const std::string& why_passed_over() const { return record_.passed_over; }
  /// For the call log, with its end. Empty for calls that are no Problem.
  [[nodiscard]] const std::string& line() const { return line_; }
  [[nodiscard]] std::string line(InGraph graph, std::int64_t count) const;

  /// For a route whose outcome is `tuned`. If it throws Error, D has not been written.
  void launch(const Request& request, VendorWorkspace workspace) const;

 private:
  void follow(const TableRow& row, const Gpu& gpu);

  Count outcome_ = Count::unsupported;
  CallRecord record_;
  std::string line_;
  Platform* platform_ = nullptr;
  std::unique_ptr<const Launcher> launcher_;
  std::optional<OperandCheck> check_;
};

}  // namespace gemmsmith::intercept
