#include "measure/timer.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "measure/crowding.hpp"

namespace gemmsmith::measure {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr double kMostLaunches = 1024;
/// A launch this long gains nothing from warming up, so its first run counts as a round.
constexpr double kLongLaunchUs = 50'000;

/// Gives up after half a second, since threads may have been told to spin for good.
void wait_for_idle_threads() {
  constexpr std::chrono::milliseconds kWindow{10};
  constexpr std::clock_t kIdleTicks = CLOCKS_PER_SEC / 1000;
  for (int window = 0; window < 50; ++window) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kWindow);
    if (std::clock() - before < kIdleTicks) return;
  }
}

/// Neighbouring routings may be of two kinds, and every round must have as many of each.
std::size_t least_launches(const TimedPlan& timed_plan) {
  return timed_plan.plan.problem().grouped() ? 2 : 1;
}

/// One plan's recording and samples.
struct Series {
  TimedPlan* timed_plan = nullptr;
  std::unique_ptr<Recording> recording;
  std::size_t launches = 0;
  std::vector<double> samples_us;
  std::string error;
};

/// A CPU's recording runs its function on each replay, so the rotation of the weights simply goes on. A GPU's
/// has fixed addresses. It stays cold if it goes through all copies a whole number of times; where that would
/// take too long, the cache is flushed before each replay.
class Race {
 public:
  Race(Testbed& testbed, std::span<TimedPlan> timed_plans, const TimerOptions& options)
      : testbed_(testbed), options_(options), latest_us_(options.expected_us) {
    for (TimedPlan& timed_plan : timed_plans) {
      series_.push_back({.timed_plan = &timed_plan});
      attempt(series_.back(), [&] { workspace_ = testbed.workspace(timed_plan.plan.workspace_bytes()); });
    }
  }

  std::vector<Timing> run() {
    for (Series& series : series_) attempt(series, [&] { prepare(series); });
    const bool flush = testbed_.is_gpu() && std::ranges::any_of(series_, [](const Series& series) {
                         return series.launches % series.timed_plan->fixture->copies() != 0;
                       });
    const auto watch = testbed_.is_gpu() ? std::nullopt : std::optional(CrowdingWatch());
    for (int round = 0; round < options_.rounds; ++round) {
      for (Series& series : series_) {
        if (!series.recording || std::ssize(series.samples_us) > round) continue;
        attempt(series, [&] {
          if (flush) testbed_.flush_cache();
          series.samples_us.push_back(replay(series));
        });
      }
    }
    const bool crowded = watch && watch->is_crowded();
    std::vector<Timing> timings;
    for (const Series& series : series_) {
      if (series.error.empty() && !series.samples_us.empty()) {
        timings.push_back(summarize(series.samples_us));
        timings.back().crowded = crowded;
        series.timed_plan->estimate_us = timings.back().us;
      } else {
        timings.push_back({.error = series.error.empty() ? kNotReached : series.error});
      }
    }
    return timings;
  }

 private:
  /// Takes a step unless the series has failed or the deadline forbids it.
  void attempt(Series& series, const std::function<void()>& step) const {
    const double known_us = series.timed_plan->estimate_us;
    const Microseconds expected(known_us > 0 ? known_us : latest_us_);
    if (!series.error.empty() || options_.deadline - Clock::now() < expected) return;
    try {
      step();
    } catch (const std::exception& error) {
      series.error = error.what();
    }
  }

  void launch(const TimedPlan& timed_plan, std::size_t copy, Stream stream) const {
    const Fixture& fixture = *timed_plan.fixture;
    timed_plan.plan.launch(fixture.operands(copy), fixture.scalars(), workspace_, stream);
    if (timed_plan.follower) timed_plan.follower(stream);
  }

  void record(Series& series, std::size_t launches) {
    series.launches = launches;
    series.recording =
        testbed_.platform().record([this, &timed_plan = *series.timed_plan, launches](Stream stream) {
          for (std::size_t i = 0; i < launches; ++i)
            launch(timed_plan, testbed_.is_gpu() ? i : testbed_.next_copy(), stream);
        });
  }

  /// On a CPU, one library's idle threads would spin on the cores that the next one needs.
  void change_library(const Series& series) {
    const std::string& library = series.timed_plan->plan.solution().backend;
    const std::string previous = std::exchange(library_, library);
    if (testbed_.is_gpu() || previous.empty() || previous == library) return;
    wait_for_idle_threads();
    if (series.timed_plan->estimate_us >= kLongLaunchUs) return;
    // In a model its own threads would be awake, each on a core of its own, which takes a while to come
    // about.
    for (const auto end = Clock::now() + std::chrono::milliseconds(30); Clock::now() < end;)
      launch(*series.timed_plan, testbed_.next_copy(), nullptr);
  }

