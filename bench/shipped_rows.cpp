// Finds the rows that are worth shipping for a card: gemmsmith-shipped-rows SECONDS TABLE.json
// The tuner times a product alone. A shipped row overrules the model for everyone, so here the calls of a
// served model compete inside their layer, and bare products both alone and after an ordinary kernel.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <functional>
#include <set>

#include "bench/layer.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/table.hpp"
#include "measure/clock.hpp"
#include "measure/timer.hpp"

namespace gemmsmith::bench {
namespace {

constexpr auto kModels = std::to_array<LayerSizes>({{"Llama-3.1-8B", 4096, 4096, 6144, 14336},
                                                    {"Qwen3-8B", 4096, 4096, 6144, 12288},
                                                    {"Qwen3-32B", 5120, 8192, 10240, 25600}});
constexpr std::array kPrecisions = {Precision::bf16,         Precision::fp8_rowwise,  Precision::fp8_block,
                                    Precision::int4_weight,  Precision::mxfp4_weight, Precision::f16,
                                    Precision::fp8_tensor,   Precision::int8,         Precision::w4a8,
                                    Precision::nvfp4_weight, Precision::fp8_weight,   Precision::int8_weight};
/// With more, the card throttles by more than a row would gain.
constexpr std::array kTokens = {1, 8, 16, 32, 64, 128, 256};
constexpr double kLeastGain = 1.03;

/// Returns the plans' times, as medians of so many rounds.
using Timer = std::function<std::vector<double>(std::span<const Plan>, int rounds)>;

class Search {
 public:
  explicit Search(measure::Testbed& testbed) : testbed_(testbed) {}

  void race_bare(const Problem& problem) {
    if (!is_new(problem)) return;
    measure::Fixture fixture(testbed_, problem, {.for_timing = true});
    race(problem, [&](std::span<const Plan> plans, int rounds) {
      std::vector<measure::TimedPlan> timed;
      for (const Plan& plan : plans) {
        timed.push_back({&fixture, plan});
        timed.push_back({&fixture, plan, measure::spacer_of(testbed_, Spacer::lasting)});
      }
      const std::vector<measure::Timing> timings =
          time_in_turn(testbed_, timed, {.rounds = rounds, .round_us = 200});
      std::vector<double> us(plans.size());
      for (std::size_t i = 0; i < timings.size(); ++i) {
        if (!timings[i].error.empty()) throw Error(timings[i].error);
        us[i / 2] += timings[i].us / 2;
      }
      return us;
    });
  }

  void race_in_layer(const std::array<Problem, 4>& layer) {
    LayerStack stack(testbed_, layer);
    std::vector<Plan> chosen;
    chosen.reserve(layer.size());
    for (const Problem& problem : layer) chosen.push_back(current_plan(problem));
    for (std::size_t call = 0; call < layer.size(); ++call) {
      if (!is_new(layer[call])) continue;
      race(layer[call], [&](std::span<const Plan> plans, int rounds) {
        return added_us(stack, chosen, call, plans, rounds);
      });
      chosen[call] = current_plan(layer[call]);
    }
  }

  [[nodiscard]] const Table& table() const { return table_; }
  [[nodiscard]] std::size_t problems() const { return seen_.size(); }

 private:
  bool is_new(const Problem& problem) { return seen_.emplace(table_key(problem), problem.m).second; }

  [[nodiscard]] Plan current_plan(const Problem& problem) const {
    return {problem, testbed_.device(), {.table = &table_, .vendor = false}};
  }

