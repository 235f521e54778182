#include "tune/folder.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/program.hpp"
#include "report/html.hpp"
#include "runtime/table_file.hpp"
#include "tune/analyze.hpp"
#include "tune/tables.hpp"

namespace gemmsmith::tune {
namespace {

namespace fs = std::filesystem;

using Place = std::tuple<std::string, std::string, std::int64_t>;

Place place_of(const TableRow& row) { return {row.device, row.key, row.m}; }

/// Of results for one row, the one that comes last has the say.
std::vector<const measure::Result*> in_rising_precedence(const JournalContents& journals,
                                                         const report::Analysis& analysis) {
  std::vector<const measure::Result*> results;
  for (const measure::Result& result : journals.results) {
    if (result.ok()) results.push_back(&result);
  }
  // Problems that differ only in strides share a row, which goes to the one that takes the most time.
  std::multimap<double, const measure::Result*> lightest_first;
  for (const report::Finding& finding : analysis.findings) {
    if (!finding.ok()) continue;
    lightest_first.emplace(finding.calls() * finding.result->baseline.us, &*finding.result);
    if (finding.swizzled) lightest_first.emplace(0, &*finding.swizzled);
  }
  for (const auto& [time, result] : lightest_first) results.push_back(result);
  std::ranges::stable_sort(results, {}, &measure::Result::is_steady);
  return results;
}

Table table_of(const Table& earlier, const JournalContents& journals, const report::Analysis& analysis,
               double started_at) {
  Table table;
  table.shards = earlier.shards;
  table.shards.insert(journals.finished_shards.begin(), journals.finished_shards.end());
  std::set<std::tuple<Place, std::string, double>> journalled;
  std::set<Place> measured_anew;
  for (const measure::Result* result : in_rising_precedence(journals, analysis)) {
    const TableRow row = row_of(*result);
    journalled.emplace(place_of(row), row.solution, row.us);
    if (result->is_steady() && result->finished_at >= started_at) measured_anew.insert(place_of(row));
    table.add(row);
  }
  for (const TableRow& row : earlier.rows()) {
    if (!journalled.contains({place_of(row), row.solution, row.us}) && !measured_anew.contains(place_of(row)))
      table.add(row);
  }
  return with_disjoint_ranges(table);
}

}  // namespace

std::optional<workload::Workload> tuned_problems_at(const fs::path& path) {
  workload::Workload problems;
  if (std::error_code ignored; fs::exists(Folder(path).job_list(), ignored)) {
    for (const report::Finding& each : Folder(path).analyze().findings)
      problems.add(each.job.problem, each.job.count);
    return problems;
  }
  if (peek_file(path).find("gemmsmith-table") == std::string::npos) return std::nullopt;
  for (const TableRow& row : Table::load(path).rows()) {
    const Problem problem = parse_problem(fmt::format("m={} {}", row.m, row.key));
    validate(problem);
    problems.add(problem, 1);
  }
  return problems;
}

fs::path table_at(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? Folder(path).table() : path;
}

fs::path Folder::journal(const Shard& shard) const {
  return path_ / (shard.count == 1 ? "journal.jsonl"
                                   : fmt::format("journal-{}-of-{}.jsonl", shard.index, shard.count));
}

void Folder::prepare(const std::vector<std::string>& inputs) const {
  std::error_code error;
  std::vector<std::string> names = extra_files_.names;
  names.insert(names.end(), extra_files_.added_names.begin(), extra_files_.added_names.end());
  std::vector<fs::path> outputs{path_, table(), csv(), report()};
  for (const std::string& name : names) outputs.push_back(path_ / name);
  for (const fs::path& output : outputs) {
    for (const std::string& input : inputs) {
      if (fs::equivalent(input, output, error))
        refuse("{} is an input, and would be written to; choose another folder with -o", input);
    }
  }
  check_signature(job_list(), fmt::format(R"({{"format": "{}")", JobList::kFormat), "from gemmsmith tune");
  check_signature(csv(), "m,n,k,dtype,details,count,status,", "from gemmsmith tune");
  check_signature(report(), "<title>gemmsmith tuning report</title>", "from gemmsmith tune");
  static_cast<void>(table_at_destination(table()));
  if (holds_data(job_list())) static_cast<void>(JobList::load(job_list()));
  if (fs::is_directory(path_, error)) static_cast<void>(read_journals());
  for (const std::string& name : names) {
    // A file system or a copy may have lost the stamps, which the list of jobs then shows.
    const bool needs_stamp =
        std::ranges::count(extra_files_.names, name) != 0 && has_stamp(job_list(), JobList::kFormat);
    if (holds_data(path_ / name) &&
        (!holds_data(job_list()) || (needs_stamp && !has_stamp(path_ / name, ExtraFiles::kStamp))))
      refuse("{} is not from gemmsmith tune, and would be replaced; choose another output",
             (path_ / name).string());
  }
  // Several shards may be making it at once.
  fs::create_directories(path_, error);
  if (std::error_code ignored; !fs::is_directory(path_, ignored))
    refuse("{}: cannot be made a folder: {}", path_.string(), error ? error.message() : "it is a file");
}

void Folder::begin(const JobList& list) const {
  extra_files_.begin(list);
  list.save(job_list());
}

JournalContents Folder::read_journals() const {
  JournalContents contents;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("journal") && name.ends_with(".jsonl")) contents.read(entry.path());
  }
  std::ranges::stable_sort(contents.results, {}, &measure::Result::finished_at);
  return contents;
}

report::Analysis Folder::analyze() const {
  std::error_code error;
  if (!fs::exists(path_, error)) refuse("{}: no such folder", path_.string());
  if (!fs::is_directory(path_, error))
    refuse("{}: is a file, but must be the folder that tune wrote", path_.string());
  if (!fs::exists(job_list(), error))
    refuse("{}: holds no tuning run: it has no {}", path_.string(), job_list().filename().string());
  return tune::analyze(JobList::load(job_list()), read_journals());
}

report::Analysis Folder::publish(const JobList& list, double started_at) const {
  // The shard that comes last then writes last, and has read all the others' results.
  const io::FileLock lock(path_ / ".lock", true);
  const JournalContents journals = read_journals();
  report::Analysis analysis = tune::analyze(list, journals);
  extra_files_.write(analysis);
  table_of(table_at_destination(table()), journals, analysis, started_at).save(table());
  write_file(csv(), to_csv(analysis));
  write_file(report(), report::to_html(analysis, applying_line()));
  return analysis;
}

std::string Folder::applying_line() const {
  const std::string file =
      io::shell_quoted(fs::absolute(path_ / extra_files_.applied_file).lexically_normal().string());
  if (extra_files_.applying_variable.empty())
    return fmt::format("gemmsmith run --table {} -- ./your_program", file);
  return fmt::format("{}={} ./your_program", extra_files_.applying_variable, file);
}

}  // namespace gemmsmith::tune
