#include <cstdlib>

#include "command.hpp"
#include "compat/hipblaslt/override_file.hpp"
#include "core/refuse.hpp"
#include "gemmsmith/table.hpp"
#include "intercept/watched_run.hpp"
#include "preload_library.hpp"
#include "tune/folder.hpp"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;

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
    intercept::WatchedRun watched;
    if (!log_.empty()) watched.log_to("--log", log_);
    const auto status = static_cast<Exit>(watched.run(command_, find_preload_library()));
    const Tally& tally = watched.tally();
    if (tally.own_calls() > 0) fmt::print(stderr, "gemmsmith: {}\n", tally.own_text());
    if (tally.calls() > 0) {
      fmt::print(stderr, "gemmsmith: {}\ngemmsmith: {}\n", tally.calls_text(), tally.hits_text());
    } else if (std::getenv(hipblaslt::kOverrideVariable) != nullptr) {
      fmt::print(stderr, "gemmsmith: hipBLASLt was given the table, and does not report its hits\n");
    } else if (tally.own_calls() == 0) {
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
    if (hipblaslt::is_vendors_tuning_file(given)) {
      ::setenv(hipblaslt::kOverrideVariable, path.c_str(), 1);
      return;
    }
    const Table table = Table::load(given);
    if (table.empty()) fmt::print(stderr, "gemmsmith: warning: {} has no rows\n", table_);
    if (const auto file = hipblaslt::override_file_for(table, path))
      ::setenv(hipblaslt::kOverrideVariable, file->c_str(), 1);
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
