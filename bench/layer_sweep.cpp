// Records what each likely kernel adds to random decoder layers: gemmsmith-layer-sweep SEED SECONDS >
// FILE.sweep The Hopper model's figures for products in a layer are fitted to these times.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <exception>
#include <random>

#include "bench/layer.hpp"
#include "bench/sweep_file.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/plan.hpp"
#include "model/hopper/direct.hpp"

namespace gemmsmith::bench {
namespace {

using Layer = std::array<Problem, 4>;

constexpr std::array kPrecisions = {Precision::bf16,         Precision::fp8_rowwise, Precision::fp8_block,
                                    Precision::mxfp4_weight, Precision::int4_weight, Precision::bf16,
                                    Precision::int8,         Precision::int4_weight, Precision::fp8_weight};

/// The sizes are those of models and their shards. Smaller ones would stay in L2 from layer to layer.
Layer random_layer(std::mt19937& random, Precision precision) {
  const auto one_of = [&](std::initializer_list<int> values) {
    return values.begin()[random() % values.size()];
  };
  for (;;) {
    const std::int64_t hidden = one_of({2048, 2560, 3072, 3584, 4096, 4608, 5120, 6144, 7168, 8192});
    const double shard = static_cast<double>(hidden) / one_of({1, 1, 2, 4, 8});
    const auto width = [&](double least, double most, int unit) {
      return unit *
             std::max(1L, std::lround(shard * std::uniform_real_distribution(least, most)(random) / unit));
    };
    const LayerSizes sizes{"", hidden, width(0.9, 1.4, 256), width(1.2, 1.7, 256), width(2.6, 4.5, 128)};
    const std::int64_t weights = hidden * (sizes.attention + sizes.qkv + 3 * sizes.mlp);
    if (weights >= 60'000'000 && weights <= 330'000'000)
      return layer_problems(sizes,
                            one_of({1, 1, 2, 4, 8, 8, 12, 16, 16, 24, 32, 32, 48, 64, 96, 128, 128, 256}),
                            precision, true);
  }
}

/// Returns the model's favourites in its order, and some of the rest, so that the fit sees where it errs.
std::vector<Plan> contenders(const Problem& problem, const Device& device, std::mt19937& random) {
  constexpr std::size_t kFavourites = 14;
  constexpr std::size_t kConsidered = 80;
  constexpr std::size_t kOneIn = 5;
  constexpr double kHopeless = 3;
  std::vector<Plan> plans;
  std::size_t rank = 0;
  const std::vector<Candidate> all = candidates(problem, device, {.vendor = false});
  for (const Candidate& candidate : all) {
    if (candidate.predicted_us > kHopeless * all.front().predicted_us) break;
    const bool is_direct = model::hopper::direct_instance(candidate.solution).has_value();
    if (is_direct || rank < kFavourites || (rank < kConsidered && random() % kOneIn == 0))
      plans.emplace_back(problem, device, PlanOptions{.solution = candidate.solution});
    ++rank;
  }
  return plans;
}

double layer_us(LayerStack& stack, std::span<const Plan> plans, std::optional<std::size_t> left_out = {}) {
  const std::unique_ptr<Recording> recording = stack.record(plans, left_out);
  recording->replay();
  return (recording->replay() + recording->replay()) / (2 * LayerStack::kLayers);
}

/// Each time is a mean over several choices for the other three calls: the model's own, then ones nearly as
/// good.
void sweep_layer(measure::Testbed& testbed, const Layer& layer, std::mt19937& random, Sweep& sweep) {
  constexpr int kNeighbourhoods = 3;
  constexpr std::size_t kLikely = 5;
  LayerStack stack(testbed, layer);
  std::vector<std::vector<Plan>> plans;
  for (const Problem& problem : layer) plans.push_back(contenders(problem, testbed.device(), random));
  for (std::size_t call = 0; call < layer.size(); ++call) {
    SweptProblem swept{layer[call]};
    for (int round = 0; round < kNeighbourhoods; ++round) {
      std::vector<Plan> chosen;
      chosen.reserve(plans.size());
      for (const std::vector<Plan>& each : plans)
        chosen.push_back(each[round == 0 ? 0 : random() % std::min(kLikely, each.size())]);
      const double others_us = layer_us(stack, chosen, call);
      for (const Plan& plan : plans[call]) {
        chosen[call] = plan;
        swept.times_us[plan.solution()] += (layer_us(stack, chosen) - others_us) / kNeighbourhoods;
      }
    }
    // The time of a tiny product can drown in what its absence does to the others.
    const bool is_clear =
        std::ranges::all_of(swept.times_us, [](const auto& each) { return each.second > 2; });
    if (is_clear) sweep.problems.push_back(std::move(swept));
  }
}

}  // namespace
}  // namespace gemmsmith::bench

int main(int argc, char** argv) try {
  using namespace gemmsmith;
  using Clock = std::chrono::steady_clock;
  if (argc != 3) throw InputError("usage: gemmsmith-layer-sweep SEED SECONDS");
  std::mt19937 random(std::stoul(argv[1]));
  const Clock::time_point end = Clock::now() + std::chrono::seconds(std::stoi(argv[2]));
  measure::Testbed testbed(find_device("cuda"));
  bench::Sweep sweep{testbed.device().name};
  for (std::size_t count = 0; Clock::now() < end; ++count) {
    const Precision precision = bench::kPrecisions[count % bench::kPrecisions.size()];
    bench::sweep_layer(testbed, bench::random_layer(random, precision), random, sweep);
  }
  fmt::print("{}", bench::write_sweep(sweep));
} catch (const std::exception& error) {
  fmt::print(stderr, "gemmsmith-layer-sweep: {}\n", error.what());
  return 1;
}
