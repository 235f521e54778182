#include "intercept/route.hpp"

#include "gemmsmith/error.hpp"
#include "runtime/environment.hpp"
#include "runtime/platforms.hpp"
#include "runtime/scratch.hpp"
#include "runtime/selection.hpp"

namespace gemmsmith::intercept {
namespace {

const Device& device_for(const Gpu& gpu) {
  for (const Device& device : devices()) {
    if (device.index == gpu.index && device.name == gpu.name) return device;
  }
  // It says why there is none.
  return find_device("cuda:" + std::to_string(gpu.index));
}

}  // namespace

std::string why_unproven(const TableRow& row, const Problem& problem) {
  if (problem.epilogue.activation == Activation::gelu)
    return "the vendor's default for GELU may round twice, so no row was timed against it";
  // Equal times come from a baseline of our own that was kept.
  return row.us > 0 && row.us < row.baseline_us ? "" : "the row was not timed against the vendor's default";
}

Route::Route(const Problem& problem, const Gpu& gpu, const Table& table)
    : record_{.problem = problem,
              .device = gpu.name,
              .solution = std::string(kVendorsChoice),
              .source = std::nullopt} {
  try {
    validate(problem);
  } catch (const InputError&) {
    return;
  }
  const TableAnswer answer = consult(table, problem, gpu.name);
  outcome_ = answer.passed_over ? Count::passed_over : Count::untuned;
  if (answer.passed_over) record_.passed_over = answer.why_not;
  if (answer.row != nullptr) follow(*answer.row, gpu);
  line_ = line(InGraph::no, 1);
}

void Route::follow(const TableRow& row, const Gpu& gpu) {
  if (keeps_vendors_choice(row)) {
    outcome_ = Count::kept;
    record_.source = Source::table;
    return;
  }
  record_.passed_over = why_unproven(row, record_.problem);
  if (!record_.passed_over.empty()) {
    outcome_ = Count::passed_over;
    return;
  }
  try {
    const Device& device = device_for(gpu);
    platform_ = &platform_of(device);
    const PlanOptions options{.solution = Solution::parse(row.solution), .vendor = environment::vendor()};
    launcher_ = select_solution(platform_->backends(), record_.problem, device, options).launcher;
    check_.emplace(record_.problem);
    outcome_ = Count::tuned;
    record_.solution = row.solution;
    record_.source = Source::table;
  } catch (const Error& error) {
    outcome_ = Count::passed_over;
    record_.passed_over = why_not_applied(row, error);
  }
}

std::shared_ptr<const Route> Route::passed_over(const std::string& reason) const {
  auto route = std::make_shared<Route>();
  route->outcome_ = Count::passed_over;
  route->record_ = {record_.problem, record_.device, std::string(kVendorsChoice), std::nullopt, reason};
  route->line_ = route->line(InGraph::no, 1);
  return route;
}

std::string Route::line(InGraph graph, std::int64_t count) const {
  if (outcome_ == Count::unsupported) return "";
  CallRecord record = record_;
  record.count = count;
  record.graph = graph;
  return to_line(record) + '\n';
}

void Route::launch(const Request& request, VendorWorkspace workspace) const {
  (*check_)(request.operands, request.scalars);
  // The program has made sure that nothing else uses its workspace during the call.
  const bool suffices = workspace.bytes >= launcher_->workspace_bytes() &&
                        reinterpret_cast<std::uintptr_t>(workspace.data) % kWorkspaceAlignment == 0;
  launch_on_scratch(*platform_, *launcher_, request.operands, request.scalars,
                    suffices ? workspace.data : nullptr, request.stream);
}

}  // namespace gemmsmith::intercept
