#include "measure/arena.hpp"

#include <algorithm>
#include <map>

#include "gemmsmith/error.hpp"
#include "measure/timer.hpp"

namespace gemmsmith::measure {
namespace {

class DeviceArena final : public Arena {
 public:
  DeviceArena(std::shared_ptr<Testbed> testbed, const Problem& problem, const ArenaOptions& options)
      : testbed_(std::move(testbed)), problem_(problem), options_(options) {}

  std::vector<Candidate> candidates() override {
    if (candidates_.empty())
      candidates_ = gemmsmith::candidates(problem_, testbed_->device(), {.vendor = options_.vendor});
    return candidates_;
  }

  Solution baseline() override {
    const std::vector<Candidate> all = candidates();
    const auto vendors =
        std::ranges::find_if(all, [&](const Candidate& each) { return testbed_->is_vendors(each.solution); });
    return vendors != all.end() ? vendors->solution : all.at(0).solution;
  }

  std::vector<Timing> time(std::span<const Solution> solutions, int rounds) override {
    Fixture& operands = fixture();
    std::vector<Timing> timings(solutions.size());
    std::vector<TimedPlan> timed_plans;
    for (std::size_t i = 0; i < solutions.size(); ++i) {
      try {
        timed_plans.push_back({&operands, plan_for(solutions[i]),
                               options_.spacer ? spacer_of(*testbed_, Spacer::lasting) : nullptr,
                               estimate_for(solutions[i])});
      } catch (const Error& error) {
        timings[i].error = error.what();
      }
    }
    const std::vector<Timing> measured = time_in_turn(
        *testbed_, timed_plans,
        {rounds, options_.round_us, deadline_, latest_us_, options_.launches, options_.cold_launches});
    std::size_t next = 0;
    for (std::size_t i = 0; i < solutions.size(); ++i) {
      if (!timings[i].error.empty()) continue;
      timings[i] = measured[next++];
      if (timings[i].error.empty()) latest_us_ = estimates_us_[solutions[i]] = timings[i].us;
    }
    return timings;
  }

  Verdict check(const Solution& solution) override {
    Fixture& operands = fixture();
    try {
      const Plan plan = plan_for(solution);
      const auto start = std::chrono::steady_clock::now();
      operands.run(plan);
      latest_us_ =
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
      return operands.judge();
    } catch (const Error& error) {
      return {false, error.what()};
    }
  }

  void set_deadline(Deadline deadline) override { deadline_ = deadline; }

 private:
  Fixture& fixture() {
    if (!fixture_)
      fixture_.emplace(*testbed_, problem_, FixtureOptions{.for_timing = true, .routing = Routing::mixed});
    return *fixture_;
  }

  [[nodiscard]] Plan plan_for(const Solution& solution) const {
    return {problem_, testbed_->device(), {.solution = solution, .vendor = true}};
  }

  [[nodiscard]] double estimate_for(const Solution& solution) const {
    const auto known = estimates_us_.find(solution);
    return known != estimates_us_.end() ? known->second : 0;
  }

  std::shared_ptr<Testbed> testbed_;
  Problem problem_;
  ArenaOptions options_;
  Deadline deadline_ = Deadline::max();
  double latest_us_ = 0;
  std::vector<Candidate> candidates_;
  std::map<Solution, double> estimates_us_;
  std::optional<Fixture> fixture_;
};

}  // namespace

ArenaFactory::ArenaFactory(const Device& device) : testbed_(std::make_shared<Testbed>(device)) {}

std::unique_ptr<Arena> ArenaFactory::open(const Problem& problem, const ArenaOptions& options) const {
  validate(problem);
  return std::make_unique<DeviceArena>(testbed_, problem, options);
}

}  // namespace gemmsmith::measure
