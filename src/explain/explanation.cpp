#include "explain/explanation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "gemmsmith/error.hpp"
#include "io/problem_cells.hpp"
#include "measure/roofline.hpp"
#include "runtime/selection.hpp"

namespace gemmsmith::explain {
namespace {

using io::Cell;
using io::if_positive;
using io::Record;
using io::Sheet;

struct NamedPart {
  std::string_view name;
  double TimeParts::* us;
};

constexpr std::array<NamedPart, 8> kParts = {{{"arithmetic", &TimeParts::arithmetic},
                                              {"shared_memory", &TimeParts::shared_memory},
                                              {"cache", &TimeParts::cache},
                                              {"memory", &TimeParts::memory},
                                              {"launch", &TimeParts::launch},
                                              {"split", &TimeParts::split},
                                              {"prepass", &TimeParts::prepass},
                                              {"output", &TimeParts::output}}};

Cell if_any(std::string_view text) { return text.empty() ? Cell() : Cell(std::string(text)); }

Record time_cells(const Candidate& candidate) {
  Record cells = {{"predicted_us", if_positive(candidate.predicted_us)},
                  {"bound", if_any(bound_of(candidate.parts))}};
  for (const auto& [name, us] : kParts)
    cells.emplace_back(std::string(name) + "_us", if_positive(candidate.parts.*us));
  return cells;
}

Sheet choices_of(std::span<const Explanation> explanations, const Target& target) {
  Sheet sheet;
  for (const Explanation& each : explanations) {
    const Record choice = {{"solution", each.solution},
                           {"source", std::string(name_of(each.source))},
                           {"measured_us", if_positive(each.measured_us.value_or(0))},
                           {"limit_us", limit_us(each.problem, target.profile)},
                           {"passed_over", if_any(each.passed_over)}};
    sheet.push_back(io::joined(io::joined(io::problem_cells(each.problem), choice),
                               time_cells(each.prediction.value_or(Candidate{}))));
  }
  return sheet;
}

void add_leaders(Sheet& sheet, const Explanation& explanation, std::int64_t problem_index) {
  std::int64_t rank = 0;
  for (const Candidate& candidate : explanation.leaders) {
    sheet.push_back(
        io::joined({{"problem", problem_index}, {"rank", ++rank}, {"solution", candidate.solution.name()}},
                   time_cells(candidate)));
  }
}

}  // namespace

Explanation explain(const Problem& problem, const Target& target, const Table& table, std::size_t leaders,
                    const Table& shipped) {
  validate(problem);
  const std::vector<Candidate> ranked = predict(problem, target.profile);
  if (ranked.empty()) throw Unsupported(fmt::format("no kernel runs {}", to_string(problem)));
  const auto ask = [&](const Table& rows) {
    if (target.present != nullptr) return consult(rows, problem, *target.present);
    TableAnswer answer = consult(rows, problem, target.profile.device.name);
    if (answer.row != nullptr &&
        is_outgrown(*answer.row, problem, target.profile.device, target.profile.hopper))
      answer.why_not = kOutgrown;
    return answer;
  };
  Explanation explanation{.problem = problem,
                          .solution = untuned_choice(problem, target, ranked.front().solution)};
  TableAnswer answer = ask(table);
  if (!table.empty()) explanation.passed_over = answer.why_not;
  if (!answer.why_not.empty()) answer = ask(shipped);
  if (answer.why_not.empty()) {
    explanation.solution = answer.row->solution;
    explanation.source = Source::table;
    if (answer.row->m == problem.m) explanation.measured_us = answer.row->us;
  }
  const auto chosen = std::ranges::find(ranked, explanation.solution,
                                        [](const Candidate& each) { return each.solution.name(); });
  if (chosen != ranked.end()) explanation.prediction = *chosen;
  explanation.leaders.assign(ranked.begin(), ranked.begin() + std::min(leaders, ranked.size()));
  return explanation;
}

double limit_us(const Problem& problem, const model::Profile& profile) {
  const measure::Roofline peak = measure::Roofline::of(profile.device, problem);
  const measure::Load load = measure::expected_load(problem, measure::Routing::even);
  return measure::Roofline{peak.tflops * profile.tiles.matrix_share,
                           peak.memory_gbps * profile.tiles.memory_share}
      .limit_us(measure::flops_of(problem, load), measure::traffic_bytes_of(problem, load));
}

std::string_view bound_of(const TimeParts& parts) {
  const NamedPart& longest =
      *std::ranges::max_element(kParts, {}, [&](const NamedPart& part) { return parts.*part.us; });
  return parts.*longest.us > 0 ? longest.name : "";
}

std::string to_text(std::span<const Explanation> explanations, const Target& target) {
  std::string text = fmt::format("Predictions for {}{}\n\n", target.profile.device.name,
                                 target.present != nullptr ? "" : ", from its profile");
  text += io::to_text(choices_of(explanations, target),
                      {"m", "n", "k", "dtype", "details", "solution", "source", "predicted_us", "measured_us",
                       "limit_us", "bound", "passed_over"});
  for (const Explanation& each : explanations) {
    if (each.leaders.empty()) continue;
    Sheet leaders;
    add_leaders(leaders, each, 0);
    text += fmt::format(
        "\nThe model's ranking for {}:\n{}", io::label_of(each.problem),
        io::to_text(leaders, {"rank", "solution", "predicted_us", "arithmetic_us", "shared_memory_us",
                              "cache_us", "memory_us", "launch_us", "split_us", "prepass_us", "output_us"}));
  }
  if (!target.profile.notes.empty()) text += fmt::format("\nOf this profile: {}\n", target.profile.notes);
  return text;
}

std::string to_json(std::span<const Explanation> explanations, const Target& target, const Sheet& steps) {
  Sheet leaders;
  std::int64_t index = 0;
  for (const Explanation& each : explanations) add_leaders(leaders, each, index++);
  std::vector<std::pair<std::string, Sheet>> sheets{{"problems", choices_of(explanations, target)},
                                                    {"candidates", leaders}};
  if (!steps.empty()) sheets.emplace_back("steps", steps);
  return io::to_json({{"device", target.profile.device.name}, {"from_profile", target.present == nullptr}},
                     sheets);
}

}  // namespace gemmsmith::explain