  double replay(Series& series) {
    change_library(series);
    latest_us_ = series.recording->replay() / static_cast<double>(series.launches);
    return series.timed_plan->estimate_us = latest_us_;
  }

  [[nodiscard]] std::size_t launches_for(const TimedPlan& timed_plan) const {
    if (options_.launches > 0 && timed_plan.estimate_us < kLongLaunchUs) return options_.launches;
    const double wanted =
        std::clamp(std::ceil(options_.round_us / std::max(timed_plan.estimate_us, 0.1)), 1.0, kMostLaunches);
    const auto copies = static_cast<double>(timed_plan.fixture->copies());
    // Each routing must have its turn.
    const double affordable =
        timed_plan.plan.problem().grouped() ? std::max(2 * wanted, double{kTimedRoutings}) : 2 * wanted;
    const bool whole_turns = testbed_.is_gpu() && copies <= std::min(affordable, kMostLaunches);
    const double unit = whole_turns ? copies : static_cast<double>(least_launches(timed_plan));
    return static_cast<std::size_t>(std::ceil(wanted / unit) * unit);
  }

  /// Records a round and warms it up.
  void prepare(Series& series) {
    TimedPlan& timed_plan = *series.timed_plan;
    if (testbed_.is_gpu()) {
      // Loads the kernel, and meets its errors outside a capture.
      launch(timed_plan, 0, nullptr);
      testbed_.platform().synchronize();
    }
    const std::size_t least = least_launches(timed_plan);
    if (timed_plan.estimate_us >= kLongLaunchUs) return record(series, least);
    // A first estimate includes the cost of starting a round, so a recording may turn out too short.
    for (std::size_t launches = timed_plan.estimate_us > 0 ? launches_for(timed_plan) : least;
         2 * launches > 3 * series.launches; launches = launches_for(timed_plan)) {
      record(series, launches);
      if (replay(series) >= kLongLaunchUs && !testbed_.is_gpu()) series.samples_us.push_back(latest_us_);
      if (launches == least && testbed_.is_gpu()) replay(series);
    }
    for (std::int64_t i = 0; i < options_.cold_launches && timed_plan.estimate_us < kLongLaunchUs; ++i)
      launch(timed_plan, testbed_.next_copy(), nullptr);
    if (options_.cold_launches > 0) testbed_.platform().synchronize();
  }

  Testbed& testbed_;
  TimerOptions options_;
  std::vector<Series> series_;
  std::byte* workspace_ = nullptr;
  double latest_us_;
  std::string library_;  ///< The back end that ran last.
};

}  // namespace

std::function<void(Stream)> spacer_of(Testbed& testbed, Spacer spacer) {
  return [&platform = testbed.platform(), spacer](Stream stream) { platform.launch_spacer(spacer, stream); };
}

std::vector<Timing> time_in_turn(Testbed& testbed, std::span<TimedPlan> timed_plans,
                                 const TimerOptions& options) {
  return Race(testbed, timed_plans, options).run();
}

double host_launch_us(Testbed& testbed, const TimedPlan& timed_plan) {
  constexpr int kBursts = 5;
  constexpr int kLaunches = 20;
  const Fixture& fixture = *timed_plan.fixture;
  void* workspace = testbed.workspace(timed_plan.plan.workspace_bytes());
  std::vector<Operands> operands;
  std::vector<double> samples_us;
  for (int burst = 0; burst < kBursts; ++burst) {
    operands.clear();
    for (int i = 0; i < kLaunches; ++i) operands.push_back(fixture.operands(testbed.next_copy()));
    const auto start = Clock::now();
    for (const Operands& each : operands) timed_plan.plan.launch(each, fixture.scalars(), workspace);
    samples_us.push_back(Microseconds(Clock::now() - start).count() / kLaunches);
    testbed.platform().synchronize();
  }
  return summarize(samples_us).us;
}

double quantile(std::vector<double> numbers, double share) {
  std::sort(numbers.begin(), numbers.end());
  const double place = share * static_cast<double>(numbers.size() - 1);
  const double below = std::floor(place);
  return std::lerp(numbers[static_cast<std::size_t>(below)],
                   numbers[static_cast<std::size_t>(std::ceil(place))], place - below);
}

Timing summarize(const std::vector<double>& samples_us) {
  const double median = quantile(samples_us, 0.5);
  return {.us = median,
          .spread = median > 0 ? (quantile(samples_us, 0.75) - quantile(samples_us, 0.25)) / median : 0,
          .rounds_us = samples_us};
}

}  // namespace gemmsmith::measure
