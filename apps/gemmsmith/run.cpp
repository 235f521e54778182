#include <algorithm>
#include <cstdlib>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "gemmsmith/table.hpp"
#include "runtime/tuning_table.hpp"
#include "tune/folder.hpp"
#include "watched_run.hpp"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHipblasltOverrides = "HIPBLASLT_TUNING_OVERRIDE_FILE";

bool is_hipblaslt_tuning_file(const fs::path& path) {
  std::string start(kRevisionLabel.size() + kOwnRevision.size(), '\0');
  open_input(path).read(start.data(), std::ssize(start));
  return start.starts_with(kRevisionLabel) && !is_own_revision(start.substr(kRevisionLabel.size()));
}

bool is_hipblaslt_row(const TableRow& row) { return row.solution.starts_with("hipblaslt."); }

/// hipBLASLt reads only its own format, which `tune` writes beside the table.
fs::path tuning_file_beside(const fs::path& table) {
  fs::path path = table.parent_path() / "tuning.txt";
  if (!fs::exists(path))
    refuse("{} holds hipBLASLt's solutions, which apply through {}; that is missing", table.string(),
           path.string());
  return path;
}

class Run final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "run"; }
  [[nodiscard]] std::string summary() const override {
    return "Run an unmodified program on the tuned kernels";
  }
  Options options() override {
    return {{"--table", &table_, "A table, a folder that tune wrote, or a tuning file of hipBLASLt", true},
            {"-o,--log", &log_, "Also record the calls, as capture does, for verify"}};
  }
  std::vector<std::string>* program() override { return &command_; }

  Exit run() override {
    apply_table();
    WatchedRun watched;
    if (!log_.empty()) watched.log_to("--log", log_);
    const Exit status = watched.run(command_);
    const intercept::Tally& tally = watched.tally();
    if (tally.calls() > 0) {
      fmt::print(stderr, "gemmsmith: {}\ngemmsmith: {}\n", tally.calls_text(), tally.hits_text());
    } else if (std::getenv(kHipblasltOverrides) != nullptr) {
      fmt::print(stderr, "gemmsmith: hipBLASLt was given the table, and does not report its hits\n");
    } else {
      fmt::print(stderr, "gemmsmith: 0 hits, 0 misses: no call of a dynamically linked cuBLAS was seen\n");
    }
    return status;
  }

 private:
  /// A bad table is refused before the program starts.
  void apply_table() const {
    if (table_.empty()) refuse("--table is empty, but must name a file");
    const fs::path given = tune::table_at(table_);
    const fs::path path = fs::absolute(given);
    if (fs::exists(path) && !fs::is_regular_file(path))
      refuse("--table is {}, but must be a file that every process can read", table_);
    if (is_hipblaslt_tuning_file(given)) {
      ::setenv(kHipblasltOverrides, path.c_str(), 1);
      return;
    }
    const std::vector<TableRow> rows = Table::load(given).rows();
    if (rows.empty()) fmt::print(stderr, "gemmsmith: warning: {} has no rows\n", table_);
    if (std::ranges::any_of(rows, is_hipblaslt_row))
      ::setenv(kHipblasltOverrides, tuning_file_beside(path).c_str(), 1);
    if (path.string().find(':') != std::string::npos)
      refuse("--table is {}, but GEMMSMITH_TABLE cannot hold a path with a colon", path.string());
    ::setenv("GEMMSMITH_TABLE", path.c_str(), 1);
  }

  std::string table_;
  std::string log_;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace gemmsmith::cli
