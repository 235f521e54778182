#include "tune/folder.hpp"

#include <algorithm>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "tune/report.hpp"
#include "tune/tables.hpp"

namespace gemmsmith::tune {
namespace {

namespace fs = std::filesystem;

/// Winners of earlier runs in the folder stay, unless this run has one for the same row.
Table table_of(const JournalContents& journals, const Analysis& analysis) {
  Table table;
  table.shards = journals.finished_shards;
  for (const Result& result : journals.results) {
    if (result.ok()) table.add(row_of(result));
  }
  // Problems that differ only in strides share a row, which goes to the one that takes the most time.
  std::multimap<double, const Result*> lightest_first;
  for (const Finding& finding : analysis.findings) {
    if (!finding.ok()) continue;
    lightest_first.emplace(finding.calls() * finding.result->baseline.us, &*finding.result);
    if (finding.swizzled) lightest_first.emplace(0, &*finding.swizzled);
  }
  for (const auto& [time, result] : lightest_first) table.add(row_of(*result));
  return with_disjoint_ranges(table);
}

}  // namespace

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '_' || c == '-';
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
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
  std::vector<fs::path> outputs{path_, table(), csv(), report()};
  for (const std::string& name : companions_.names) outputs.push_back(path_ / name);
  for (const fs::path& output : outputs) {
    for (const std::string& input : inputs) {
      if (fs::equivalent(input, output, error))
        refuse("{} is an input, and would be written to; choose another folder with -o", input);
    }
    if (output != path_ && fs::exists(output, error) && !fs::exists(job_list(), error))
      refuse("{} is not from gemmsmith tune, and would be replaced; choose another folder with -o",
             output.string());
  }
  // Several shards may be making it at once.
  fs::create_directories(path_, error);
  if (std::error_code ignored; !fs::is_directory(path_, ignored))
    refuse("{}: cannot be made a folder: {}", path_.string(), error ? error.message() : "it is a file");
}

JournalContents Folder::read_journals() const {
  JournalContents contents;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("journal") && name.ends_with(".jsonl")) contents.read(entry.path());
  }
  std::ranges::stable_sort(contents.results, {}, &Result::finished_at);
  return contents;
}

Analysis Folder::analyze() const {
  std::error_code error;
  if (!fs::exists(path_, error)) refuse("{}: no such folder", path_.string());
  if (!fs::is_directory(path_, error))
    refuse("{}: is a file, but must be the folder that tune wrote", path_.string());
  if (!fs::exists(job_list(), error))
    refuse("{}: holds no tuning run: it has no {}", path_.string(), job_list().filename().string());
  return Analysis(JobList::load(job_list()), read_journals());
}

Analysis Folder::publish(const JobList& list) const {
  // The shard that comes last then writes last, and has read all the others' results.
  const FileLock lock(path_ / ".lock", true);
  const JournalContents journals = read_journals();
  Analysis analysis(list, journals);
  companions_.write(analysis);
  table_of(journals, analysis).save(table());
  write_file(csv(), formats::to_csv(analysis.sheet()));
  write_file(report(), to_html(analysis, applying_line()));
  return analysis;
}

std::string Folder::applying_line() const {
  const std::string file =
      shell_quoted(fs::absolute(path_ / companions_.applied_file).lexically_normal().string());
  if (companions_.applying_variable.empty())
    return fmt::format("gemmsmith run --table {} -- ./your_program", file);
  return fmt::format("{}={} ./your_program", companions_.applying_variable, file);
}

}  // namespace gemmsmith::tune
