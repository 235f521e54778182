#include "compat/quicktune/files.hpp"

#include <algorithm>
#include <map>

#include "compat/hipblaslt/output.hpp"
#include "compat/hipblaslt/override_file.hpp"
#include "compat/hipblaslt/tuning_file.hpp"
#include "compat/quicktune/result_csv.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/problem_cells.hpp"
#include "io/program.hpp"
#include "io/text.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith::quicktune {
namespace {

namespace fs = std::filesystem;
using io::Columns;
using workload::HipblasltCall;

constexpr const char* kSwizzledFileName = "tuning_swizzled.txt";
constexpr const char* kResultName = "tuning_result.csv";
constexpr const char* kBaselineCommandsName = "baseline_reproduce_commands.log";
constexpr const char* kTuningCommandsName = "tuning_reproduce_commands.log";
constexpr std::size_t kMostWarnings = 10;

/// Returns a comment for a GEMM that the bench has no flags for.
std::string shell_line(const Problem& problem, const std::function<std::vector<std::string>()>& command) {
  try {
    std::string line;
    for (const std::string& word : command()) line += (line.empty() ? "" : " ") + io::shell_quoted(word);
    return line + '\n';
  } catch (const Unsupported& error) {
    return fmt::format("# {}: {}\n", io::label_of(problem), error.what());
  }
}

std::string index_of(const measure::Measured& measured, const measure::Result* result) {
  if (result == nullptr) return "NOT_REACHED";
  if (!measured) return contains(result->failure, "no solution") ? "NO_SOLUTION" : "PARSE_ERROR";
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

/// Whether hipBLASLt can swizzle these weights once A is transposed.
bool hipblaslt_can_swizzle(const Problem& problem) {
  const DType type = problem.b.type;
  return problem.a.order == Order::row_major &&
         (is_16bit(type) || type == DType::e4m3 || type == DType::e4m3_fnuz);
}

class Writer {
 public:
  Writer(const Run& run, report::Analysis& analysis) : run_(run), analysis_(analysis) {}

  void write() {
    std::vector<Result> results;
    std::string baselines;
    std::string searches;
    for (report::Finding& finding : analysis_.findings) {
      const workload::Job& job = finding.job;
      const measure::Result* const plain = finding.result ? &*finding.result : nullptr;
      const measure::Result* const tuned = is_swizzled(finding) ? &*finding.swizzled : plain;
      const HipblasltCall call = HipblasltCall::of(job.problem, job.bench_line);
      const HipblasltCall tuned_call =
          tuned != nullptr ? HipblasltCall::of(tuned->problem, job.bench_line) : call;
      const measure::Measured before = plain != nullptr ? plain->baseline : measure::Measured{};
      const measure::Measured after = tuned != nullptr ? tuned->tuned : measure::Measured{};
      results.push_back(
          {call, job.count, {before.us, index_of(before, plain)}, {after.us, index_of(after, tuned)}});
      baselines += shell_line(job.problem, [&] { return run_.commands.baseline(call); });
      searches += shell_line(job.problem, [&] { return run_.commands.search(tuned_call); });
      if (analysis_.swizzle) note_swizzle(finding, call);
    }
    constexpr std::string_view kStamp = tune::Folder::ExtraFiles::kStamp;
    write_file(run_.folder / kBaselineCommandsName, baselines, kStamp);
    write_file(run_.folder / kTuningCommandsName, searches, kStamp);
    write_file(run_.folder / kResultName, result_csv(results), kStamp);
    write_winners(hipblaslt::kTuningFileName, false);
    // The library's key has no swizzle, so those winners must not meet plain weights.
    if (analysis_.swizzle) write_winners(kSwizzledFileName, true);
    if (warnings_ > kMostWarnings)
      analysis_.warnings.push_back(
          fmt::format("and {} more: see the column 'note' of result.csv", warnings_ - kMostWarnings));
  }

 private:
  /// With any other layout the swizzled GEMM is not the program's call.
  static bool is_swizzled(const report::Finding& finding) {
    return finding.ok() && finding.swizzled && HipblasltCall::of(finding.job.problem).is_tn();
  }

  void warn(report::Finding& finding, const std::string& note) {
    finding.note += (finding.note.empty() ? "" : "; ") + note;
    if (++warnings_ <= kMostWarnings)
      analysis_.warnings.push_back(io::label_of(finding.job.problem) + ' ' + note);
  }

  void note_swizzle(report::Finding& finding, const HipblasltCall& call) {
    if (call.is_tn() && run_.is_hipblaslt && !hipblaslt_can_swizzle(finding.job.problem))
      warn(finding, "has weights of a type that hipBLASLt cannot swizzle");
    if (call.is_tn()) return;
    warn(finding, fmt::format("needs a layout change from {},{} to T,N before it can be swizzled",
                              call.blas.a.transposed ? 'T' : 'N', call.blas.b.transposed ? 'T' : 'N'));
  }

  [[nodiscard]] Columns row_of(const measure::Result& result, const HipblasltCall& call) const {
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
    std::vector<std::vector<report::Finding*>> groups;
    std::map<std::string, std::size_t> places;
    for (report::Finding& finding : analysis_.findings) {
      if (!finding.ok()) continue;
      const HipblasltCall call = HipblasltCall::of(finding.job.problem, finding.job.bench_line);
      const auto [place, is_new] = places.emplace(hipblaslt::override_key(call, positional), groups.size());
      (is_new ? groups.emplace_back() : groups[place->second]).push_back(&finding);
      if (positional && !swizzled && call.compute_type == "xf32_r")
        warn(finding, "has the compute type xf32_r, which ROCm 6.4 cannot read from a tuning file");
    }
    hipblaslt::TuningFile file{run_.library.revision, positional};
    std::vector<Columns> unsteady;
    for (std::vector<report::Finding*>& group : groups) {
      std::ranges::stable_sort(
          group, {}, [](const report::Finding* each) { return each->calls() * each->result->baseline.us; });
      for (report::Finding* finding : group) {
        const measure::Result& result =
            swizzled && is_swizzled(*finding) ? *finding->swizzled : *finding->result;
        (result.is_steady() ? file.rows : unsteady)
            .push_back(row_of(result, HipblasltCall::of(result.problem, finding->job.bench_line)));
        if (!swizzled && finding != group.back()) note_collision(*finding, *group.back());
      }
    }
    file.put_ahead(earlier_winners(run_.folder / name, file.revision).rows);
    file.put_ahead(unsteady);
    // Only a default wins with a negative index, and the library needs no row to choose it.
    std::erase_if(file.rows,
                  [](const Columns& row) { return io::value_in(row, "solution_index").starts_with('-'); });
    write_file(run_.folder / name, file.text());
  }

  void note_collision(report::Finding& finding, const report::Finding& heavier) {
    if (!run_.is_hipblaslt) return;
    const auto details_of = [](const report::Finding& each) {
      const std::string details = io::to_text(io::problem_cells(each.job.problem).back().second);
      return details.empty() ? "plain" : details;
    };
    warn(finding, fmt::format("({}) collides with the same product ({}) under hipBLASLt's key, and will run "
                              "its solution {} if that supports the call",
                              details_of(finding), details_of(heavier), heavier.result->tuned.solution));
  }

  const Run& run_;
  report::Analysis& analysis_;
  std::size_t warnings_ = 0;
};

}  // namespace

tune::Folder::ExtraFiles extra_files(const Run& run) {
  tune::Folder::ExtraFiles extra_files{
      .names = {kResultName, kBaselineCommandsName, kTuningCommandsName},
      .added_names = {hipblaslt::kTuningFileName, kSwizzledFileName},
      .begin =
          [run](const tune::JobList& list) {
            for (const char* const name : {hipblaslt::kTuningFileName, kSwizzledFileName})
              static_cast<void>(earlier_winners(run.folder / name, run.library.revision));
            write_unique_log(list.jobs, run.folder, run.input);
          },
      .write = [run](report::Analysis& analysis) { Writer(run, analysis).write(); }};
  if (!is_own_revision(run.library.revision)) {
    extra_files.applying_variable = hipblaslt::kOverrideVariable;
    extra_files.applied_file = hipblaslt::kTuningFileName;
  }
  return extra_files;
}

fs::path write_unique_log(const std::vector<workload::Job>& jobs, const fs::path& folder,
                          const std::string& input) {
  std::string text;
  for (const workload::Job& job : jobs) {
    if (job.count == 0 || job.swizzled) continue;
    text += !job.bench_line.empty() ? job.bench_line + '\n' : shell_line(job.problem, [&] {
      std::vector<std::string> words = HipblasltCall::of(job.problem).flags();
      words.insert(words.begin(), hipblaslt::BenchCommands{}.program);
      return words;
    });
  }
  const std::string name = fs::path(input).filename().string();
  const fs::path path = folder / ("unique_" + (name.empty() || name == "-" ? "input.log" : name));
  write_for_other_tool(path, text, "unique log");
  return path;
}

void drop_what_hipblaslt_cannot_swizzle(std::vector<workload::Job>& jobs) {
  std::erase_if(jobs,
                [](const workload::Job& job) { return job.swizzled && !hipblaslt_can_swizzle(job.problem); });
}

}  // namespace gemmsmith::quicktune
