#include <fmt/core.h>

#include "bench_problems.hpp"
#include "core/refuse.hpp"
#include "runtime/environment.hpp"
#include "runtime/shipped_tables.hpp"
#include "tune/explanation.hpp"
#include "tune/rocm/aiter_tables.hpp"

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
                   {"--table", &table_,
                    "The table to consult, in place of GEMMSMITH_TABLE; or aiter's config, folder of configs "
                    "or tuned CSV"},
                   {"--top", &top_,
                    "Candidates to list for each problem (default 5; in a workload's text, none)"},
                   json_option(json_)};
  }

  Exit run() override {
    constexpr std::int64_t kUsualTop = 5;
    if (top_ && *top_ < 0) refuse("--top is {}, but must not be negative", *top_);
    const Target target = find_target(device_);
    if (tune::AiterTables::are_named_by(table_)) return explain_aiter(target);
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
  /// Without a problem, it only checks the tables.
  Exit explain_aiter(const Target& target) {
    constexpr std::size_t kFaultsShown = 30;
    const tune::AiterTables tables(table_);
    if (const std::optional<Precision> precision = tables.precision()) problems_.assume(*precision);
    const Device& device = target.profile.device;
    const formats::Sheet choices =
        problems_.given() ? tune::explain_aiter(tables, problems_.list(device), device) : formats::Sheet{};
    formats::Sheet faults;
    for (const auto& [where, kind, cause] : tables.faults())
      faults.push_back({{"kind", kind}, {"where", where}, {"cause", cause}});
    if (json_) {
      fmt::print("{}", formats::to_json({}, {{"problems", choices}, {"faults", faults}}));
      return Exit::done;
    }
    const std::size_t all = faults.size();
    faults.resize(std::min(all, kFaultsShown));
    fmt::print("{}{}Faults in the table: {}{}\n{}",
               formats::to_text(choices, {"m", "n", "k", "dtype", "gpu", "row_m", "tile", "k_slices",
                                          "is_tuned", "measured_us", "solution", "where", "note"}),
               choices.empty() ? "" : "\n", all, all > faults.size() ? ", which --json lists in full" : "",
               formats::to_text(faults, {"kind", "where", "cause"}));
    return Exit::done;
  }

  BenchProblems problems_;
  std::string device_ = "auto";
  std::string table_;
  std::optional<std::int64_t> top_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> explain_command() { return std::make_unique<Explain>(); }

}  // namespace gemmsmith::cli
