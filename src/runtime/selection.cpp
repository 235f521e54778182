#include "runtime/selection.hpp"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <utility>

#include "backends/cuda/sm90/candidates.hpp"
#include "core/prologue.hpp"
#include "core/refuse.hpp"
#include "model/calibrated.hpp"
#include "runtime/composition.hpp"
#include "runtime/environment.hpp"
#include "runtime/platforms.hpp"
#include "runtime/shipped_tables.hpp"

namespace gemmsmith {
namespace {

std::atomic<std::int64_t> table_hits = 0;
std::atomic<std::int64_t> table_misses = 0;
std::atomic<std::int64_t> table_rows_passed_over = 0;

/// Empty if the vendor's kernels may run.
std::string_view why_no_vendor(const Problem& problem, const PlanOptions& options) {
  if (problem.numerics.batch_invariant) return "batch_invariant leaves the vendor's kernels out";
  if (options.vendor.has_value()) return *options.vendor ? "" : "the vendor's kernels are turned off";
  // Naming a solution is the more specific request.
  return options.solution || environment::vendor() ? ""
                                                   : "GEMMSMITH_VENDOR=0 leaves the vendor's kernels out";
}

std::unique_ptr<const Launcher> bind_solution(Backends backends, const Problem& problem,
                                              const Solution& solution, const Device& device,
                                              const PlanOptions& options) {
  for (const Backend* backend : backends) {
    if (backend->name() != solution.backend) continue;
    const std::string_view objection = backend->is_vendor() ? why_no_vendor(problem, options) : "";
    if (!objection.empty()) throw Unsupported(std::string(objection));
    if (problem.empty()) return nullptr;
    const Problem product = after_prologue(problem);
    backend->features().require(product);
    if (auto whole = backend->bind_with_prologue(problem, solution, device)) return whole;
    auto launcher = backend->bind(product, solution, device);
    if (!problem.prologue.empty())
      launcher = with_prologue(platform_of(device), problem, std::move(launcher));
    if (!environment::prefetch()) return launcher;
    return backend->with_prefetch(problem, device, std::move(launcher));
  }
  throw Unsupported(fmt::format("{} has no back end {}", id_of(device), excerpt(solution.backend)));
}

/// A row for the product alone also serves it behind a prologue.
const TableRow* find_row(const Table& table, const std::string& device_name, const Problem& problem) {
  const TableRow* const row = table.find(device_name, problem);
  return row != nullptr || problem.prologue.empty() ? row : table.find(device_name, after_prologue(problem));
}

/// Returns the row's selection, or notes in `answer` why it does not apply.
std::optional<Selection> try_row(TableAnswer& answer, Backends backends, const Problem& problem,
                                 const Device& device, const PlanOptions& options) {
  if (answer.row == nullptr) return std::nullopt;
  if (is_outgrown(*answer.row, problem, model::as_calibrated(device), model::hopper_figures(device))) {
    answer.why_not = kOutgrown;
    answer.passed_over = true;
    return std::nullopt;
  }
  try {
    const Solution solution = Solution::parse(answer.row->solution);
    Selection selection{solution, Source::table, bind_solution(backends, problem, solution, device, options)};
    if (options.stream_k && std::ranges::count(list_candidates(backends, problem, device, options), solution,
                                               &Candidate::solution) == 0) {
      throw Unsupported(fmt::format("Stream-K is forced {}", *options.stream_k ? "on" : "off"));
    }
    return selection;
  } catch (const Error& error) {
    answer.why_not = why_not_applied(*answer.row, error);
    answer.passed_over = true;
    return std::nullopt;
  }
}

}  // namespace

std::vector<Candidate> list_candidates(Backends backends, const Problem& problem, const Device& device,
                                       const PlanOptions& options) {
  if (problem.empty()) return {{.solution = {std::string(backends.front()->name()), "empty"}}};
  const Problem product = after_prologue(problem);
  std::vector<Candidate> all;
  for (const Backend* backend : backends) {
    if (backend->is_vendor() && !why_no_vendor(problem, options).empty()) continue;
    if (!backend->features().covers(features_of(product))) continue;
    std::ranges::move(backend->candidates(product, model::as_calibrated(device)), std::back_inserter(all));
  }
  add_prologue_time(problem, device, all);
  // Where none of our kernels has the schedule that is asked for, there is nothing to choose between.
  const auto unwanted = [&](const Candidate& candidate) { return candidate.stream_k != options.stream_k; };
  const auto own_and_wanted = [&](const Candidate& candidate) {
    return !unwanted(candidate) && candidate.solution.backend == backends.front()->name();
  };
  if (std::ranges::any_of(all, own_and_wanted)) std::erase_if(all, unwanted);
  return all;
}

Solution model_choice(Backends backends, const Problem& problem, const Device& device,
                      const PlanOptions& options) {
  if (options.stream_k || problem.empty()) {
    const PlanOptions own_only{.stream_k = options.stream_k, .vendor = false};
    return list_candidates(backends, problem, device, own_only).at(0).solution;
  }
  const Backend& own = *backends.front();
  const Problem product = after_prologue(problem);
  own.features().require(product);
  Solution best = own.best(product, model::as_calibrated(device));
  if (own.keeps_up(product, best, device) || !why_no_vendor(problem, options).empty()) return best;
  for (const Backend* vendor : backends.subspan(1)) {
    if (!vendor->features().covers(features_of(product))) continue;
    if (std::optional<Solution> theirs = vendor->default_choice(product)) return std::move(*theirs);
  }
  return best;
}

std::vector<Candidate> candidates(const Problem& problem, const Device& device, const PlanOptions& options) {
  validate(problem);
  return list_candidates(platform_of(device).backends(), problem, device, options);
}

TableAnswer consult(const Table& table, const Problem& problem, const std::string& device_name) {
  if (const TableRow* row = find_row(table, device_name, problem)) return {.row = row};
  const std::vector<std::string> tuned_on = table.devices_with(problem);
  if (tuned_on.empty()) return {.why_not = "the table has no row for this problem"};
  if (std::ranges::count(tuned_on, device_name) != 0) {
    return {.why_not = fmt::format("no row for this problem covers m={}", problem.m), .passed_over = true};
  }
  return {.why_not = fmt::format("the problem was tuned on {}, not on {}", excerpt(tuned_on.front()),
                                 excerpt(device_name)),
          .passed_over = true};
}

TableAnswer consult(const Table& table, const Problem& problem, const Device& device,
                    const PlanOptions& options) {
  validate(problem);
  TableAnswer answer = consult(table, problem, device.name);
  try_row(answer, platform_of(device).backends(), problem, device, options);
  return answer;
}

bool is_outgrown(const TableRow& row, const Problem& problem, const Device& device,
                 const model::hopper::FigureSets& figures) try {
  // A smaller difference may be the model's own error.
  constexpr double kClearLoss = 1.06;
  if (row.m == problem.m || row.m == 0 || problem.empty() || !cuda::is_hopper(device)) return false;
  const Solution solution = Solution::parse(row.solution);
  const auto slowdown_at = [&](std::int64_t m) {
    Problem product = after_prologue(problem);
    product.m = m;
    return cuda::sm90::slowdown(product, solution, device, figures.of(product));
  };
  // What the model holds against the row at its own M, the measurement has refuted.
  const std::optional<double> here = slowdown_at(problem.m);
  return here && *here > kClearLoss && *here > kClearLoss * slowdown_at(row.m).value_or(*here);
} catch (const Error&) {
  // Binding the row gives the better message.
  return false;
}

std::string why_not_applied(const TableRow& row, const Error& cause) {
  return fmt::format("the row's solution {} does not apply: {}", excerpt(row.solution), cause.what());
}

bool keeps_vendors_choice(const TableRow& row) {
  if (row.baseline_us == 0) return false;
  // A row of our own kernel without a gain was tuned with the vendor left out, which is a choice too.
  return row.solution.starts_with("cublaslt.") ? row.us >= row.baseline_us : row.us > row.baseline_us;
}

Selection select_solution(Backends backends, const Problem& problem, const Device& device,
                          const PlanOptions& options) {
  if (options.solution) {
    return {*options.solution, Source::forced,
            bind_solution(backends, problem, *options.solution, device, options)};
  }
  std::string passed_over;
  const Table& table = options.table != nullptr ? *options.table : environment::table();
  if (!table.empty() && !problem.empty()) {
    TableAnswer answer = consult(table, problem, device.name);
    if (std::optional<Selection> selection = try_row(answer, backends, problem, device, options)) {
      ++table_hits;
      return std::move(*selection);
    }
    ++(answer.passed_over ? table_rows_passed_over : table_misses);
    if (answer.passed_over) passed_over = std::move(answer.why_not);
  }
  if (options.table == nullptr && !problem.empty()) {
    TableAnswer answer{.row = find_row(shipped_table(device), device.name, problem)};
    std::optional<Selection> selection = try_row(answer, backends, problem, device, options);
    if (passed_over.empty()) passed_over = std::move(answer.why_not);
    if (selection) {
      selection->passed_over = std::move(passed_over);
      return std::move(*selection);
    }
  }
  Solution best = model_choice(backends, problem, device, options);
  auto launcher = bind_solution(backends, problem, best, device, options);
  return {std::move(best), Source::model, std::move(launcher), std::move(passed_over)};
}

TableCounts table_counts() { return {table_hits, table_misses, table_rows_passed_over}; }

}  // namespace gemmsmith
