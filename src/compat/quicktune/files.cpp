#include "tune/rocm/quicktune.hpp"

#include <algorithm>
#include <map>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "formats/hipblaslt/quicktune_csv.hpp"
#include "formats/hipblaslt/tuning_file.hpp"
#include "formats/problem_cells.hpp"
#include "formats/text.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith::tune {
namespace {

namespace fs = std::filesystem;
namespace hipblaslt = formats::hipblaslt;
using hipblaslt::Call;
using hipblaslt::Columns;

constexpr const char* kSwizzledFileName = "tuning_swizzled.txt";
constexpr const char* kResultName = "tuning_result.csv";
constexpr const char* kBaselineCommandsName = "baseline_reproduce_commands.log";
constexpr const char* kTuningCommandsName = "tuning_reproduce_commands.log";
constexpr std::size_t kMostWarnings = 10;

/// A comment, for a product that the bench has no flags for.
std::string shell_line(const Problem& problem, const std::function<std::vector<std::string>()>& command) {
  try {
    std::string line;
    for (const std::string& word : command()) line += (line.empty() ? "" : " ") + shell_quoted(word);
    return line + '\n';
  } catch (const Unsupported& error) {
    return fmt::format("# {}: {}\n", formats::label_of(problem), error.what());
  }
}

std::string index_of(const Measured& measured, const Result* result) {
  if (result == nullptr) return "NOT_REACHED";
  if (!measured) return formats::contains(result->failure, "no solution") ? "NO_SOLUTION" : "PARSE_ERROR";
  std::string_view name = measured.solution;
  return take_until(name, '.') == "hipblaslt" ? std::string(name)
                                              : std::to_string(solution_index(measured.solution));
}

/// Throws InputError for the file of another library, whose indices mean nothing to this one.
hipblaslt::TuningFile earlier_winners(const fs::path& path, const std::string& revision) {
  if (!holds_data(path)) return {};
  hipblaslt::TuningFile earlier = hipblaslt::TuningFile::load(path);
  if (earlier.revision != revision) {
    refuse("{} holds winners for {}, and would be replaced by those for {}; choose another output",
           path.string(), excerpt(earlier.revision), excerpt(revision));
  }
  return earlier;
}

class Writer {
 public:
  Writer(const QuickTuneRun& run, Analysis& analysis) : run_(run), analysis_(analysis) {}

  void write() {
    std::vector<hipblaslt::QuickTuneResult> results;
    std::string baselines;
    std::string searches;
    for (Finding& finding : analysis_.findings) {
      const Job& job = finding.job;
      const Result* const plain = finding.result ? &*finding.result : nullptr;
      const Result* const tuned = is_swizzled(finding) ? &*finding.swizzled : plain;
      const Call call = Call::of(job.problem, job.bench_line);
      const Call tuned_call = tuned != nullptr ? Call::of(tuned->problem, job.bench_line) : call;
      const Measured before = plain != nullptr ? plain->baseline : Measured{};
      const Measured after = tuned != nullptr ? tuned->tuned : Measured{};
      results.push_back(
          {call, job.count, {before.us, index_of(before, plain)}, {after.us, index_of(after, tuned)}});
      baselines += shell_line(job.problem, [&] { return run_.commands.baseline(call); });
      searches += shell_line(job.problem, [&] { return run_.commands.search(tuned_call); });
      if (analysis_.swizzle) note_swizzle(finding, call);
    }
    constexpr std::string_view kStamp = Folder::Companions::kStamp;
    write_file(run_.folder / kBaselineCommandsName, baselines, kStamp);
    write_file(run_.folder / kTuningCommandsName, searches, kStamp);
    write_file(run_.folder / kResultName, hipblaslt::result_csv(results), kStamp);
    write_winners(kTuningFileName, false);
    // The library's key has no swizzle, so those winners must not meet plain weights.
    if (analysis_.swizzle) write_winners(kSwizzledFileName, true);
    if (warnings_ > kMostWarnings)
      analysis_.warnings.push_back(
          fmt::format("and {} more: see the column 'note' of result.csv", warnings_ - kMostWarnings));
  }

 private:
  /// With any other layout the swizzled product is not the program's call.
  static bool is_swizzled(const Finding& finding) {
    return finding.ok() && finding.swizzled && Call::of(finding.job.problem).is_tn();
  }

  void warn(Finding& finding, const std::string& note) {
    finding.note += (finding.note.empty() ? "" : "; ") + note;
    if (++warnings_ <= kMostWarnings)
      analysis_.warnings.push_back(formats::label_of(finding.job.problem) + ' ' + note);
  }

  void note_swizzle(Finding& finding, const Call& call) {
    if (call.is_tn() && run_.is_hipblaslt && !hipblaslt_can_swizzle(finding.job.problem))
      warn(finding, "has weights of a type that hipBLASLt cannot swizzle");
    if (call.is_tn()) return;
    warn(finding, fmt::format("needs a layout change from {},{} to T,N before it can be swizzled",
                              call.blas.a.transposed ? 'T' : 'N', call.blas.b.transposed ? 'T' : 'N'));
  }

