#include "bench/efficiency.hpp"

#include <algorithm>
#include <cmath>

#include "core/refuse.hpp"
#include "measure/timer.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::bench {
namespace {

constexpr std::size_t kWorstShown = 12;

io::Record summarize_group(std::string_view name, std::span<const Pick> picks) {
  std::vector<double> efficiencies;
  std::vector<double> errors;
  double top = 0;
  for (const Pick& pick : picks) {
    efficiencies.push_back(pick.efficiency());
    errors.push_back(std::abs(pick.picked.predicted_us / pick.picked.timing.us - 1));
    top += std::min(1.0, pick.winner.timing.us / pick.top_us);
  }
  return {{"band", std::string(name)},
          {"problems", std::ssize(picks)},
          {"mean", mean_efficiency(picks)},
          {"percentile_5", measure::quantile(efficiencies, 0.05)},
          {"worst", std::ranges::min(efficiencies)},
          {"top", top / static_cast<double>(picks.size())},
          {"prediction_error", measure::quantile(errors, 0.5)}};
}

}  // namespace

std::vector<Pick> picks_of(std::span<const BenchResult> results) {
  std::vector<Pick> picks;
  for (const BenchResult& result : results) {
    const Measurement* picked = result.find(Column::untuned);
    const Measurement* winner = result.find(Column::tuned);
    const Measurement* top = result.find(Column::top);
    if (picked != nullptr && winner != nullptr && top != nullptr)
      picks.push_back({result.problem, *picked, *winner, top->timing.us});
  }
  return picks;
}

Sweep sweep_of(const Device& device, std::span<const BenchResult> results) {
  Sweep sweep{device.name};
  for (const BenchResult& result : results) {
    SweptProblem swept{result.problem};
    for (const Measurement& each : result.own_candidates) {
      if (each.timing.error.empty()) swept.times_us[each.solution] = each.timing.us;
    }
    if (!swept.times_us.empty()) sweep.problems.push_back(std::move(swept));
  }
  return sweep;
}

std::optional<Pick> replay(const SweptProblem& swept, std::span<const Candidate> ranking, std::size_t top) {
  const auto& [winner, best_us] =
      *std::ranges::min_element(swept.times_us, {}, [](const auto& each) { return each.second; });
  Pick pick{.problem = swept.problem, .picked = {}, .winner = {winner, {.us = best_us}}, .top_us = HUGE_VAL};
  std::size_t recorded = 0;
  for (const Candidate& candidate : ranking) {
    const auto time = swept.times_us.find(candidate.solution);
    if (time == swept.times_us.end()) {
      if (recorded == 0) ++pick.passed_over;
      continue;
    }
    if (recorded == 0) pick.picked = {candidate.solution, {.us = time->second}, candidate.predicted_us};
    if (recorded++ < top) pick.top_us = std::min(pick.top_us, time->second);
    if (candidate.solution == winner) pick.winner.predicted_us = candidate.predicted_us;
  }
  return recorded > 0 ? std::optional(pick) : std::nullopt;
}

model::Profile profile_for(const Sweep& sweep) {
  if (std::optional<model::Profile> profile = profile_named(sweep.device)) return *std::move(profile);
  const auto present = std::ranges::find(devices(), sweep.device, &Device::name);
  if (present == devices().end())
    refuse("no profile or device is named {}; choose one with --device", excerpt(sweep.device));
  return find_target(id_of(*present)).profile;
}

std::vector<Pick> replay(const Sweep& sweep, const model::Profile& profile, std::size_t top) {
  std::vector<Pick> picks;
  for (const SweptProblem& swept : sweep.problems) {
    const std::optional<Pick> pick = replay(swept, predict(swept.problem, profile), top);
    if (!pick)
      refuse("none of the candidates on {} was recorded for {}; record the sweep again", profile.device.name,
             to_string(swept.problem));
    picks.push_back(*pick);
  }
  return picks;
}

double mean_efficiency(std::span<const Pick> picks) {
  double sum = 0;
  for (const Pick& pick : picks) sum += pick.efficiency();
  return picks.empty() ? 0 : sum / static_cast<double>(picks.size());
}

io::Sheet list_picks(std::span<const Pick> picks) {
  io::Sheet sheet;
  for (const Pick& pick : picks) {
    const double winner_predicted_us = pick.winner.predicted_us;
    sheet.push_back(
        {{"m", pick.problem.m},
         {"n", pick.problem.n},
         {"k", pick.problem.k},
         {"efficiency", pick.efficiency()},
         {"solution", pick.picked.solution.name()},
         {"us", pick.picked.timing.us},
         {"predicted_us", pick.picked.predicted_us},
         {"winner", pick.winner.solution.name()},
         {"winner_us", pick.winner.timing.us},
         {"winner_predicted_us", winner_predicted_us > 0 ? io::Cell(winner_predicted_us) : io::Cell()},
         {"passed_over", pick.passed_over}});
  }
  return sheet;
}

io::Sheet summarize_picks(std::span<const Pick> picks) {
  if (picks.empty()) return {};
  io::Sheet sheet{summarize_group("all", picks)};
  for (const workload::Band band : workload::kBands) {
    std::vector<Pick> within(picks.begin(), picks.end());
    std::erase_if(within, [&](const Pick& pick) { return workload::band_of(pick.problem.m) != band; });
    if (!within.empty()) sheet.push_back(summarize_group(name_of(band), within));
  }
  return sheet;
}

std::string picks_text(std::span<const Pick> picks) {
  std::vector<Pick> worst(picks.begin(), picks.end());
  std::erase_if(worst, [](const Pick& pick) { return pick.efficiency() == 1; });
  std::ranges::sort(worst, {}, &Pick::efficiency);
  worst.resize(std::min(worst.size(), kWorstShown));

  std::string text =
      worst.empty()
          ? ""
          : "The model's worst picks\n" +
                io::to_text(list_picks(worst), {"m", "n", "k", "efficiency", "us", "predicted_us", "solution",
                                                "winner_us", "winner_predicted_us", "winner"}) +
                "\n";
  text += "Efficiency of the model's pick (best time / picked time)\n" +
          io::to_text(summarize_picks(picks),
                      {"band", "problems", "mean", "percentile_5", "worst", "top", "prediction_error"});
  const auto unrecorded = std::ranges::count_if(picks, [](const Pick& pick) { return pick.passed_over > 0; });
  if (unrecorded > 0)
    text += fmt::format(
        "For {} of {} problems the model's pick was not recorded, so its first recorded candidate stands "
        "in.\n",
        unrecorded, picks.size());
  return text;
}

}  // namespace gemmsmith::bench
