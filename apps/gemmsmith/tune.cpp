#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "compat/hipblaslt/clock_pin.hpp"
#include "compat/quicktune/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "input_flags.hpp"
#include "io/messages.hpp"
#include "model/calibrated.hpp"
#include "quicktune_flags.hpp"
#include "runtime/environment.hpp"
#include "runtime/tuning_table.hpp"
#include "tune/conditions.hpp"
#include "tune/method.hpp"
#include "tune/tuner.hpp"
#include "workload/model_reader.hpp"

namespace gemmsmith::cli {
namespace {

constexpr std::size_t kProblemsShown = 40;

std::atomic<bool> interrupted = false;

/// A second signal ends the program at once.
void interrupt(int signal) {
  interrupted = true;
  std::signal(signal, SIG_DFL);
}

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
    workload::Reading reading = input_.read();
    if (reading.workload.entries().empty()) refuse("the input holds no GEMM that gemmsmith can run");
    const workload::Caller caller = workload::parse_caller(input_.caller);
    spaced_ |= tune::comes_from_cublas_program(reading.workload) || caller == workload::Caller::cublas ||
               caller == workload::Caller::transformers;
    choose_devices(settings);
    if (caller == workload::Caller::optimize && settings.devices.front().kind == DeviceKind::cpu)
      workload::add_mapped_weights(reading.workload);
    settings.arena = method().arena_options();
    settings.timeout_seconds = method().timeout_seconds(timeout_);
    const tune::JobList list = job_list(reading, settings.devices.front());

    const tune::Folder folder(output_, extra_files(settings.devices.front()));
    folder.prepare(input_.paths());
    const std::unique_ptr<hipblaslt::ClockPin> pin = pin_clocks(settings.devices);
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
    // A limit on the size of files then fails a write, like a full disk.
    std::signal(SIGXFSZ, SIG_IGN);
    const report::Analysis analysis = tune::tune(list, folder, settings);

    fmt::print("{}", json_ ? to_json(analysis) : to_text(analysis, kProblemsShown));
    std::fflush(stdout);
    for (const std::string& warning : analysis.warnings) io::say("warning: " + warning);
    // With more shards than problems, some have nothing to do.
    const bool is_in_vain = analysis.measured == 0 &&
                            !tune::jobs_of(settings.shard, list.jobs, settings.devices.front().kind).empty();
    if (is_in_vain) {
      io::say(analysis.failed > 0 || !budget_ ? "nothing was measured"
                                              : "nothing was measured within --budget");
    } else {
      io::say(fmt::format("done in {:.1f} s; see {}, and apply the result with\n  {}",
                          measure::seconds_now() - settings.start, folder.report().string(),
                          folder.applying_line()));
    }
    if (interrupted) io::say("interrupted; the same command resumes");
    return interrupted || is_in_vain || analysis.failed + analysis.failed_swizzled > 0 ? Exit::failed
                                                                                       : Exit::done;
  }

 private:
  [[nodiscard]] bool is_quicktune() const { return !input_.input_file.empty() || quicktune_.any(); }

  void adopt_quicktune_flags() {
    quicktune_.settle();
    device_ = quicktune_.device_for(device_, is_quicktune());
    input_.takes_only_blas = is_quicktune() || device_.starts_with("hipblaslt");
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

  [[nodiscard]] hipblaslt::BenchCommands bench_commands() const {
    return {device_.starts_with("hipblaslt") ? quicktune_.find_bench() : "gemmsmith-bench",
            exhaustive_ ? -1 : top_.value_or(hipblaslt::BenchCommands{}.requested), quicktune_.cold_iters,
            quicktune_.iters};
  }

  void choose_devices(tune::TuneOptions& settings) {
    if (!device_.starts_with("hipblaslt")) {
      const bool picks_gpu = device_ == "auto" && settings.shard.count > 1;
      settings.devices = picks_gpu ? std::vector{tune::slurm_device(std::getenv)} : find_devices(device_);
      for (Device& device : settings.devices) device = model::as_calibrated(device);
      return;
    }
    const hipblaslt::DriverOptions options{bench_commands(), rounds_,
                                           timeout_.value_or(hipblaslt::DriverOptions{}.timeout_seconds)};
    settings.devices = driver_.emplace(options, hipblaslt_gpus(device_)).devices();
    for (const Device& device : settings.devices) require_one_kind(settings.devices.front(), device);
    settings.tune_outside = std::bind_front(&hipblaslt::Driver::tune, &*driver_);
    io::say(fmt::format("driving {}, which has hipBLASLt {}", options.commands.program,
                        driver_->library().name()));
    if (std::getenv("HIPBLASLT_TUNING_FILE") != nullptr)
      io::say("HIPBLASLT_TUNING_FILE is left alone; the winners go to the output folder");
  }

  tune::JobList job_list(const workload::Reading& reading, const Device& device) {
    if (buckets_) jobs_.ladder_top = max_tokens_.value_or(4096);
    tune::JobList list{workload::make_jobs(reading.workload, jobs_),
                       device.name,
                       method().describe(device),
                       jobs_.swizzle,
                       tune::conditions_of(device),
                       reading.left_out(),
                       reading.trace.value_or(workload::TraceTotals{})};
    list.trace_is_comparable = list.trace.may_come_from(device);
    if (driver_) quicktune::drop_what_hipblaslt_cannot_swizzle(list.jobs);
    return list;
  }

  [[nodiscard]] tune::Folder::ExtraFiles extra_files(const Device& device) const {
    // The variable alone would not reach a program's calls of cuBLAS.
    if (!is_quicktune() && device.kind == DeviceKind::cuda) return {.applying_variable = ""};
    if (!driver_ && !is_quicktune()) return {};
    const hipblaslt::Library library =
        driver_ ? driver_->library() : hipblaslt::Library{.revision = std::string(kOwnRevision)};
    return quicktune::extra_files(
        {output_, input_.paths().front(), bench_commands(), library, device, driver_.has_value()});
  }

  [[nodiscard]] std::unique_ptr<hipblaslt::ClockPin> pin_clocks(const std::vector<Device>& devices) const {
    if (!quicktune_.stabilize) return nullptr;
    if (devices.front().kind != DeviceKind::hip) {
      io::say("warning: --stablize_gpu pins only AMD GPUs, so the clock is left as it is");
      return nullptr;
    }
    return hipblaslt::pin_clocks(devices);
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
        .say = io::say};
    settings.search.top = exhaustive_ ? tune::SearchOptions::kAll : std::optional<std::size_t>(top_);
    settings.search.rounds = rounds_;
    return settings;
  }

  [[nodiscard]] tune::Method method() const {
    return {.top = exhaustive_ ? -1 : top_.value_or(0),
            .rounds = rounds_.value_or(0),
            .round_us = round_us_.value_or(tune::Method{}.round_us),
            .launches = quicktune_.iters,
            .cold_launches = quicktune_.cold_iters,
            .pins_clocks = quicktune_.stabilize,
            .spaced = spaced_,
            .library = driver_ ? driver_->library().name() : tune::Method{}.library};
  }

  InputFlags input_;
  QuickTuneFlags quicktune_;
  std::optional<hipblaslt::Driver> driver_;
  workload::JobOptions jobs_;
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
