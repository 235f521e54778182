#include <fmt/core.h>

#include "bench_problems.hpp"
#include "compat/aiter/summary.hpp"
#include "core/refuse.hpp"
#include "explain/explanation.hpp"
#include "explain/steps.hpp"
#include "runtime/environment.hpp"
#include "runtime/shipped_tables.hpp"

namespace gemmsmith::cli {
namespace {

class Explain final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "explain"; }
  [[nodiscard]] std::string summary() const override {
    return "Show which solution a problem gets, and the predicted times of problems or of a model's steps";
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
    if (aiter::Tables::are_named_by(table_)) return explain_aiter(target);
    const Table table = table_.empty() ? environment::table() : Table::load(table_);
    const std::vector<Problem> problems = problems_.list(target.profile.device);
    const std::int64_t top = top_.value_or(json_ || problems.size() == 1 ? kUsualTop : 0);
    std::vector<explain::Explanation> explanations;
    for (const Problem& problem : problems)
      explanations.push_back(
          explain::explain(problem, target, table, top, shipped_table(target.profile.device)));
    const explain::Steps steps = steps_on(target);
    fmt::print("{}", json_ ? explain::to_json(explanations, target, steps.sheet())
                           : explain::to_text(explanations, target) + steps.text());
    return Exit::done;
  }

 private:
  /// There are steps only if the input is one model.
  [[nodiscard]] explain::Steps steps_on(const Target& target) const {
    if (problems_.models().size() != 1) return {};
    const workload::ReadOptions options = problems_.input().read_options();
    return {problems_.models().front(), options.deployment,
            problems_.input().tokens.empty() ? std::vector<std::int64_t>{1, 2048} : options.tokens,
            target.profile};
  }

  /// Without a problem, it only checks the tables.
  Exit explain_aiter(const Target& target) {
    const aiter::Tables tables(table_);
    if (const std::optional<Precision> precision = tables.precision()) problems_.assume(*precision);
    const Device& device = target.profile.device;
    const io::Sheet choices =
        problems_.given() ? aiter::explain_choices(tables, problems_.list(device), device) : io::Sheet{};
    fmt::print("{}", json_ ? aiter::choices_json(choices, tables) : aiter::choices_text(choices, tables));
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
