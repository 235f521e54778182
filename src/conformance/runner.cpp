#include "conformance/runner.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <exception>

namespace gemmsmith::conformance {
namespace {

constexpr std::size_t kMostFailures = 12;

/// Names the step that is running if the process crashes, or hangs and is ended.
class LastWords {
 public:
  explicit LastWords(const std::string& step) : text_("\nEnded during " + step + "\n"), outer_(current) {
    current = this;
    for (const int signal : kSignals) std::signal(signal, speak);
  }
  ~LastWords() { current = outer_; }
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;

 private:
  static constexpr std::array kSignals{SIGTERM, SIGINT, SIGSEGV, SIGABRT};

  static void speak(int signal) {
    if (current != nullptr) std::ignore = write(STDERR_FILENO, current->text_.data(), current->text_.size());
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }

  static inline const LastWords* current = nullptr;
  std::string text_;
  const LastWords* outer_;
};

/// The kernel, and the kernel with each of its knobs.
std::vector<std::string> features_of(const Solution& solution, bool with_values) {
  const std::string kernel = solution.backend + "." + solution.kernel;
  std::vector<std::string> features{kernel};
  for (const Knob& knob : solution.knobs) {
    features.push_back(kernel + "." + knob.name);
    if (with_values && knob.value) features.push_back(features.back() + std::to_string(*knob.value));
  }
  return features;
}

}  // namespace

Plan Runner::plan_for(const Case& test, const Solution& solution) const {
  return {test.problem, testbed_->device(), {.solution = solution}};
}

measure::Fixture Runner::fixture_for(const Case& test) const {
  measure::FixtureOptions options = test.options;
  options.oracle_work = thorough_ ? 1 << 26 : 1 << 23;
  return {*testbed_, test.problem, options};
}

std::vector<Solution> Runner::choose(const Case& test, int more) {
  std::vector<Candidate> left = candidates(test.problem, testbed_->device(), {.vendor = test.vendor});
  std::vector<Solution> chosen;
  const auto take = [&](std::size_t index) {
    chosen.push_back(left.at(index).solution);
    for (const std::string& feature : features_of(chosen.back(), true)) ++runs_[feature];
    std::swap(left[index], left.back());
    left.pop_back();
  };
  const auto fewest_runs = [&](const Candidate& candidate, bool with_values) {
    int fewest = INT32_MAX;
    for (const std::string& feature : features_of(candidate.solution, with_values))
      fewest = std::min(fewest, runs_[feature]);
    return fewest;
  };
  take(0);
  std::shuffle(left.begin(), left.end(), random_);
  for (std::size_t i = left.size(); i-- > 0;) {
    if (fewest_runs(left[i], false) == 0) take(i);
  }
  // The rarest of a few is nearly as good as the rarest of all, and far quicker to find.
  for (; more > 0 && !left.empty(); --more) {
    std::shuffle(left.begin(), left.end(), random_);
    const auto few = std::span(left).first(std::min<std::size_t>(left.size(), 8));
    take(std::ranges::min_element(few, {}, [&](const Candidate& each) { return fewest_runs(each, true); }) -
         few.begin());
  }
  return chosen;
}

void Runner::run(const Case& test) {
  attempt(test, "setting up", [&] {
    validate(test.problem);
    measure::Fixture fixture = fixture_for(test);
    for (const Solution& solution : choose(test, test.more.value_or(thorough_ ? 5 : 1))) {
      attempt(test, solution.name(), [&]() -> std::string {
        ++checks_[solution.backend + "." + solution.kernel];
        const Plan plan = plan_for(test, solution);
        const measure::Verdict verdict = fixture.check(plan);
        if (!verdict.passed) return verdict.reason;
        const std::string first = fixture.output();
        fixture.run(plan);
        return fixture.output() == first ? "" : "a second run gave other bits";
      });
    }
    return "";
  });
}

std::int64_t Runner::sweep(std::int64_t checks) {
  constexpr Shape kLargest{288, 416, 1536};
  constexpr Shape kFewTokens{8, 1200, 2048};
  constexpr Shape kGroups{600, 272, 640};
  constexpr Shape kLayer{150, 256, 448};
  constexpr Shape kRouter{24, 272, 4200};
  CaseMaker maker(random_());
  std::int64_t problems = 0;
  for (const std::int64_t end = all_checks() + checks; all_checks() < end && !gave_up_; ++problems) {
    const Shape largest = problems % 5 == 4 ? kFewTokens : kLargest;
    const bool aligned = problems % 3 != 2;
    Case test = problems % 14 == 6    ? maker.grouped(kGroups, aligned)
                : problems % 14 == 13 ? maker.layer(kLayer, aligned)
                : problems % 28 == 10 ? maker.router(kRouter, aligned)
                : aligned             ? maker.aligned(largest)
                                      : maker.ragged(largest);
    // Every candidate of every problem would leave few problems.
    test.more = problems % 32 == 0 ? INT32_MAX : 16;
    run(test);
  }
  return problems;
}

std::int64_t Runner::all_checks() const {
  std::int64_t sum = 0;
  for (const auto& [kernel, count] : checks_) sum += count;
  return sum;
}

void Runner::attempt(const Case& test, const std::string& what, const std::function<std::string()>& step) {
  if (gave_up_) return;
  const std::string description = to_string(test);
  const LastWords last_words(description + "\n  " + what);
  std::string fault;
  try {
    fault = step();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  if (fault.empty()) return;
  failures_.push_back({description, what, fault});
  gave_up_ = failures_.size() >= kMostFailures || testbed_->is_broken();
}

}  // namespace gemmsmith::conformance