  /// What each of the plans adds to the layer, in the place of this call.
  std::vector<double> added_us(LayerStack& stack, const std::vector<Plan>& chosen, std::size_t call,
                               std::span<const Plan> plans, int rounds) {
    // A workspace that grew later would move.
    for (const std::span<const Plan> some : {plans, std::span(chosen)})
      testbed_.workspace(std::ranges::max(some, {}, &Plan::workspace_bytes).workspace_bytes());
    std::vector<std::vector<Plan>> layers(plans.size(), chosen);
    std::vector<std::unique_ptr<Recording>> recordings;
    for (std::size_t i = 0; i < plans.size(); ++i) {
      layers[i][call] = plans[i];
      recordings.push_back(stack.record(layers[i]));
    }
    const std::unique_ptr<Recording> others = stack.record(chosen, call);
    others->replay();
    std::vector<std::vector<double>> samples(plans.size());
    for (int round = 0; round < rounds; ++round) {
      const double others_us = others->replay();
      for (std::size_t i = 0; i < plans.size(); ++i)
        samples[i].push_back((recordings[i]->replay() - others_us) / LayerStack::kLayers);
    }
    std::vector<double> us(plans.size());
    std::ranges::transform(samples, us.begin(),
                           [](const auto& each) { return measure::quantile(each, 0.5); });
    return us;
  }

  /// The winner of a first pass must hold its lead in two more, since each recording has luck of its own.
  void race(const Problem& problem, const Timer& time) {
    constexpr std::size_t kContenders = 8;
    std::vector<Plan> plans;
    for (const Candidate& candidate : candidates(problem, testbed_.device(), {.vendor = false})) {
      plans.emplace_back(problem, testbed_.device(), PlanOptions{.solution = candidate.solution});
      if (plans.size() == kContenders) break;
    }
    std::vector<double> us = time(plans, 2);
    const auto leader = std::ranges::min_element(us);
    if (us[0] < kLeastGain * *leader) return;
    plans = {plans[0], plans[leader - us.begin()]};
    for (int pass = 0; pass < 2; ++pass) {
      us = time(plans, 3);
      if (us[1] <= 0 || us[0] < kLeastGain * us[1]) return;
    }
    fmt::print(stderr, "{:.3f} {}\n", us[0] / us[1], to_string(problem));
    table_.add({.device = testbed_.device().name,
                .key = table_key(problem),
                .m = problem.m,
                .solution = plans[1].solution().name(),
                .us = std::round(us[1] * 100) / 100});
  }

  measure::Testbed& testbed_;
  Table table_;
  std::set<std::pair<std::string, std::int64_t>> seen_;
};

void search_model(Search& search, const LayerSizes& sizes, Precision precision, std::int64_t tokens) {
  std::array<Problem, 4> layer = layer_problems(sizes, tokens, precision, true);
  for (Problem& problem : layer) problem.numerics.fast_accum = precision == Precision::fp8_rowwise;
  // The plugin runs such a model with rowwise scales.
  if (precision != Precision::fp8_tensor) search.race_in_layer(layer);
  for (const Problem& call : layer) {
    const Problem bare = make_problem(tokens, call.n, call.k, precision);
    // Quantised weights beside wider tokens are packed in any model, and the layer has those.
    if (bare.a.type == bare.b.type) search.race_bare(bare);
  }
}

}  // namespace
}  // namespace gemmsmith::bench

int main(int argc, char** argv) try {
  using namespace gemmsmith;
  if (argc != 3) throw InputError("usage: gemmsmith-shipped-rows SECONDS TABLE.json");
  const double end = measure::seconds_now() + std::stod(argv[1]);
  measure::Testbed testbed(find_device("cuda"));
  bench::Search search(testbed);
  for (const bench::LayerSizes& sizes : bench::kModels) {
    for (const Precision precision : bench::kPrecisions) {
      if (measure::seconds_now() > end) break;
      for (const int tokens : bench::kTokens) bench::search_model(search, sizes, precision, tokens);
      search.table().save(argv[2]);
      fmt::print(stderr, "{} in {}: {} rows of {} problems so far\n", sizes.model, name_of(precision),
                 search.table().size(), search.problems());
    }
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "gemmsmith-shipped-rows: {}\n", error.what());
  return 1;
}
