#include "compat/hipblaslt/driver.hpp"

#include <unistd.h>

#include <algorithm>

#include "compat/hipblaslt/clock_pin.hpp"
#include "compat/hipblaslt/output.hpp"
#include "compat/hipblaslt/tuning_file.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/program.hpp"
#include "io/text.hpp"
#include "measure/evidence.hpp"
#include "measure/timer.hpp"
#include "runtime/prediction.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith::hipblaslt {
namespace {

using io::value_in;
using workload::HipblasltCall;
using Words = std::vector<std::string>;

/// This is the version in ROCm 6.4.
constexpr int kOldestVersion = 1200;

struct Counts {
  std::int64_t cold;
  std::int64_t timed;
};

Counts usual_counts(const HipblasltCall& call) {
  const double size = call.flops() / 2 / (1 << 20);
  if (size <= 4000) return {200, 100};
  return size <= 80'000 ? Counts{50, 20} : Counts{10, 2};
}

Counts counts_of(const BenchCommands& commands, const HipblasltCall& call, std::int64_t least_timed = 1) {
  const Counts usual = usual_counts(call);
  return {commands.cold_iterations.value_or(usual.cold),
          commands.iterations.value_or(std::max(usual.timed, least_timed))};
}

Words command(const std::string& program, const HipblasltCall& call, const char* method, Counts counts,
              const Words& more) {
  Words words = call.flags();
  words.insert(words.begin(), program);
  words.insert(words.end(),
               {"--algo_method", method, "--cold_iters", std::to_string(counts.cold), "--iters",
                std::to_string(counts.timed), "--rotating", "512", "--flush", "--print_kernel_info"});
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

/// Logging would slow the bench and overwrite the user's log, and an override would taint the baseline.
io::Program on_gpu(Words words, int gpu, double patience_seconds) {
  io::Program program{.words = std::move(words), .patience_seconds = patience_seconds};
  for (const char* name : {"HIPBLASLT_LOG_MASK", "HIPBLASLT_LOG_LEVEL", "HIPBLASLT_LOG_FILE",
                           "HIPBLASLT_TUNING_FILE", "HIPBLASLT_TUNING_OVERRIDE_FILE", "HIPBLASLT_TUNING_MODE",
                           "HIPBLASLT_TUNING_CACHE_PATH", "GEMMSMITH_LOG", "GEMMSMITH_TABLE"})
    program.environment[name] = std::nullopt;
  program.environment["HIP_VISIBLE_DEVICES"] = behind_mask("HIP_VISIBLE_DEVICES", std::to_string(gpu));
  return program;
}

/// The bench's own verdict allows each element an error of 10%. That is too much for the whole of D, and less
/// than one step of an 8-bit float.
std::string find_fault(const Block& checked, const HipblasltCall& call) {
  const std::string_view error = value_in(checked.columns, "norm_error");
  if (error.empty()) return "the bench printed no norm_error";
  const bool is_coarse = bits_of(call.blas.d.type) == 8;
  const bool is_fine =
      bits_of(call.blas.a.type) >= 32 && bits_of(call.blas.d.type) >= 32 && !call.blas.numerics.tf32;
  const double limit = is_coarse ? 0.125 : (is_fine ? 1e-3 : 0.02);
  if (!(to_real(error).value_or(1) <= limit)) return fmt::format("norm_error is {}", excerpt(error));
  return !is_coarse && value_in(checked.columns, "atol") == "failed" ? "some elements are wrong" : "";
}

/// One problem's runs of the bench.
class Trial {
 public:
  Trial(const DriverOptions& options, const Library& library, int gpu, const tune::Assignment& assignment,
        const std::function<bool()>& should_stop)
      : options_(options),
        library_(library),
        gpu_(gpu),
        should_stop_(should_stop),
        is_heavy_(assignment.share >= 1),
        call_(HipblasltCall::of(assignment.job.problem, assignment.job.bench_line)),
        result_{.problem = assignment.job.problem} {}

  measure::Result run() && {
    try {
      decide();
    } catch (const Error& error) {
      result_.failure = error.what();
    }
    return std::move(result_);
  }

 private:
  struct Answer {
    std::vector<Block> blocks;
    std::string trouble;  ///< It is never empty if `blocks` is.
  };

  Answer ask(const Words& words, double oracle_seconds = 0) const {
    // These rates are far below any GPU's, so that only a hung bench runs out of time.
    const Counts counts = counts_of(options_.commands, call_, 10);
    const double launches = static_cast<double>(counts.cold + counts.timed);
    const double allowance = call_.bytes() / 2e7 + launches * call_.flops() / 1e11 + oracle_seconds;
    io::Program program = on_gpu(words, gpu_, options_.timeout_seconds + allowance);
    program.should_stop = should_stop_;
    const io::ProgramResult finished = io::run(program);
    Answer answer{parse_output(finished.output).blocks, finished.failure.empty() ? "" : finished.cause()};
    if (!answer.blocks.empty()) return answer;
    if (contains(to_lower(finished.errors + finished.output), "no solution found")) {
      answer.trouble = "no solution";
    } else if (finished.failure.empty()) {
      answer.trouble = fmt::format("no result in the bench's output{}{}", finished.errors.empty() ? "" : ": ",
                                   finished.cause());
    }
    return answer;
  }

  [[nodiscard]] std::string name_of(const Block& block) const {
    return is_own_revision(library_.revision) ? block.solution_name
                                              : fmt::format("hipblaslt.{}", block.index);
  }

  /// The solution's result, unless it fails or the bench runs another.
  std::optional<Block> run_one(const Block& solution, const Words& words, double oracle_seconds = 0) {
    const Answer answer = ask(words, oracle_seconds);
    if (answer.trouble.empty() && answer.blocks.front().index == solution.index) return answer.blocks.front();
    note_fault(name_of(solution), answer.trouble.empty() ? "the bench ran another solution" : answer.trouble);
    return std::nullopt;
  }

  void note_fault(const std::string& who, const std::string& fault) {
    result_.faults += who + ": " + fault + '\n';
  }

  std::optional<Block> time(const Block& solution) {
    return run_one(solution, options_.commands.time(call_, solution.index));
  }

  bool passes_check(const Block& solution) {
    const auto checked =
        run_one(solution, options_.commands.check(call_, solution.index), call_.flops() / 1e9);
    const std::string fault = checked ? find_fault(*checked, call_) : "";
    if (!fault.empty()) note_fault(name_of(solution), "failed the check: " + fault);
    return checked && fault.empty();
  }

  /// The search's fastest, ranked again by times of their own: the least of many noisy times is too low.
  std::vector<Block> challengers_of(const Block& baseline) {
    auto [found, trouble] = ask(options_.commands.search(call_));
    if (found.empty()) throw Error("the search failed: " + trouble);
    if (!trouble.empty())
      note_fault(fmt::format("the search's candidates after {}", name_of(found.back())), trouble);
    result_.candidates = result_.timed = std::ssize(found);
    std::ranges::stable_sort(found, {}, &Block::us);
    std::vector<Block> challengers;
    const std::size_t wanted = is_heavy_ ? 4 : 2;
    for (std::size_t rank = 0; rank < std::min(found.size(), 2 * wanted) && challengers.size() < wanted;
         ++rank) {
      if (found[rank].index == baseline.index || !can_override(found[rank].index)) continue;
      if (const std::optional<Block> timed = time(found[rank])) challengers.push_back(*timed);
    }
    std::ranges::stable_sort(challengers, {}, &Block::us);
    return challengers;
  }

  std::vector<measure::Timing> time_in_turn(const std::vector<Block>& finalists) {
    std::vector<std::vector<double>> samples(finalists.size());
    for (int round = 0; round < options_.rounds.value_or(measure::kLeastRounds); ++round) {
      for (std::size_t i = 0; i < finalists.size(); ++i) {
        const std::optional<Block> timed = time(finalists[i]);
        if (!timed) return {{.error = name_of(finalists[i]) + " has failed"}};
        samples[i].push_back(timed->us);
      }
    }
    std::vector<measure::Timing> timings;
    for (const std::vector<double>& each : samples) timings.push_back(measure::summarize(each));
    return timings;
  }

  /// Takes the baseline, and then its challenger if it has one. Nothing if one fails.
  std::optional<std::vector<measure::Timing>> last_pass(const std::vector<Block>& finalists) {
    const std::vector<measure::Timing> timings = measure::gather_evidence(
        [&] { return time_in_turn(finalists); }, finalists.size() - 1, 0, [] { return true; });
    return timings.front().error.empty() ? std::optional(timings) : std::nullopt;
  }

  void decide() {
    const Answer first = ask(options_.commands.baseline(call_));
    if (!first.trouble.empty()) throw Error("the baseline failed: " + first.trouble);
    const Block& baseline = first.blocks.front();
    result_.baseline = {name_of(baseline), baseline.us};

    std::optional<bool> baseline_is_right;
    const auto may_keep_baseline = [&] {
      if (!baseline_is_right) baseline_is_right = passes_check(baseline);
      return *baseline_is_right;
    };
    for (const Block& challenger : challengers_of(baseline)) {
      const auto timings = last_pass({baseline, challenger});
      if (!timings) continue;
      const measure::Timing& before = timings->front();
      result_.spread = timings->back().spread;
      if (!measure::is_clearly_faster(timings->back(), before) && may_keep_baseline())
        return record(baseline, before, before);
      if (passes_check(challenger)) return record(challenger, timings->back(), before);
    }
    const auto timings = may_keep_baseline() ? last_pass({baseline}) : std::nullopt;
    if (!timings) throw Error("no candidate works; " + result_.faults.substr(0, result_.faults.find('\n')));
    result_.spread = 0;
    record(baseline, timings->front(), timings->front());
  }

  void record(const Block& winner, const measure::Timing& timing, const measure::Timing& baseline) {
    result_.baseline.us = baseline.us;
    result_.tuned = {name_of(winner), timing.us};
    result_.spread = std::max(result_.spread, baseline.spread);
    if (is_own_revision(library_.revision)) return;

    // The bench's own words are kept, since it turns some types into the GPU's variants of them.
    io::Columns row;
    for (const auto& [name, value] : winner.columns) {
      const bool is_rate = name.starts_with("hipblaslt-G");
      const double rate = to_real(value).value_or(0) * winner.us / timing.us;
      if (name == "us" || is_rate) {
        row.emplace_back(name, fmt::format("{:g}", is_rate ? rate : timing.us));
      } else if (!name.ends_with("lution_index") && name != "kernel_name") {
        row.emplace_back(name, value);
      }
    }
    row.emplace_back("solution_index", std::to_string(winner.index));
    if (library_.names_kernels) row.emplace_back("kernel_name", winner.kernel_name);
    row.insert(row.end(), {{"gcnArchName", library_.arch}, {"CUs", library_.compute_units}});
    result_.tuning_row = entry_text(row);
  }

  const DriverOptions& options_;
  const Library& library_;
  int gpu_;
  const std::function<bool()>& should_stop_;
  bool is_heavy_;
  HipblasltCall call_;
  measure::Result result_;
};

/// Runs the bench with a tuning file of its own, and returns the row that it wrote there, if any.
io::Columns run_for_row(io::Program program, io::ProgramResult& finished) {
  std::string path = (std::filesystem::temp_directory_path() / "gemmsmith-probe-XXXXXX").string();
  const int descriptor = ::mkstemp(path.data());
  if (descriptor < 0) throw Error(fmt::format("{}: cannot be written: {}", path, last_system_error()));
  ::close(descriptor);
  program.environment["HIPBLASLT_TUNING_FILE"] = path;
  finished = io::run(program);
  std::vector<io::Columns> rows;
  try {
    rows = TuningFile::load(path).rows;
  } catch (const InputError&) {
    rows.clear();
  }
  ::unlink(path.c_str());
  return rows.empty() ? io::Columns{} : rows.front();
}

}  // namespace

Words BenchCommands::baseline(const HipblasltCall& call) const {
  return command(program, call, "heuristic", counts_of(*this, call), {"--requested_solution", "1"});
}

Words BenchCommands::search(const HipblasltCall& call) const {
  return command(program, call, "heuristic", counts_of(*this, call),
                 {"--requested_solution", std::to_string(requested), "--skip_slow_solution_ratio", "0.8"});
}

Words BenchCommands::time(const HipblasltCall& call, std::int64_t index) const {
  return command(program, call, "index", counts_of(*this, call, 10),
                 {"--solution_index", std::to_string(index)});
}

Words BenchCommands::check(const HipblasltCall& call, std::int64_t index) const {
  return command(program, call, "index", {0, 1}, {"--solution_index", std::to_string(index), "-v"});
}

Driver::Driver(DriverOptions options, const std::vector<int>& gpus) : options_(std::move(options)) {
  for (const int gpu : gpus) devices_.push_back(probe(gpu));
}

Device Driver::probe(int gpu) {
  const std::string& bench = options_.commands.program;
  const HipblasltCall tiny = HipblasltCall::of(make_problem(64, 64, 64, Precision::f16));
  const Words words = command(bench, tiny, "heuristic", {0, 1}, {"--requested_solution", "1"});
  io::ProgramResult finished;
  const io::Columns row = run_for_row(on_gpu(words, gpu, options_.timeout_seconds), finished);
  const Output output = parse_output(finished.output);
  if (output.version > 0 && output.version < kOldestVersion)
    refuse("{} has hipBLASLt version {}, but tuning needs that of ROCm 6.4 or later", bench, output.version);
  if (output.revision.empty() || output.device.empty()) {
    throw Error(fmt::format("{} does not name its git version and GPU {}{}{}", bench, gpu,
                            finished.cause().empty() ? "" : ": ", finished.cause()));
  }
  library_ = {output.version, output.revision, output.arch};
  if (const std::string_view units = value_in(row, "CUs"); !units.empty()) library_.compute_units = units;
  library_.names_kernels = !value_in(row, "kernel_name").empty();

  const std::optional<model::Profile> profile = profile_named(output.device);
  Device device = profile ? profile->device : Device{.name = output.device};
  device.kind = DeviceKind::hip;
  device.index = gpu;
  device.arch = output.arch;
  device.compute_units = to_integer<int>(library_.compute_units).value_or(0);
  return device;
}

measure::Result Driver::tune(const Device& device, const tune::Assignment& assignment,
                             const std::function<bool()>& should_stop) const {
  return Trial(options_, library_, device.index, assignment, should_stop).run();
}

}  // namespace gemmsmith::hipblaslt
