#include "tune/agenda.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace gemmsmith::tune {
namespace {

/// Rough costs of tuning on a kind of device.
struct CostDefaults {
  measure::Roofline typical;
  double search_seconds;    ///< A problem of mean weight gets this long, beside the time for its launches.
  double search_launches;   ///< It gets time for this many launches.
  double setup_seconds;     ///< The shortest search takes this long to set up.
  double bytes_per_second;  ///< Data is made and checked at this rate.
  double least_launches;    ///< The shortest search makes this many launches.
};

constexpr CostDefaults kGpu{{600, 2500}, 0.36, 100, 0.1, 4e9, 60};
constexpr CostDefaults kCpu{{0.5, 50}, 1.2, 12, 0.2, 5e8, 2};
/// Kernels take about this many times the roofline's time.
constexpr double kOverLimit = 1.3;

const CostDefaults& defaults_of(DeviceKind kind) { return kind == DeviceKind::cpu ? kCpu : kGpu; }

double launch_seconds(const measure::Roofline& roofline, const Problem& problem) {
  return (3 + kOverLimit * roofline.limit_us(problem)) / 1e6;
}

}  // namespace

double usual_seconds(const Problem& problem, DeviceKind kind) {
  const CostDefaults& defaults = defaults_of(kind);
  return defaults.search_seconds + defaults.search_launches * launch_seconds(defaults.typical, problem);
}

Agenda::Agenda(const std::vector<workload::Job>& jobs, const Device& device, std::optional<double> budget)
    : device_(device), has_budget_(budget) {
  const CostDefaults& defaults = defaults_of(device.kind);
  double mean_root = 0;
  for (const workload::Job& job : jobs) {
    const measure::Roofline rates =
        device.memory_gbps > 0 ? measure::Roofline::of(device, job.problem) : defaults.typical;
    const double launch = launch_seconds(rates, job.problem);
    const double setup =
        defaults.setup_seconds + measure::operand_bytes_of(job.problem) / defaults.bytes_per_second;
    entries_.push_back({job, {setup, launch}, std::max(static_cast<double>(job.count), 0.25) * launch});
    mean_root += std::sqrt(entries_.back().weight) / static_cast<double>(jobs.size());
  }
  for (Entry& entry : entries_) {
    entry.cost.share = (1 + std::sqrt(entry.weight) / mean_root) / 2;
    remaining_.setup_seconds += entry.cost.setup_seconds;
    remaining_.launch_seconds += entry.cost.launch_seconds;
    remaining_.share += entry.cost.share;
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) {
    const Problem& p = entry.job.problem;
    return std::tie(p.n, p.k, p.b, p.m, p);
  });
  if (budget) order_for_budget(*budget);
}

void Agenda::order_for_budget(double budget) {
  const double least = least_seconds(remaining_);
  if (least < budget / 4) return;
  // The estimates may be far too low, so some cheap jobs go ahead of the long ones: more, if all should fit.
  std::ranges::stable_sort(entries_, {}, [&](const Entry& entry) { return least_seconds(entry.cost); });
  auto rest = entries_.begin();
  for (double head = budget / (least < budget ? 8 : 32); rest != entries_.end() && head > 0; ++rest)
    head -= least_seconds(rest->cost);
  std::ranges::stable_sort(rest, entries_.end(), {},
                           [&](const Entry& entry) { return -entry.weight / least_seconds(entry.cost); });
}

void Agenda::put_heaviest_first() { std::ranges::stable_sort(entries_, std::greater{}, &Entry::weight); }

double Agenda::least_seconds(const Cost& cost) const {
  const double slowdown = measured_launch_seconds_ / predicted_launch_seconds_;
  return cost.setup_seconds + defaults_of(device_.kind).least_launches * cost.launch_seconds * slowdown;
}

double Agenda::full_seconds(const Cost& cost) const {
  const CostDefaults& defaults = defaults_of(device_.kind);
  return defaults.search_seconds * cost.share + defaults.search_launches * cost.launch_seconds;
}

std::optional<Assignment> Agenda::next(std::optional<double> seconds_left) {
  while (next_ < entries_.size()) {
    const auto& [job, cost, weight] = entries_[next_++];
    const double spare = std::max(0.0, seconds_left.value_or(0) - least_seconds(remaining_));
    const double within_budget = least_seconds(cost) + spare * cost.share / remaining_.share;
    remaining_.setup_seconds -= cost.setup_seconds;
    remaining_.launch_seconds -= cost.launch_seconds;
    remaining_.share -= cost.share;
    if (!seconds_left) return Assignment{job, full_seconds(cost), cost.share};
    // A job that may not end in time is worth a try only if few others are waiting.
    const double leeway = least_seconds(remaining_) > *seconds_left ? 0.5 : 1.5;
    if (least_seconds(cost) - defaults_of(device_.kind).setup_seconds < leeway * *seconds_left)
      return Assignment{job, within_budget, cost.share};
  }
  return std::nullopt;
}

void Agenda::learn_from(const Assignment& assignment, const measure::Result& result) {
  if (!result.ok()) return;
  allowed_seconds_ += assignment.seconds;
  used_seconds_ += result.seconds;
  predicted_launch_seconds_ += launch_seconds(measure::Roofline::of(device_, result.problem), result.problem);
  measured_launch_seconds_ += result.baseline.us / 1e6;
}

double Agenda::seconds_to_go() const {
  return std::max(0.0, full_seconds(remaining_)) * (has_budget_ ? 1 : used_seconds_ / allowed_seconds_);
}

}  // namespace gemmsmith::tune
