#include <fmt/core.h>

#include "bench_problems.hpp"
#include "core/refuse.hpp"
#include "runtime/environment.hpp"
#include "runtime/shipped_tables.hpp"
#include "tune/explanation.hpp"

namespace gemmsmith::cli {
namespace {

class Explain final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "explain"; }
  [[nodiscard]] std::string summary() const override {
    return "Show which solution a problem gets, the runners-up, and their predicted times";
  }

  Options options() override {
    return problems_.options() +
           Options{{"--device", &device_,
                    "auto, cpu, cuda[:I], a profile such as h100 or mi300x, or a profile's file"},
                   {"--table", &table_, "The table to consult, in place of GEMMSMITH_TABLE"},
                   {"--top", &top_,
                    "Candidates to list for each problem (default 5; in a workload's text, none)"},
                   json_option(json_)};
  }

  Exit run() override {
    constexpr std::int64_t kUsualTop = 5;
    if (top_ && *top_ < 0) refuse("--top is {}, but must not be negative", *top_);
    const Target target = find_target(device_);
    const Table table = table_.empty() ? environment::table() : Table::load(table_);
    const std::vector<Problem> problems = problems_.list(target.profile.device);
    const std::int64_t top = top_.value_or(json_ || problems.size() == 1 ? kUsualTop : 0);
    std::vector<tune::Explanation> explanations;
    for (const Problem& problem : problems)
      explanations.push_back(
          tune::explain(problem, target, table, top, shipped_table(target.profile.device)));
    fmt::print("{}", json_ ? tune::to_json(explanations, target) : tune::to_text(explanations, target));
    return Exit::done;
  }

 private:
  BenchProblems problems_;
  std::string device_ = "auto";
  std::string table_;
  std::optional<std::int64_t> top_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> explain_command() { return std::make_unique<Explain>(); }

}  // namespace gemmsmith::cli