  [[nodiscard]] Columns row_of(const Result& result, const Call& call) const {
    if (std::string_view entry = result.tuning_row; !entry.empty()) {
      const std::string_view header = take_until(entry, '\n');
      return hipblaslt::columns_of(header, entry);
    }
    Columns row = call.columns();
    const Columns solution =
        hipblaslt::own_solution_columns(result.problem, result.tuned.solution, run_.device);
    row.emplace_back("us", fmt::format("{:g}", result.tuned.us));
    row.insert(row.end(), solution.begin(), solution.end());
    return row;
  }

  /// The library tries rows with one key from the last, so the problem that takes the most time goes there.
  void write_winners(const char* name, bool swizzled) {
    const bool positional = run_.library.is_positional();
    std::vector<std::vector<Finding*>> groups;
    std::map<std::string, std::size_t> places;
    for (Finding& finding : analysis_.findings) {
      if (!finding.ok()) continue;
      const Call call = Call::of(finding.job.problem, finding.job.bench_line);
      const auto [place, is_new] = places.emplace(hipblaslt::override_key(call, positional), groups.size());
      (is_new ? groups.emplace_back() : groups[place->second]).push_back(&finding);
      if (positional && !swizzled && call.compute_type == "xf32_r")
        warn(finding, "has the compute type xf32_r, which ROCm 6.4 cannot read from a tuning file");
    }
    hipblaslt::TuningFile file{run_.library.revision, positional};
    std::vector<Columns> unsteady;
    for (std::vector<Finding*>& group : groups) {
      std::ranges::stable_sort(group, {},
                               [](const Finding* each) { return each->calls() * each->result->baseline.us; });
      for (Finding* finding : group) {
        const Result& result = swizzled && is_swizzled(*finding) ? *finding->swizzled : *finding->result;
        (result.is_steady() ? file.rows : unsteady)
            .push_back(row_of(result, Call::of(result.problem, finding->job.bench_line)));
        if (!swizzled && finding != group.back()) note_collision(*finding, *group.back());
      }
    }
    file.put_ahead(earlier_winners(run_.folder / name, file.revision).rows);
    file.put_ahead(unsteady);
    // Only a default wins with a negative index, and the library needs no row to choose it.
    std::erase_if(file.rows, [](const Columns& row) {
      return hipblaslt::value_in(row, "solution_index").starts_with('-');
    });
    write_file(run_.folder / name, file.text());
  }

  void note_collision(Finding& finding, const Finding& heavier) {
    if (!run_.is_hipblaslt) return;
    const auto details_of = [](const Finding& each) {
      const std::string details = formats::to_text(formats::problem_cells(each.job.problem).back().second);
      return details.empty() ? "plain" : details;
    };
    warn(finding, fmt::format("({}) collides with the same product ({}) under hipBLASLt's key, and will run "
                              "its solution {} if that supports the call",
                              details_of(finding), details_of(heavier), heavier.result->tuned.solution));
  }

  const QuickTuneRun& run_;
  Analysis& analysis_;
  std::size_t warnings_ = 0;
};

}  // namespace

Folder::Companions quicktune_files(const QuickTuneRun& run) {
  Folder::Companions companions{
      .names = {kResultName, kBaselineCommandsName, kTuningCommandsName},
      .added_names = {kTuningFileName, kSwizzledFileName},
      .begin =
          [run](const JobList& list) {
            for (const char* const name : {kTuningFileName, kSwizzledFileName})
              static_cast<void>(earlier_winners(run.folder / name, run.library.revision));
            write_unique_log(list.jobs, run.folder, run.input);
          },
      .write = [run](Analysis& analysis) { Writer(run, analysis).write(); }};
  if (!is_own_revision(run.library.revision)) {
    companions.applying_variable = "HIPBLASLT_TUNING_OVERRIDE_FILE";
    companions.applied_file = kTuningFileName;
  }
  return companions;
}

fs::path write_unique_log(const std::vector<Job>& jobs, const fs::path& folder, const std::string& input) {
  std::string text;
  for (const Job& job : jobs) {
    if (job.count == 0 || job.swizzled) continue;
    text += !job.bench_line.empty() ? job.bench_line + '\n' : shell_line(job.problem, [&] {
      std::vector<std::string> words = Call::of(job.problem).flags();
      words.insert(words.begin(), BenchCommands{}.program);
      return words;
    });
  }
  const std::string name = fs::path(input).filename().string();
  const fs::path path = folder / ("unique_" + (name.empty() || name == "-" ? "input.log" : name));
  write_for_other_tool(path, text, "unique log");
  return path;
}

bool hipblaslt_can_swizzle(const Problem& problem) {
  const DType type = problem.b.type;
  return problem.a.order == Order::row_major &&
         (is_16bit(type) || type == DType::e4m3 || type == DType::e4m3_fnuz);
}

std::optional<fs::path> find_tuning_file(const fs::path& path) {
  std::error_code ignored;
  fs::path beside = path / kTuningFileName;
  if (!fs::is_directory(path, ignored)) {
    if (is_tuning_file(peek_file(path))) return path;
    if (path.filename() != Folder("").table()) return std::nullopt;
    beside = path.parent_path() / kTuningFileName;
  }
  return fs::exists(beside, ignored) ? std::optional(beside) : std::nullopt;
}

}  // namespace gemmsmith::tune
