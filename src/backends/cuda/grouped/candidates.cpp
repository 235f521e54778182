#include "backends/cuda/grouped/candidates.hpp"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/grouped/cost.hpp"
#include "backends/cuda/grouped/params.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

/// Memory brings about this much in the gap before the first product, and more during a sort.
constexpr int kPrefetchMb = 5;
constexpr int kSortPrefetchMb = 9;
/// With more on its way, FP8 measures up to 1% slower.
constexpr int kMostPromotedPanels = 8;
constexpr int kLeadPanels = 8;

struct Option {
  ProductConfig config;
  Cost cost;
};

/// The deepest pipeline that lets the residents fit one multiprocessor.
ProductConfig with_pipeline(const Problem& product, ProductConfig config, int shared_limit) {
  const Tile& tile = config.tile();
  stages::Tuning& tuning = config.tuning;
  const int budget = (shared_limit - (tuning.residents - 1) * 1024) / tuning.residents;
  // Longer runs of each line suit DRAM, and fewer steps suit the loaders.
  if (tile.most_panels() > 1 && 8 * tile.panel_bytes() <= budget &&
      stages::ceil_div<std::int64_t>(product.k, tile.panel_k()) % 2 == 0)
    tuning.panels = 2;
  tuning.stages = std::min(kMostStages, budget / (tuning.panels * tile.panel_bytes()));
  if (tile.loop().promotes && tuning.panels > 1)
    tuning.stages = std::min(tuning.stages, kMostPromotedPanels / tuning.panels);
  while (tuning.stages > 2 && std::cmp_greater(shared_layout(product, config, shared_limit).bytes, budget))
    --tuning.stages;
  tuning.lead = kLeadPanels / tuning.panels;
  return config;
}

/// Weights must stay in L2 if a further strip reads them, or a tall tile the rest of their lines, and a large
/// result would only crowd out other results.
bool evicts_weights(const Product& product, const ProductConfig& config, const ProblemCost& costs,
                    const Device& device) {
  double groups = 0;
  double tall_groups = 0;
  for (const GroupSize& size : costs.sizes()) {
    groups += size.groups;
    if (size.rows > config.strip_height()) tall_groups += size.groups;
  }
  const Problem& problem = product.problem;
  return config.tile().m < 128 && 20 * tall_groups < groups &&
         (product.gathers || 2 * problem.m * problem.n < device.l2_bytes * 3 / 10);
}

/// The fastest comes first.
std::vector<Option> options_for(const Product& product, const ProblemCost& costs, const Device& device) {
  const Problem& problem = product.problem;
  const auto shared_limit = static_cast<int>(device.l1_bytes);
  const double most_rows = costs.sizes().empty() ? 0 : costs.sizes().back().rows;
  std::vector<Option> options;
  const auto offer = [&](const ProductConfig& config) {
    if (why_not(product, config, shared_limit) == nullptr)
      options.push_back({config, costs.of(product, config)});
  };
  for (std::size_t instance = 0; instance < kTiles.size(); ++instance) {
    const Tile& tile = kTiles[instance];
    if (!stages::multiplies(tile.math, problem)) continue;
    for (int residents = 1; residents <= tile.blocks_per_sm(); ++residents) {
      for (int cluster = 1; cluster <= (tile.m >= 128 && most_rows > tile.m ? 2 : 1); ++cluster) {
        ProductConfig config =
            with_pipeline(problem, {instance, {.cluster_m = cluster, .residents = residents}}, shared_limit);
        config.tuning.evict_first = evicts_weights(product, config, costs, device);
        offer(config);
        // Below a few panels, a part costs more to add up than it saves.
        config.tuning.split_k = static_cast<int>(std::min<std::int64_t>(8, problem.k / tile.panel_k() / 4));
        if (config.tuning.split_k > 1) offer(config);
      }
    }
  }
  std::ranges::stable_sort(options, {}, [](const Option& option) { return option.cost.us; });
  return options;
}

struct Choice {
  Config config;
  Cost cost;
};

/// The two products hardly affect each other. So each option is offered beside the other product's best, and
/// beside its best with the same kernel, whose code is then in the cache.
std::vector<Choice> choices_for_layer(const Problem& layer, const ProblemCost& costs, const Device& device) {
  const std::vector<Option> firsts = options_for(first_product(layer), costs, device);
  const std::vector<Option> downs = options_for(second_product(layer), costs, device);
  // So few slots seldom share an expert.
  const std::int64_t slots = layer.m * layer.experts.top;
  const bool unsorted = slots <= kMostUnsortedSlots &&
                        (slots - layer.experts.top) * 16 <= std::max(layer.batch, layer.experts.mapped_ids);
  const auto leads = [](const Option& option, const std::vector<Option>& among, const Option& other) {
    const auto alike =
        std::ranges::find(among, other.config.instance, [](const Option& x) { return x.config.instance; });
    return &option == &among.front() || &option == std::to_address(alike);
  };
  const Product copied = first_product(layer, true);
  std::vector<Choice> choices;
  for (const Option& first : firsts) {
    for (const Option& down : downs) {
      if (!leads(first, firsts, down) && !leads(down, downs, first)) continue;
      Config config{.first = first.config,
                    .down = down.config,
                    .prefetch_mb = unsorted ? kPrefetchMb : kSortPrefetchMb,
                    .unsorted = unsorted};
      // The quantiser must start before the second product can, so it is admitted a whole tile ahead.
      if (layer.a_scales.kind != Scaling::none || layer.prologue.quantizes())
        config.first.tuning.lead = static_cast<int>(steps_of(layer, config.first));
      // So few tokens leave the last launch nothing to prepare, and its waiting blocks only get in the way.
      if (unsorted) config.down->tuning.lead = 0;
      choices.push_back({config, costs.of_layer(config, first.cost, down.cost)});
      if (unsorted || !takes_token_boxes(first.config.tile())) continue;
      config.copies_tokens = true;
      choices.push_back({config, costs.of_layer(config, costs.of(copied, first.config), down.cost)});
    }
  }
  // What is left to object to is the same for all.
  if (!choices.empty() &&
      why_not(layer, choices.front().config, static_cast<int>(device.l1_bytes)) != nullptr)
    return {};
  std::ranges::stable_sort(choices, {}, [](const Choice& choice) { return choice.cost.us; });
  return choices;
}

}  // namespace

std::vector<Candidate> candidates(const Problem& problem, const Device& device,
                                  const model::hopper::GroupedFigures& figures, std::size_t most) {
  if (!is_hopper(device) || !problem.grouped() || problem.batch == 0) return {};
  const ProblemCost costs(problem, device, figures);
  std::vector<Choice> choices;
  if (problem.routed()) {
    choices = choices_for_layer(problem, costs, device);
  } else {
    for (const auto& [config, cost] : options_for({problem}, costs, device))
      choices.push_back({{config}, cost});
  }
  std::vector<Candidate> all;
  for (const auto& [config, cost] : std::span(choices).first(std::min(most, choices.size())))
    all.push_back({to_solution(config), cost.us, false, cost.parts});
  return all;
}

}  // namespace gemmsmith::cuda::grouped
