#include <fmt/core.h>

#include "command.hpp"
#include "core/files.hpp"
#include "runtime/table_file.hpp"
#include "tune/folder.hpp"
#include "tune/tables.hpp"

namespace gemmsmith::cli {
namespace {

class Merge final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "merge"; }
  [[nodiscard]] std::string summary() const override {
    return "Join tables, keeping the fastest of rows for the same problem, and name missing shards";
  }
  Options options() override {
    return {{"TABLE", &inputs_, "Tables, or folders that tune wrote", true},
            {"-o,--output", &output_, "The joined table; one that exists keeps its other rows", true},
            json_option(json_)};
  }

  Exit run() override {
    check_destination("--output", output_);
    std::vector<Table> tables;
    for (const std::string& input : inputs_) tables.push_back(Table::load(tune::table_at(input)));
    const auto [merged, conflicts] = tune::merge(tables);
    const Table table = tune::laid_over(table_at_destination(output_), merged);
    io::Sheet missing;
    for (const std::string& sentence : tune::missing_shards(table.shards)) {
      fmt::print(stderr, "gemmsmith: warning: {}\n", sentence);
      missing.push_back({{"message", sentence}});
    }
    table.save(output_);
    const auto rows = static_cast<std::int64_t>(table.size());
    if (json_) {
      fmt::print("{}",
                 io::to_json({{"rows", rows}, {"conflicts", conflicts}}, {{"missing_shards", missing}}));
    } else {
      fmt::print(
          "{}: {} rows, {} of them from the {} tables given; {} conflicting rows lost to a faster one\n",
          output_, rows, merged.size(), tables.size(), conflicts);
    }
    return Exit::done;
  }

 private:
  std::vector<std::string> inputs_;
  std::string output_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> merge_command() { return std::make_unique<Merge>(); }

}  // namespace gemmsmith::cli
