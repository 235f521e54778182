#include "gemmsmith/plan.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "runtime/call_record.hpp"
#include "runtime/environment.hpp"
#include "runtime/operand_check.hpp"
#include "runtime/platforms.hpp"
#include "runtime/scratch.hpp"
#include "runtime/selection.hpp"
#include "runtime/tally.hpp"

namespace gemmsmith {

struct Plan::State {
  Problem problem;
  Device device;
  Selection selection;
  std::size_t workspace_bytes;
  OperandCheck check;
  std::string log_line;  ///< Empty unless calls are logged.
  Tally* tally;          ///< Null unless `gemmsmith run` or `capture` has started the program.
  Count outcome;

  /// Checks, logs and counts a launch. Returns whether there is anything to compute.
  [[nodiscard]] bool admit(const Operands& operands, const Scalars& scalars) const {
    if (!selection.launcher) return false;
    check(operands, scalars);
    if (!log_line.empty()) environment::log(log_line);
    if (tally != nullptr) tally->add(outcome);
    return true;
  }
};

Plan::Plan(const Problem& problem, const Device& device, const PlanOptions& options) {
  validate(problem);
  Selection selection = select_solution(platform_of(device).backends(), problem, device, options);
  std::string line;
  if (environment::logging() || environment::verbose()) {
    line =
        to_line({problem, device.name, selection.solution.name(), selection.source, selection.passed_over}) +
        '\n';
    if (environment::verbose()) fmt::print(stderr, "gemmsmith: {}", line);
    if (!environment::logging()) line.clear();
  }
  const std::size_t workspace = selection.launcher ? selection.launcher->workspace_bytes() : 0;
  Tally* const tally = Tally::of_command();
  // A shipped row is no hit of the program's table.
  const bool hits =
      tally != nullptr && selection.source == Source::table && selection.passed_over.empty() &&
      consult(options.table != nullptr ? *options.table : environment::table(), problem, device.name).row !=
          nullptr;
  state_ = std::make_shared<const State>(State{problem, device, std::move(selection), workspace,
                                               OperandCheck(problem), std::move(line), tally,
                                               hits ? Count::own_hit : Count::own_miss});
}

void Plan::launch(const Operands& operands, const Scalars& scalars, void* workspace, Stream stream) const {
  if (state_->workspace_bytes != 0) check_pointer("workspace", workspace, kWorkspaceAlignment);
  if (state_->admit(operands, scalars))
    state_->selection.launcher->launch(operands, scalars, workspace, stream);
}

void Plan::launch_on_scratch(const Operands& operands, const Scalars& scalars, void* scratch,
                             Stream stream) const {
  if (!state_->admit(operands, scalars)) return;
  gemmsmith::launch_on_scratch(platform_of(state_->device), *state_->selection.launcher, operands, scalars,
                               scratch, stream);
}

std::size_t Plan::workspace_bytes() const { return state_->workspace_bytes; }
const Problem& Plan::problem() const { return state_->problem; }
const Device& Plan::device() const { return state_->device; }
const Solution& Plan::solution() const { return state_->selection.solution; }
Source Plan::source() const { return state_->selection.source; }
const std::string& Plan::passed_over() const { return state_->selection.passed_over; }

}  // namespace gemmsmith
