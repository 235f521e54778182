#include "tune/agenda.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace gemmsmith::tune {
namespace {

/// Rough costs of tuning on a kind of device.
struct Habits {
  Roofline typical;
  double search_seconds;    ///< What a problem of mean weight gets, beside time for its launches.
  double search_launches;   ///< Those launches.
  double setup_seconds;     ///< Of the shortest search.
  double bytes_per_second;  ///< Making and checking data.
  double least_launches;    ///< Of the shortest search.
};

constexpr Habits kGpu{{600, 2500}, 0.3, 100, 0.1, 4e9, 60};
constexpr Habits kCpu{{0.5, 50}, 1.2, 12, 0.2, 5e8, 2};
/// Kernels take about this many times the roofline's time.
constexpr double kOverLimit = 1.3;

const Habits& habits_of(DeviceKind kind) { return kind == DeviceKind::cpu ? kCpu : kGpu; }

double launch_seconds(const Roofline& roofline, const Problem& problem) {
  return (3 + kOverLimit * roofline.limit_us(problem)) / 1e6;
}

}  // namespace

double usual_seconds(const Problem& problem, DeviceKind kind) {
  const Habits& habits = habits_of(kind);
  return habits.search_seconds + habits.search_launches * launch_seconds(habits.typical, problem);
}

Agenda::Agenda(const std::vector<Job>& jobs, const Device& device, std::optional<double> budget)
    : device_(device) {
  const Habits& habits = habits_of(device.kind);
  for (const Job& job : jobs) {
    const double launch = launch_seconds(Roofline::of(device, job.problem), job.problem);
    const double setup = habits.setup_seconds + traffic_bytes_of(job.problem) / habits.bytes_per_second;
    entries_.push_back({job, setup, launch, std::max(static_cast<double>(job.count), 0.25) * launch});
    setup_seconds_ += setup;
    launch_seconds_ += launch;
    shares_ += std::sqrt(entries_.back().weight);
    usual_seconds_in_all_ += usual_seconds(job.problem, device.kind);
  }
  if (!jobs.empty()) mean_share_ = shares_ / static_cast<double>(jobs.size());
  std::ranges::sort(entries_, {}, [](const Entry& entry) {
    const Problem& p = entry.job.problem;
    return std::tie(p.n, p.k, p.b, p.m, p);
  });
  if (budget) order_for_budget(*budget);
}

void Agenda::order_for_budget(double budget) {
  const double least = least_seconds(setup_seconds_, launch_seconds_);
  if (least < budget / 4) return;
  auto rest = entries_.begin();
  if (least < budget) {
    // All should fit. In case they do not, the many cheap ones need not wait for the few long ones.
    std::ranges::stable_sort(entries_, {}, [&](const Entry& entry) { return least_seconds(entry); });
    for (double head = 0; rest != entries_.end() && head < budget / 8; ++rest) head += least_seconds(*rest);
  }
  std::ranges::stable_sort(rest, entries_.end(), {},
                           [&](const Entry& entry) { return -entry.weight / least_seconds(entry); });
}

double Agenda::least_seconds(double setup_seconds, double launch_seconds) const {
  // The constant keeps a few short launches from setting the pace.
  const double slowdown = (measured_launches_ + 0.05) / (predicted_launches_ + 0.05);
  return setup_seconds + habits_of(device_.kind).least_launches * launch_seconds * slowdown;
}

double Agenda::least_seconds(const Entry& entry) const {
  return least_seconds(entry.setup_seconds, entry.launch_seconds);
}

std::optional<Turn> Agenda::next(std::optional<double> seconds_left) {
  const Habits& habits = habits_of(device_.kind);
  while (next_ < entries_.size()) {
    const Entry& entry = entries_[next_++];
    const double share = std::sqrt(entry.weight);
    const double spare =
        std::max(0.0, seconds_left.value_or(0) - least_seconds(setup_seconds_, launch_seconds_));
    const double within_budget = least_seconds(entry) + spare * share / std::max(shares_, share);
    setup_seconds_ -= entry.setup_seconds;
    launch_seconds_ -= entry.launch_seconds;
    shares_ -= share;
    if (!seconds_left) {
      return Turn{entry.job, habits.search_seconds * std::min(0.6 + 0.4 * share / mean_share_, 4.0) +
                                 habits.search_launches * entry.launch_seconds};
    }
    // The estimates are rough, so only a hopeless job is left untried.
    if (least_seconds(entry) - habits.setup_seconds < 1.5 * *seconds_left)
      return Turn{entry.job, within_budget};
  }
  return std::nullopt;
}

void Agenda::learn_from(const Result& result) {
  usual_seconds_done_ += usual_seconds(result.problem, device_.kind);
  seconds_done_ += result.seconds;
  if (!result.ok()) return;
  predicted_launches_ += launch_seconds(Roofline::of(device_, result.problem), result.problem);
  measured_launches_ += result.baseline.us / 1e6;
}

double Agenda::seconds_to_go() const {
  const double pace = usual_seconds_done_ > 0 ? seconds_done_ / usual_seconds_done_ : 1;
  return std::max(0.0, usual_seconds_in_all_ - usual_seconds_done_) * pace;
}

}  // namespace gemmsmith::tune
