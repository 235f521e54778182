#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "input_flags.hpp"
#include "quicktune_flags.hpp"
#include "runtime/call_record.hpp"
#include "runtime/environment.hpp"
#include "runtime/selection.hpp"
#include "runtime/tuning_table.hpp"
#include "tune/conditions.hpp"
#include "tune/rocm/clock_pin.hpp"
#include "tune/rocm/quicktune.hpp"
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

void require_one_kind(const Device& first, const Device& other) {
  if (other.name != first.name)
    refuse("--device mixes {} with {}; tune each kind into its own folder", first.name, other.name);
}

/// "cuda:0,1" and "cuda:0,cuda:1" are the same list.
std::vector<Device> find_devices(std::string_view list) {
  std::vector<Device> found;
  do {
    const std::string id(strip_blanks(take_until(list, ',')));
    const std::string kind = !found.empty() && found.front().kind == DeviceKind::hip ? "hip:" : "cuda:";
    const Device& device = find_device(!found.empty() && to_integer<int>(id) ? kind + id : id);
    if (std::ranges::count(found, device) != 0) refuse("--device names {} twice", id_of(device));
    found.push_back(device);
    require_one_kind(found.front(), device);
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

/// Such a program's other kernels do not overlap with the products.
bool comes_from_cublas_program(const formats::Workload& workload) {
  return std::ranges::any_of(workload.entries(), [](const formats::Workload::Entry& entry) {
    return std::ranges::any_of(entry.served,
                               [](const auto& each) { return each.first.solution == kVendorsChoice; });
  });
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
    return input_.options_with_input_file() +
           Options{
               {"-o,--output", &output_,
                "The folder for table.json, result.csv and report.html; a run in it is resumed"},
               {"--device", &device_,
                "auto (a GPU if there is one), cpu, or cuda[:I,J,...] for a worker on each; "
                "hipblaslt[:I,J,...] tunes that library"},
               {"--budget", &budget_, "Seconds for the whole run; the problems that weigh most come first"},
               {"--shard", &shard_,
                "I/N: tune part I of N, counted from 0 (default: this task's part of a Slurm job)"},
               {"--buckets", &buckets_, "Also tune each weight shape at M = 1, 2, 4, ..."},
               {"--max-tokens", &max_tokens_,
                "The top of that ladder, unless the workload goes higher (default 4096)"},
               {"--swizzle", &jobs_.swizzle, "Also tune each problem with packed weights"},
               {"--constant-weights", &jobs_.constant_weights,
                "Promise that no running kernel writes the weights"},
               {"--spaced", &spaced_,
                "Time each product after an ordinary kernel (the default for a capture of cuBLAS calls)"},
               {"--top", &top_, "Time exactly the model's best N candidates, and the vendor's"},
               {"--exhaustive", &exhaustive_, "Time every candidate"},
               {"--rounds", &rounds_,
                "Rounds of the last pass (default 9, or 6 for long launches); a gain needs 6 in all"},
               {"--round-us", &round_us_,
                "Microseconds for which a round repeats a short launch (default 1000)"},
               {"--timeout", &timeout_,
                "Seconds after which a candidate counts as hung (default 20, or 300 for hipblaslt; more for "
                "large problems)"},
               json_option(json_)} +
           quicktune_.options();
  }

  Exit run() override {
    adopt_quicktune_flags();
    tune::TuneOptions settings = tune_options();
    const formats::Reading reading = input_.read();
    if (reading.workload.entries().empty()) refuse("the input holds no GEMM that gemmsmith can run");
    spaced_ |= comes_from_cublas_program(reading.workload);
    choose_devices(settings);
    const tune::JobList list = job_list(reading, settings.devices.front());

    const tune::Folder folder(output_, companions(settings.devices.front()));
    folder.prepare(input_.paths());
    const std::unique_ptr<tune::ClockPin> pin = pin_clocks(settings.devices);
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
    // A limit on the size of files then fails a write, like a full disk.
    std::signal(SIGXFSZ, SIG_IGN);
    const tune::Analysis analysis = tune::tune(list, folder, settings);

    fmt::print("{}", json_ ? to_json(analysis) : to_text(analysis, kProblemsShown));
    std::fflush(stdout);
    for (const std::string& warning : analysis.warnings) say("warning: " + warning);
    // With more shards than problems, some have nothing to do.
    const bool is_in_vain = analysis.measured == 0 &&
                            !tune::jobs_of(settings.shard, list.jobs, settings.devices.front().kind).empty();
    if (is_in_vain) {
      say(analysis.failed > 0 || !budget_ ? "nothing was measured" : "nothing was measured within --budget");
    } else {
      say(fmt::format("done in {:.1f} s; see {}, and apply the result with\n  {}",
                      tune::seconds_now() - settings.start, folder.report().string(),
                      folder.applying_line()));
    }
    if (interrupted) say("interrupted; the same command resumes");
    return interrupted || is_in_vain || analysis.failed + analysis.failed_swizzled > 0 ? Exit::failed
                                                                                       : Exit::done;
  }

 private:
  [[nodiscard]] bool is_quicktune() const { return !input_.input_file.empty() || quicktune_.any(); }

  void adopt_quicktune_flags() {
    quicktune_.settle();
    device_ = quicktune_.device_for(device_, is_quicktune());
    jobs_.swizzle |= quicktune_.swizzle_a;
    if (!output_.empty() && !quicktune_.output_path.empty())
      refuse("-o and --output_path exclude each other");
    if (output_.empty()) output_ = quicktune_.output_path;
    if (output_.empty() && input_.input_file.empty()) refuse("--output is required (see --help)");
    if (output_.empty()) output_ = "tuning_result";
    if (!quicktune_.requested_solution) return;
    if (top_ || exhaustive_) refuse("--requested_solution excludes --top and --exhaustive");
    exhaustive_ = quicktune_.requested_solution == -1;
    if (!exhaustive_) top_ = quicktune_.requested_solution;
  }

  [[nodiscard]] tune::BenchCommands bench_commands() const {
    return {device_.starts_with("hipblaslt") ? quicktune_.find_bench() : "gemmsmith-bench",
            exhaustive_ ? -1 : top_.value_or(tune::BenchCommands{}.requested), quicktune_.cold_iters,
            quicktune_.iters};
  }

  void choose_devices(tune::TuneOptions& settings) {
    if (!device_.starts_with("hipblaslt")) {
      const bool picks_gpu = device_ == "auto" && settings.shard.count > 1;
      settings.devices = picks_gpu ? std::vector{device_for_task()} : find_devices(device_);
      for (Device& device : settings.devices) device = as_calibrated(device);
      return;
    }
    const tune::DriverOptions options{bench_commands(), rounds_,
                                      timeout_.value_or(tune::DriverOptions{}.timeout_seconds)};
    settings.devices = driver_.emplace(options, hipblaslt_gpus(device_)).devices();
    for (const Device& device : settings.devices) require_one_kind(settings.devices.front(), device);
    settings.tune_outside = std::bind_front(&tune::Driver::tune, &*driver_);
    say(fmt::format("driving {}, which has hipBLASLt {}", options.commands.program,
                    driver_->library().name()));
    if (std::getenv("HIPBLASLT_TUNING_FILE") != nullptr)
      say("HIPBLASLT_TUNING_FILE is left alone; the winners go to the output folder");
  }

  tune::JobList job_list(const formats::Reading& reading, const Device& device) {
    if (buckets_) jobs_.ladder_top = max_tokens_.value_or(4096);
    tune::JobList list{tune::make_jobs(reading.workload, jobs_),
                       device.name,
                       method(device),
                       jobs_.swizzle,
                       tune::conditions_of(device),
                       reading.left_out()};
    if (!driver_) return list;
    std::erase_if(list.jobs, [](const tune::Job& job) {
      return job.swizzled && !tune::hipblaslt_can_swizzle(job.problem);
    });
    return list;
  }

  [[nodiscard]] tune::Folder::Companions companions(const Device& device) const {
    // The variable alone would not reach a program's calls of cuBLAS.
    if (!is_quicktune() && device.kind == DeviceKind::cuda) return {.applying_variable = ""};
    if (!driver_ && !is_quicktune()) return {};
    const tune::Library library =
        driver_ ? driver_->library() : tune::Library{.revision = std::string(kOwnRevision)};
    return tune::quicktune_files(
        {output_, input_.paths().front(), bench_commands(), library, device, driver_.has_value()});
  }

  [[nodiscard]] std::unique_ptr<tune::ClockPin> pin_clocks(const std::vector<Device>& devices) const {
    if (!quicktune_.stabilize) return nullptr;
    if (devices.front().kind != DeviceKind::hip) {
      say("warning: --stablize_gpu pins only AMD GPUs, so the clock is left as it is");
      return nullptr;
    }
    ::setenv("HIP_FORCE_DEV_KERNARG", "1", 1);
    std::vector<int> gpus;
    for (const Device& device : devices) gpus.push_back(device.index);
    return std::make_unique<tune::ClockPin>(gpus);
  }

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
    settings.worker_body = [this](const Device& device) {
      return tune::run_this_program({"worker", "--device", id_of(device), "--round-us",
                                     fmt::format("{}", round_us()), "--spacers", spaced_ ? "1" : "0",
                                     "--iters", std::to_string(quicktune_.iters.value_or(0)), "--cold_iters",
                                     std::to_string(quicktune_.cold_iters.value_or(0))});
    };
    settings.search.top = exhaustive_ ? tune::SearchOptions::kAll : std::optional<std::size_t>(top_);
    settings.search.rounds = rounds_;
    // Requested rounds can be far longer than the usual ones.
    settings.timeout_seconds = timeout_.value_or(settings.timeout_seconds) +
                               3e-5 * round_us() * static_cast<double>(rounds_.value_or(0));
    if (!timeout_)
      settings.timeout_seconds +=
          static_cast<double>(quicktune_.iters.value_or(0) + quicktune_.cold_iters.value_or(0));
    return settings;
  }

  [[nodiscard]] double round_us() const { return round_us_.value_or(tune::ArenaOptions{}.round_us); }

  /// All that makes two runs' results differ in kind. Another build has other kernels.
  [[nodiscard]] std::string method(const Device& device) const {
    return fmt::format(
        "build={} device={} vendor={} top={} rounds={} round_us={} iters={} cold_iters={} pinned={} "
        "spaced={} library={}",
        tune::digest_of(read_file("/proc/self/exe", SIZE_MAX)),
        device.kind == DeviceKind::cpu ? "cpu" : "gpu", environment::vendor(),
        exhaustive_ ? -1 : top_.value_or(0), rounds_.value_or(0), round_us(), quicktune_.iters.value_or(-1),
        quicktune_.cold_iters.value_or(-1), quicktune_.stabilize, spaced_,
        driver_ ? driver_->library().name() : "own");
  }

  InputFlags input_;
  QuickTuneFlags quicktune_;
  std::optional<tune::Driver> driver_;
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
