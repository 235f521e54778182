// Fits the Hopper model's figures to recorded sweeps: gemmsmith-hopper-fit PROFILE PASSES FILE.sweep...
// It starts from the profile's figures, and prints the profile with the new ones.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <exception>
#include <fstream>
#include <span>
#include <variant>

#include "backends/cuda/grouped/cost.hpp"
#include "backends/cuda/sm90/candidates.hpp"
#include "bench/sweep_file.hpp"
#include "core/prologue.hpp"
#include "gemmsmith/error.hpp"
#include "model/hopper/direct_cost.hpp"
#include "runtime/composition.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith {
namespace {

using model::hopper::Config;
using model::hopper::DirectTile;
using model::hopper::Figures;
using model::hopper::GroupedFigures;
template <typename Set>
using Values = std::array<double, sizeof(Set) / sizeof(double)>;

/// One problem's times for the kernels that need no pre-pass.
struct Race {
  Problem problem;
  Device device;
  std::vector<std::variant<Config, DirectTile, cuda::grouped::Config>> configs{};
  std::vector<double> log_us{};  ///< They include the rest.

  /// A microsecond costs a layer the same in any product, so the short ones must not weigh the most.
  [[nodiscard]] double rest_us() const { return model::hopper::FigureSets::is_in_layer(problem) ? 10 : 0; }
};

struct Races {
  std::vector<Race> alone;
  std::vector<Race> in_layer;
  std::vector<Race> grouped;
};

void add_races(const std::string& path, Races& races) {
  std::ifstream file(path);
  const bench::Sweep sweep = bench::read_sweep(file, path);
  const std::optional<model::Profile> profile = profile_named(sweep.device);
  if (!profile) throw InputError(path + ": there is no profile of " + sweep.device);
  for (const bench::SweptProblem& swept : sweep.problems) {
    Race race{after_prologue(swept.problem), profile->device};
    const double prologue_us = predict_prologue_us(swept.problem, race.device);
    for (const auto& [solution, us] : swept.times_us) {
      const std::optional<Config> config = model::hopper::to_config(solution);
      if (const std::optional<std::size_t> instance = model::hopper::direct_instance(solution)) {
        race.configs.emplace_back(model::hopper::kDirectTiles.at(*instance));
      } else if (const std::optional<cuda::grouped::Config> grouped = cuda::grouped::to_config(solution)) {
        race.configs.emplace_back(*grouped);
      } else if (config &&
                 cuda::sm90::staged_problem(race.problem, cuda::sm90::route_of(*config)) == race.problem) {
        race.configs.emplace_back(*config);
      } else {
        continue;
      }
      race.log_us.push_back(std::log(us - prologue_us + race.rest_us()));
    }
    if (race.configs.empty()) continue;
    std::vector<Race>& dense =
        model::hopper::FigureSets::is_in_layer(race.problem) ? races.in_layer : races.alone;
    (race.problem.grouped() ? races.grouped : dense).push_back(std::move(race));
  }
}

double predicted_us(const Race& race, std::size_t index, const Figures& figures) {
  if (const auto* tile = std::get_if<DirectTile>(&race.configs[index]))
    return predict(model::hopper::ProblemCost(race.problem, race.device, figures), *tile).us;
  return predict(race.problem, std::get<Config>(race.configs[index]), race.device, figures).us;
}

double predicted_us(const Race& race, std::size_t index, const GroupedFigures& figures) {
  return cuda::grouped::ProblemCost(race.problem, race.device, figures)
      .of(std::get<cuda::grouped::Config>(race.configs[index]))
      .us;
}

/// What a slightly undecided model would lose against the winner, plus its error on the contenders.
double loss_of(const Race& race, const auto& figures) {
  constexpr double kIndecision = 0.015;
  constexpr double kContention = 0.15;
  constexpr double kErrorWeight = 0.3;
  const double best = std::ranges::min(race.log_us);
  double odds = 0;
  double regret = 0;
  double weights = 0;
  double error = 0;
  for (std::size_t i = 0; i < race.configs.size(); ++i) {
    const double predicted = std::log(predicted_us(race, i, figures) + race.rest_us());
    const double odd = std::exp(std::clamp((best - predicted) / kIndecision, -600.0, 600.0));
    const double weight = std::exp((best - race.log_us[i]) / kContention);
    odds += odd;
    regret += odd * (race.log_us[i] - best);
    weights += weight;
    error += weight * std::abs(predicted - race.log_us[i]);
  }
  return regret / odds + kErrorWeight * error / weights;
}

/// DRAM cannot beat its peak, and the model's bounds rely on an early start being no loss.
bool is_possible(const Figures& figures) {
  return figures.memory_share <= 1 && figures.hidden_output <= 1 &&
         figures.overlapped_launch + figures.moved_launch <= figures.launch &&
         std::min(figures.head_start, figures.fixed_head_start) >= figures.late_head_start &&
         figures.fixed_weights_pause <= figures.memory_pause;
}

bool is_possible(const GroupedFigures& figures) {
  return figures.memory_share <= 1 && figures.pass_share <= 1;
}

/// A figure that the sweeps say little about stays near where it was.
template <typename Set>
double loss_of(const std::vector<Race>& races, const Values<Set>& values, const Values<Set>& start) {
  constexpr double kInertia = 2e-4;
  double loss = 0;
  for (const Race& race : races)
    loss += loss_of(race, std::bit_cast<Set>(values)) / static_cast<double>(races.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    loss += kInertia * std::pow(std::log(values[i] / start[i]), 2);
  return is_possible(std::bit_cast<Set>(values)) ? loss : HUGE_VAL;
}

/// One figure at a time, in steps that grow while they help.
template <typename Set>
void fit(const std::vector<Race>& races, Set& figures, int passes) {
  if (races.empty()) return;
  const auto start = std::bit_cast<Values<Set>>(figures);
  Values<Set> values = start;
  Values<Set> steps;
  steps.fill(0.15);
  double least = loss_of<Set>(races, values, start);
  for (int pass = 0; pass < passes; ++pass) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      Values<Set> trial = values;
      trial[i] *= std::exp(steps[i]);
      const double loss = loss_of<Set>(races, trial, start);
      steps[i] *= loss < least ? 1.5 : -0.7;
      if (loss >= least) continue;
      least = loss;
      values = trial;
    }
  }
  fmt::print(stderr, "loss {:.4f} on {} problems\n", least, races.size());
  figures = std::bit_cast<Set>(values);
}

}  // namespace
}  // namespace gemmsmith

int main(int argc, char** argv) try {
  using namespace gemmsmith;
  if (argc < 4) throw InputError("usage: gemmsmith-hopper-fit PROFILE PASSES FILE.sweep...");
  Races races;
  for (const char* path : std::span(argv + 3, argv + argc)) add_races(path, races);
  model::Profile profile = model::load_profile(argv[1]);
  fit(races.alone, profile.hopper.alone, std::stoi(argv[2]));
  fit(races.in_layer, profile.hopper.in_layer, std::stoi(argv[2]));
  fit(races.grouped, profile.hopper.grouped, std::stoi(argv[2]));
  for (const auto& [name, value] : named(profile.hopper)) {
    *value = std::stod(fmt::format("{:.4g}", *value));
    profile.origins[name] = model::Origin::fitted;
  }
  fmt::print("{}", model::to_json(profile));
} catch (const std::exception& error) {
  fmt::print(stderr, "gemmsmith-hopper-fit: {}\n", error.what());
  return 1;
}
