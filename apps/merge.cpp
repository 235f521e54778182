#include <fmt/core.h>

#include "command.hpp"
#include "core/refuse.hpp"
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
            {"-o,--output", &output_, "The joined table", true},
            json_option(json_)};
  }

  Exit run() override {
    std::vector<Table> tables;
    for (const std::string& input : inputs_) {
      const std::filesystem::path path = tune::table_at(input);
      std::error_code ignored;
      if (std::filesystem::equivalent(path, output_, ignored))
        refuse("{} is an input, and would be replaced; choose another file with -o", path.string());
      tables.push_back(Table::load(path));
    }
    const auto [table, conflicts] = tune::merge(tables);
    formats::Sheet missing;
    for (const std::string& sentence : tune::missing_shards(table.shards)) {
      fmt::print(stderr, "gemmsmith: warning: {}\n", sentence);
      missing.push_back({{"message", sentence}});
    }
    table.save(output_);
    const auto rows = static_cast<std::int64_t>(table.size());
    if (json_) {
      fmt::print("{}",
                 formats::to_json({{"rows", rows}, {"conflicts", conflicts}}, {{"missing_shards", missing}}));
    } else {
      fmt::print("{}: {} rows from {} tables; {} conflicting rows lost to a faster one\n", output_, rows,
                 tables.size(), conflicts);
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
