#include "tune/timer.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "tune/crowding.hpp"

namespace gemmsmith::tune {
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

/// One contender's recording and samples.
struct Lane {
  Contender* contender = nullptr;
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
  Race(Testbed& testbed, std::span<Contender> contenders, const TimerOptions& options)
      : testbed_(testbed), options_(options), latest_us_(options.expected_us) {
    for (Contender& contender : contenders) {
      lanes_.push_back({.contender = &contender});
      attempt(lanes_.back(), [&] { workspace_ = testbed.workspace(contender.plan.workspace_bytes()); });
    }
  }

  std::vector<Timing> run() {
    for (Lane& lane : lanes_) attempt(lane, [&] { prepare(lane); });
    const bool flush = testbed_.is_gpu() && std::ranges::any_of(lanes_, [](const Lane& lane) {
                         return lane.launches % lane.contender->fixture->copies() != 0;
                       });
    const auto watch = testbed_.is_gpu() ? std::nullopt : std::optional(CrowdingWatch());
    for (int round = 0; round < options_.rounds; ++round) {
      for (Lane& lane : lanes_) {
        if (!lane.recording || std::ssize(lane.samples_us) > round) continue;
        attempt(lane, [&] {
          if (flush) testbed_.flush_cache();
          lane.samples_us.push_back(replay(lane));
        });
      }
    }
    const bool crowded = watch && watch->is_crowded();
    std::vector<Timing> timings;
    for (const Lane& lane : lanes_) {
      if (lane.error.empty() && !lane.samples_us.empty()) {
        timings.push_back(summarize(lane.samples_us));
        timings.back().crowded = crowded;
        lane.contender->estimate_us = timings.back().us;
      } else {
        timings.push_back({.error = lane.error.empty() ? kNotReached : lane.error});
      }
    }
    return timings;
  }

 private:
  /// Takes a step unless the lane has failed or the deadline forbids it.
  void attempt(Lane& lane, const std::function<void()>& step) const {
    const double known_us = lane.contender->estimate_us;
    const Microseconds expected(known_us > 0 ? known_us : latest_us_);
    if (!lane.error.empty() || options_.deadline - Clock::now() < expected) return;
    try {
      step();
    } catch (const std::exception& error) {
      lane.error = error.what();
    }
  }

  void launch(const Contender& contender, std::size_t copy, Stream stream) const {
    const Fixture& fixture = *contender.fixture;
    contender.plan.launch(fixture.operands(copy), fixture.scalars(), workspace_, stream);
    if (contender.follower) contender.follower(stream);
  }

  void record(Lane& lane, std::size_t launches) {
    lane.launches = launches;
    lane.recording =
        testbed_.platform().record([this, &contender = *lane.contender, launches](Stream stream) {
          for (std::size_t i = 0; i < launches; ++i)
            launch(contender, testbed_.is_gpu() ? i : testbed_.next_copy(), stream);
        });
  }

  /// On a CPU, one library's idle threads would spin on the cores that the next one needs.
  void change_library(const Lane& lane) {
    const std::string& library = lane.contender->plan.solution().backend;
    const std::string previous = std::exchange(library_, library);
    if (testbed_.is_gpu() || previous.empty() || previous == library) return;
    wait_for_idle_threads();
    if (lane.contender->estimate_us >= kLongLaunchUs) return;
    // In a model its own threads would be awake, each on a core of its own, which takes a while to come
    // about.
    for (const auto end = Clock::now() + std::chrono::milliseconds(30); Clock::now() < end;)
      launch(*lane.contender, testbed_.next_copy(), nullptr);
  }

  double replay(Lane& lane) {
    change_library(lane);
    latest_us_ = lane.recording->replay() / static_cast<double>(lane.launches);
    return lane.contender->estimate_us = latest_us_;
  }

  [[nodiscard]] std::size_t launches_for(const Contender& contender) const {
    if (options_.launches > 0 && contender.estimate_us < kLongLaunchUs) return options_.launches;
    const double wanted =
        std::clamp(std::ceil(options_.round_us / std::max(contender.estimate_us, 0.1)), 1.0, kMostLaunches);
    const auto copies = static_cast<double>(contender.fixture->copies());
    const bool whole_turns = testbed_.is_gpu() && copies <= std::min(2 * wanted, kMostLaunches);
    return static_cast<std::size_t>(whole_turns ? std::ceil(wanted / copies) * copies : wanted);
  }

  /// Records a round and warms it up.
  void prepare(Lane& lane) {
    Contender& contender = *lane.contender;
    if (testbed_.is_gpu()) {
      // Loads the kernel, and meets its errors outside a capture.
      launch(contender, 0, nullptr);
      testbed_.platform().synchronize();
    }
    if (contender.estimate_us >= kLongLaunchUs) return record(lane, 1);
    // A first estimate includes the cost of starting a round, so a recording may turn out too short.
    for (std::size_t launches = contender.estimate_us > 0 ? launches_for(contender) : 1;
         2 * launches > 3 * lane.launches; launches = launches_for(contender)) {
      record(lane, launches);
      if (replay(lane) >= kLongLaunchUs && !testbed_.is_gpu()) lane.samples_us.push_back(latest_us_);
      if (launches == 1 && testbed_.is_gpu()) replay(lane);
    }
    for (std::int64_t i = 0; i < options_.cold_launches && contender.estimate_us < kLongLaunchUs; ++i)
      launch(contender, testbed_.next_copy(), nullptr);
    if (options_.cold_launches > 0) testbed_.platform().synchronize();
  }

  Testbed& testbed_;
  TimerOptions options_;
  std::vector<Lane> lanes_;
  std::byte* workspace_ = nullptr;
  double latest_us_;
  std::string library_;  ///< The back end that ran last.
};

}  // namespace

std::function<void(Stream)> spacer_of(Testbed& testbed, Spacer spacer) {
  return [&platform = testbed.platform(), spacer](Stream stream) { platform.launch_spacer(spacer, stream); };
}

std::vector<Timing> time_in_turn(Testbed& testbed, std::span<Contender> contenders,
                                 const TimerOptions& options) {
  return Race(testbed, contenders, options).run();
}

double host_launch_us(Testbed& testbed, const Contender& contender) {
  constexpr int kBursts = 5;
  constexpr int kLaunches = 20;
  const Fixture& fixture = *contender.fixture;
  void* workspace = testbed.workspace(contender.plan.workspace_bytes());
  std::vector<Operands> operands;
  std::vector<double> samples_us;
  for (int burst = 0; burst < kBursts; ++burst) {
    operands.clear();
    for (int i = 0; i < kLaunches; ++i) operands.push_back(fixture.operands(testbed.next_copy()));
    const auto start = Clock::now();
    for (const Operands& each : operands) contender.plan.launch(each, fixture.scalars(), workspace);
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

}  // namespace gemmsmith::tune
