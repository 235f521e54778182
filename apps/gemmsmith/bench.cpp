#include <algorithm>
#include <iostream>

#include "bench/layer.hpp"
#include "bench/session.hpp"
#include "bench/summary.hpp"
#include "bench_problems.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/messages.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::cli {
namespace {

class Bench final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "bench"; }
  [[nodiscard]] std::string summary() const override { return "Time our kernels beside the vendor's"; }

  Options options() override {
    return problems_.options() +
           Options{{"--solution", &solution_, "Time this solution in place of the model's first few"},
                   {"--kernels", &options_.kernels, "Only our kernels whose names start with this compete"},
                   {"--top", &top_,
                    "How many of the model's first candidates compete (default 5; 1 in the suites wide and "
                    "experts)"},
                   {"--routing", &routing_,
                    "Of groups and experts: even, or skewed with half of all slots on four"},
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
    if (problems_.is_layer_suite()) return measure_layers();
    return replay_.empty() ? measure() : replay();
  }

 private:
  void settle_options() {
    const bool is_untuned = problems_.is_experts_suite() || problems_.is_wide_suite();
    const std::int64_t top = top_.value_or(is_untuned ? 1 : options_.top);
    if (top < 1) refuse("--top is {}, but must be at least 1", top);
    if (routing_ != "even" && routing_ != "skewed")
      refuse("--routing is {}, but must be even or skewed", excerpt(routing_));
    if (routing_ == "skewed") options_.routing = measure::Routing::skewed;
    if (rounds_ < 1 || rounds_ > 10'000) refuse("--rounds is {}, but must lie between 1 and 10000", rounds_);
    if (budget_seconds_ && *budget_seconds_ <= 0)
      refuse("--budget is {}, but must be more than 0", *budget_seconds_);
    options_.top = top;
    options_.rounds = static_cast<int>(rounds_);
    options_.peers = !no_peers_;
    options_.sweep |= problems_.is_selection_suite() || !record_.empty();
    options_.brief |= problems_.is_selection_suite() || problems_.is_wide_suite();
    if (!solution_.empty()) options_.solution = Solution::parse(solution_);
    if (options_.solution && options_.sweep)
      refuse("--solution times one solution, and a sweep times them all; choose one");
    if (!replay_.empty() && (problems_.given() || options_.solution))
      refuse("--replay takes its problems and solutions from the recorded sweeps");
    if (!options_.kernels.empty() && !(replay_.empty() && record_.empty()))
      refuse("a recorded sweep has all kernels, so --record and --replay take no --kernels");
    check_destination("--output", output_);
    check_signature(output_, fmt::format(R"("format": "{}")", bench::kBenchFormat),
                    "a result of gemmsmith bench");
    check_destination("--record", record_);
    if (!record_.empty() && record_ == output_) refuse("--record and --output name the same file");
  }

  [[nodiscard]] Exit measure() {
    const Device& device = find_device(device_);
    const std::vector<Problem> problems = problems_.list(device);
    static_cast<void>(bench::recorded_at(record_, device.name));
    const std::vector<bench::BenchResult> results =
        bench::bench_all(device, problems, options_, budget_seconds_);
    workload::LeftOut left_out = problems_.left_out();
    const std::int64_t covered = bench::count_covered_calls(
        problems, results, std::bind_front(&BenchProblems::calls_of, &problems_), left_out);
    const bool any_groups = std::ranges::any_of(problems, &Problem::grouped);
    const std::string remark = any_groups ? fmt::format("The routing is {}.\n", routing_) : "";
    print(bench::bench_text(device, results, options_.sweep) + remark + left_out.remark(covered),
          bench::bench_json(device, results, options_.sweep, left_out));
    if (!record_.empty()) {
      const bench::Sweep sweep = bench::sweep_of(device, results);
      bench::record(record_, sweep, bench::profile_for(sweep), options_.top);
    }
    return std::ranges::all_of(results, &bench::BenchResult::verified) ? Exit::done : Exit::failed;
  }

  [[nodiscard]] Exit measure_layers() const {
    if (options_.solution || options_.sweep || budget_seconds_ || !options_.kernels.empty())
      refuse(
          "--suite layer times the model's picks, and takes no --kernels, --solution, --sweep, --record or "
          "--budget");
    const std::vector<std::int64_t> tokens = problems_.layer_tokens();
    measure::Testbed testbed(find_device(device_));
    io::Sheet layers;
    bool passed = true;
    for (const bench::LayerSizes& sizes : bench::kLayerModels) {
      for (const std::int64_t m : tokens) {
        const auto [record, faults] =
            bench::bench_layer(testbed, sizes, m, problems_.precision(), options_.rounds);
        for (const std::string& fault : faults) io::say(fault);
        passed &= faults.empty();
        layers.push_back(record);
      }
    }
    const io::Sheet means = bench::summarize_layers(layers);
    print(fmt::format("One layer on {}\n\n{}\n{}", testbed.device().name,
                      io::to_text(layers, {"model", "dtype", "m", "limit_us", "plain_us", "plain_of_limit",
                                           "packed_us", "packed_of_limit"}),
                      io::to_text(means, {"m", "plain_of_limit", "packed_of_limit"})),
          io::to_json({{"format", bench::kBenchFormat},
                       {"version", std::int64_t{1}},
                       {"device", testbed.device().name},
                       {"verified", passed}},
                      {{"layers", layers}, {"means", means}}));
    return passed ? Exit::done : Exit::failed;
  }

  [[nodiscard]] Exit replay() const {
    const bench::Sweep all = bench::read_sweeps(replay_);
    const model::Profile profile = device_ == "auto" ? bench::profile_for(all) : find_target(device_).profile;
    const std::vector<bench::Pick> picks = bench::replay(all, profile, options_.top);
    print(
        fmt::format("Replayed from times that were recorded on {}\n\n{}", all.device,
                    bench::picks_text(picks)),
        io::to_json({{"format", bench::kBenchFormat},
                     {"version", std::int64_t{1}},
                     {"device", all.device},
                     {"replayed", true}},
                    {{"problems", bench::list_picks(picks)}, {"selection", bench::summarize_picks(picks)}}));
    if (!record_.empty()) bench::record(record_, all, profile, options_.top);
    return Exit::done;
  }

  void print(const std::string& text, const std::string& json) const {
    std::cout << (json_ ? json : text) << std::flush;
    if (!output_.empty()) write_file(output_, json);
  }

  BenchProblems problems_;
  bench::BenchOptions options_;
  std::string solution_;
  std::string output_;
  std::string record_;
  std::vector<std::string> replay_;
  std::string device_ = "auto";
  std::string routing_ = "even";
  std::optional<std::int64_t> top_;
  std::int64_t rounds_ = options_.rounds;
  std::optional<double> budget_seconds_;
  bool no_peers_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace gemmsmith::cli
