#include "tune/bench.hpp"

#include <algorithm>
#include <iostream>

#include "bench_problems.hpp"
#include "core/extent.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "runtime/prediction.hpp"
#include "tune/bench_report.hpp"
#include "tune/efficiency.hpp"
#include "tune/testbed.hpp"

namespace gemmsmith::cli {
namespace {

class Bench final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "bench"; }
  [[nodiscard]] std::string summary() const override { return "Time our kernels beside the vendor's"; }

  Options options() override {
    return problems_.options() +
           Options{{"--solution", &solution_, "Time this solution in place of the model's first few"},
                   {"--top", &top_, "How many of the model's first candidates compete (default 5)"},
                   {"--sweep", &options_.sweep, "Let all candidates compete, and score the model's pick"},
                   {"--brief", &options_.brief,
                    "Leave out constant and packed weights, batch invariance and the spacer"},
                   {"--no-peers", &no_peers_, "Leave out other libraries"},
                   {"--rounds", &rounds_, "Rounds behind each reported median (default 7)"},
                   {"--verify", &options_.thorough_check,
                    "Check every candidate that competes, and on more elements"},
                   {"--budget", &budget_seconds_, "Start no further problem after this many seconds"},
                   {"--record", &record_, "Write a sweep's times to this file, for --replay"},
                   {"--replay", &replay_, "Score the model on recorded sweeps, and measure nothing"},
                   {"-o,--output", &output_, "Also write the JSON to this file"},
                   device_option(device_),
                   json_option(json_)};
  }

  Exit run() override {
    settle_options();
    return replay_.empty() ? measure() : replay();
  }

 private:
  void settle_options() {
    if (top_ < 1) refuse("--top is {}, but must be at least 1", top_);
    if (rounds_ < 1 || rounds_ > 10'000) refuse("--rounds is {}, but must lie between 1 and 10000", rounds_);
    if (budget_seconds_ && *budget_seconds_ <= 0)
      refuse("--budget is {}, but must be more than 0", *budget_seconds_);
    options_.top = top_;
    options_.rounds = static_cast<int>(rounds_);
    options_.peers = !no_peers_;
    options_.sweep |= problems_.is_selection_suite() || !record_.empty();
    options_.brief |= problems_.is_selection_suite();
    if (!solution_.empty()) options_.solution = Solution::parse(solution_);
    if (options_.solution && options_.sweep)
      refuse("--solution times one solution, and a sweep times them all; choose one");
    if (!replay_.empty() && (problems_.given() || options_.solution))
      refuse("--replay takes its problems and solutions from the recorded sweeps");
    check_destination("--output", output_);
    check_signature(output_, fmt::format(R"("format": "{}")", tune::kBenchFormat),
                    "a result of gemmsmith bench");
    check_destination("--record", record_);
    if (!record_.empty() && record_ == output_) refuse("--record and --output name the same file");
  }

  [[nodiscard]] Exit measure() {
    const Device& device = find_device(device_);
    const std::vector<Problem> problems = problems_.list(device);
    static_cast<void>(recorded_on(device.name));
    const auto start = std::chrono::steady_clock::now();
    const auto is_late = [&] {
      return budget_seconds_ &&
             std::chrono::steady_clock::now() - start > std::chrono::duration<double>(*budget_seconds_);
    };

    tune::Testbed testbed(device);
    std::vector<tune::BenchResult> results;
    do {
      results.push_back(tune::bench(testbed, problems[results.size()], options_));
      if (problems.size() > 1)
        std::cerr << tune::bench_progress(results.back(), results.size(), problems.size());
    } while (results.size() < problems.size() && !is_late() && !testbed.is_broken());
    formats::LeftOut left_out = problems_.left_out();
    std::int64_t covered = 0;
    for (std::size_t i = 0; i < problems.size(); ++i) {
      const std::int64_t calls = problems_.calls_of(problems[i]);
      if (i < results.size() && results[i].verified()) {
        covered = saturating_fma(1, covered, calls);
      } else {
        left_out.add(i < results.size() ? "failed" : "not reached", calls);
      }
    }
    print(tune::bench_text(device, results, options_.sweep) + left_out.remark(covered),
          tune::bench_json(device, results, options_.sweep, left_out));
    if (!record_.empty()) {
      const formats::Sweep sweep = tune::sweep_of(device, results);
      record(sweep, tune::profile_for(sweep));
    }
    return std::ranges::all_of(results, &tune::BenchResult::verified) ? Exit::done : Exit::failed;
  }

  [[nodiscard]] Exit replay() const {
    formats::Sweep all;
    for (const std::string& path : replay_) {
      std::ifstream input = open_input(path);
      const formats::Sweep sweep = formats::read_sweep(input, path);
      if (!all.device.empty() && sweep.device != all.device)
        refuse("{} was recorded on {}, and the sweeps before it on {}", path, excerpt(sweep.device),
               excerpt(all.device));
      all.device = sweep.device;
      all.problems.insert(all.problems.end(), sweep.problems.begin(), sweep.problems.end());
    }
    const model::Profile profile = device_ == "auto" ? tune::profile_for(all) : find_target(device_).profile;
    const std::vector<tune::Pick> picks = tune::replay(all, profile, options_.top);
    print(fmt::format("Replayed from times that were recorded on {}\n\n{}", all.device,
                      tune::picks_text(picks)),
          formats::to_json(
              {{"format", tune::kBenchFormat},
               {"version", std::int64_t{1}},
               {"device", all.device},
               {"replayed", true}},
              {{"problems", tune::list_picks(picks)}, {"selection", tune::summarize_picks(picks)}}));
    if (!record_.empty()) record(all, profile);
    return Exit::done;
  }

  void print(const std::string& text, const std::string& json) const {
    std::cout << (json_ ? json : text) << std::flush;
    if (!output_.empty()) write_file(output_, json);
  }

  /// What the file of --record holds already.
  [[nodiscard]] formats::Sweep recorded_on(const std::string& device) const {
    if (!holds_data(record_)) return {};
    check_signature(record_, "gemmsmith-sweep", "a recorded sweep");
    std::ifstream input = open_input(record_);
    formats::Sweep earlier = formats::read_sweep(input, record_);
    if (earlier.device != device)
      refuse("{} was recorded on {}, and would be replaced; choose another output", record_,
             excerpt(earlier.device));
    return earlier;
  }

  void record(formats::Sweep sweep, const model::Profile& profile) const {
    if (sweep.problems.empty()) throw Error("no candidate was timed, so there is no sweep to record");
    for (const formats::SweptProblem& earlier : recorded_on(sweep.device).problems) {
      if (std::ranges::count(sweep.problems, earlier.problem, &formats::SweptProblem::problem) == 0)
        sweep.problems.push_back(earlier);
    }
    sweep.efficiency = tune::mean_efficiency(tune::replay(sweep, profile, options_.top));
    write_file(record_, formats::write_sweep(sweep));
  }

  BenchProblems problems_;
  tune::BenchOptions options_;
  std::string solution_;
  std::string output_;
  std::string record_;
  std::vector<std::string> replay_;
  std::string device_ = "auto";
  std::int64_t top_ = static_cast<std::int64_t>(options_.top);
  std::int64_t rounds_ = options_.rounds;
  std::optional<double> budget_seconds_;
  bool no_peers_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace gemmsmith::cli
