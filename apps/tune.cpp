#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "input_flags.hpp"
#include "runtime/environment.hpp"
#include "runtime/selection.hpp"
#include "tune/tuner.hpp"

namespace gemmsmith::cli {
namespace {

constexpr std::size_t kProblemsShown = 40;

std::atomic<bool> interrupted = false;

/// A second signal ends the program at once.
void interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

void say(const std::string& line) { fmt::print(stderr, "gemmsmith: {}\n", line); }

/// "cuda:0,1" and "cuda:0,cuda:1" are the same list.
std::vector<Device> find_devices(std::string_view list) {
  std::vector<Device> found;
  do {
    const std::string id(strip_blanks(take_until(list, ',')));
    const Device& device = find_device(!found.empty() && to_integer<int>(id) ? "cuda:" + id : id);
    if (std::ranges::count(found, device) != 0) refuse("--device names {} twice", id_of(device));
    if (!found.empty() && device.name != found.front().name)
      refuse("--device mixes {} with {}; tune each kind into its own folder", found.front().name,
             device.name);
    found.push_back(device);
  } while (!list.empty());
  return found;
}

/// Slurm's tasks on one node may all see all of its GPUs.
Device device_for_task() {
  const char* const task = std::getenv("SLURM_LOCALID");
  const std::size_t gpus = devices().size() - 1;
  return task == nullptr || gpus == 0 ? find_device()
                                      : devices()[to_integer<std::size_t>(task).value_or(0) % gpus];
}

template <typename Number>
void require_range(std::string_view flag, const std::optional<Number>& value, Number least, Number most) {
  if (value && (*value < least || *value > most))
    refuse("{} is {}, but must lie between {} and {}", flag, *value, least, most);
}

class Tune final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "tune"; }
  [[nodiscard]] std::string summary() const override {
    return "Find the fastest kernel for each problem of a workload";
  }

  Options options() override {
    return input_.options() +
           Options{
               {"-o,--output", &output_,
                "The folder for table.json, result.csv and report.html; a run in it is resumed", true},
               {"--device", &device_,
                "auto (a GPU if there is one), cpu, or cuda[:I,J,...] for a worker on each"},
               {"--budget", &budget_, "Seconds for the whole run; the problems that weigh most come first"},
               {"--shard", &shard_,
                "I/N: tune part I of N, counted from 0 (default: this task's part of a Slurm job)"},
               {"--buckets", &buckets_, "Also tune each weight shape at M = 1, 2, 4, ..."},
               {"--max-tokens", &max_tokens_,
                "The top of that ladder, unless the workload goes higher (default 4096)"},
               {"--swizzle", &jobs_.swizzle, "Also tune each problem with packed weights"},
               {"--constant-weights", &jobs_.constant_weights,
                "Promise that no running kernel writes the weights"},
               {"--spaced", &spaced_, "Time each product after an ordinary kernel, as in most models"},
               {"--top", &top_, "Time exactly the model's best N candidates, and the vendor's"},
               {"--exhaustive", &exhaustive_, "Time every candidate"},
               {"--rounds", &rounds_, "Rounds of the last pass (default 9; fewer for long launches)"},
               {"--round-us", &round_us_,
                "Microseconds for which a round repeats a short launch (default 1000)"},
               {"--timeout", &timeout_,
                "Seconds after which a candidate counts as hung (default 20, more for large problems)"},
               json_option(json_)};
  }

  Exit run() override {
    tune::TuneOptions settings = tune_options();
    const formats::Reading reading = input_.read();
    if (reading.workload.entries().empty()) refuse("the input holds no GEMM that gemmsmith can run");
    const bool picks_gpu = device_ == "auto" && settings.shard.count > 1;
    settings.devices = picks_gpu ? std::vector{device_for_task()} : find_devices(device_);
    for (Device& device : settings.devices) device = as_calibrated(device);
    if (buckets_) jobs_.ladder_top = max_tokens_.value_or(4096);
    const tune::JobList list{tune::make_jobs(reading.workload, jobs_), settings.devices.front().name,
                             method(settings.devices.front()), jobs_.swizzle};

    const tune::Folder folder(output_);
    folder.prepare(input_.inputs);
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
    const tune::Analysis analysis = tune::tune(list, folder, settings);

    fmt::print("{}", json_ ? to_json(analysis) : to_text(analysis, kProblemsShown));
    std::fflush(stdout);
    for (const std::string& warning : analysis.warnings) say("warning: " + warning);
    say(fmt::format("done in {:.1f} s; see {}, and apply the result with\n  {}",
                    tune::seconds_now() - settings.start, folder.report().string(), folder.applying_line()));
    if (interrupted) say("interrupted; the same command resumes");
    return interrupted || analysis.failed + analysis.failed_swizzled > 0 ? Exit::failed : Exit::done;
  }

 private:
  [[nodiscard]] tune::TuneOptions tune_options() const {
    require_range("--budget", budget_, 0.001, 1e7);
    require_range<std::int64_t>("--max-tokens", max_tokens_, 1, 1 << 24);
    require_range<std::int64_t>("--top", top_, 1, 1 << 24);
    require_range<std::int64_t>("--rounds", rounds_, 1, 10'000);
    require_range("--round-us", round_us_, 1.0, 1e6);
    require_range("--timeout", timeout_, 0.1, 1e7);
    if (top_ && exhaustive_) refuse("--top and --exhaustive exclude each other");
    if (max_tokens_ && !buckets_) refuse("--max-tokens applies to --buckets");

    tune::TuneOptions settings{
        .shard = shard_.empty() ? tune::slurm_shard(std::getenv) : tune::Shard::parse(shard_),
        .budget = budget_,
        .is_interrupted = [] { return interrupted.load(); },
        .say = say};
    settings.worker_body = [round_us = round_us(), spaced = spaced_](const Device& device) {
      return tune::run_this_program({"worker", "--device", id_of(device), "--round-us",
                                     fmt::format("{}", round_us), "--spacers", spaced ? "1" : "0"});
    };
    settings.search.top = exhaustive_ ? tune::SearchOptions::kAll : std::optional<std::size_t>(top_);
    settings.search.rounds = rounds_;
    // Requested rounds can be far longer than the usual ones.
    settings.timeout_seconds = timeout_.value_or(settings.timeout_seconds) +
                               3e-5 * round_us() * static_cast<double>(rounds_.value_or(0));
    return settings;
  }

  [[nodiscard]] double round_us() const { return round_us_.value_or(tune::ArenaOptions{}.round_us); }

  /// All that makes two runs' results differ in kind. Another build has other kernels.
  [[nodiscard]] std::string method(const Device& device) const {
    return fmt::format("build={} device={} vendor={} top={} rounds={} round_us={} spaced={}",
                       tune::digest_of(read_file("/proc/self/exe", SIZE_MAX)),
                       device.kind == DeviceKind::cpu ? "cpu" : "gpu", environment::vendor(),
                       exhaustive_ ? -1 : top_.value_or(0), rounds_.value_or(0), round_us(), spaced_);
  }

  InputFlags input_;
  tune::JobOptions jobs_;
  std::string output_;
  std::string device_ = "auto";
  std::string shard_;
  std::optional<double> budget_, round_us_, timeout_;
  std::optional<std::int64_t> max_tokens_, top_, rounds_;
  bool buckets_ = false;
  bool spaced_ = false;
  bool exhaustive_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> tune_command() { return std::make_unique<Tune>(); }

}  // namespace gemmsmith::cli
