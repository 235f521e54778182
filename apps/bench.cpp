#include "tune/bench.hpp"

#include <iostream>

#include "command.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "problem_flags.hpp"
#include "tune/bench_report.hpp"
#include "tune/bench_suite.hpp"
#include "tune/testbed.hpp"

namespace gemmsmith::cli {
namespace {

class Bench final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "bench"; }
  [[nodiscard]] std::string summary() const override { return "Time our kernels beside the vendor's"; }

  Options options() override {
    return flags_.options() +
           Options{{"--suite", &suite_, "The shapes of a suite (llm); -m, -n and -k then select among them"},
                   {"--band", &band_, "Only decode (M under 64), middle (under 1024) or prefill"},
                   {"--solution", &solution_, "Time this solution in place of the model's first few"},
                   {"--top", &top_, "How many of the model's first candidates compete (default 5)"},
                   {"--sweep", &options_.sweep, "Let all candidates compete, and list their times"},
                   {"--brief", &options_.brief,
                    "Leave out constant and packed weights, batch invariance and the spacer"},
                   {"--rounds", &rounds_, "Rounds behind each reported median (default 7)"},
                   {"--verify", &options_.thorough_check,
                    "Compare many more elements with the oracle than usual"},
                   {"-o,--output", &output_, "Also write the JSON to this file"},
                   device_option(device_),
                   json_option(json_)};
  }

  Exit run() override {
    if (top_ < 1) refuse("--top is {}, but must be at least 1", top_);
    if (rounds_ < 1 || rounds_ > 10'000) refuse("--rounds is {}, but must lie between 1 and 10000", rounds_);
    options_.top = top_;
    options_.rounds = static_cast<int>(rounds_);
    if (!solution_.empty()) options_.solution = Solution::parse(solution_);
    const std::vector<Problem> problems = selected_problems();
    const Device& device = find_device(device_);

    tune::Testbed testbed(device);
    std::vector<tune::BenchResult> results;
    bool verified = true;
    for (const Problem& problem : problems) {
      results.push_back(tune::bench(testbed, problem, options_));
      verified &= results.back().verified();
      if (problems.size() > 1)
        std::cerr << tune::bench_progress(results.back(), results.size(), problems.size());
      if (testbed.is_broken()) break;
    }
    const std::string json = tune::bench_json(device, results, options_.sweep);
    std::cout << (json_ ? json : tune::bench_text(device, results, options_.sweep));
    if (!output_.empty()) write_file(output_, json);
    return verified ? Exit::done : Exit::failed;
  }

 private:
  [[nodiscard]] std::vector<Problem> selected_problems() const {
    std::vector<Problem> problems = suite_.empty() ? std::vector{flags_.problem()} : suite_problems();
    std::erase_if(problems, [](const Problem& problem) { return problem.empty(); });
    if (!band_.empty()) {
      const tune::Band band = tune::parse_band(band_);
      std::erase_if(problems, [&](const Problem& problem) { return tune::band_of(problem.m) != band; });
    }
    if (problems.empty()) refuse("there is nothing to time: every problem is empty or left out by the flags");
    return problems;
  }

  [[nodiscard]] std::vector<Problem> suite_problems() const {
    ProblemFlags flags = flags_;
    // Models keep 4-bit weights packed.
    flags.packed |= parse_precision(flags.dtype) == Precision::mxfp4_weight;
    std::vector<Problem> problems;
    for (const auto [m, n, k] : tune::suite_shapes(suite_)) {
      if (flags.m.value_or(m) == m && flags.n.value_or(n) == n && flags.k.value_or(k) == k)
        problems.push_back(flags.problem(m, n, k));
    }
    return problems;
  }

  ProblemFlags flags_;
  tune::BenchOptions options_;
  std::string suite_;
  std::string band_;
  std::string solution_;
  std::string output_;
  std::string device_ = "auto";
  std::int64_t top_ = static_cast<std::int64_t>(options_.top);
  std::int64_t rounds_ = options_.rounds;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace gemmsmith::cli
