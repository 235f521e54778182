#include "backends/cuda/grouped/cost.hpp"

#include <algorithm>
#include <cmath>

namespace gemmsmith::cuda::grouped {
namespace {

using model::hopper::GroupedFigures;

/// The longer of the two, and a little more where they are nearly equal.
double overlapped(double a, double b) {
  const auto eighth_power = [](double x) { return x * x * x * x * (x * x * x * x); };
  return std::sqrt(std::sqrt(std::sqrt(eighth_power(a) + eighth_power(b))));
}

std::vector<GroupSize> expected_sizes(const Problem& problem) {
  const auto groups = static_cast<double>(problem.batch);
  const auto m = static_cast<double>(problem.m);
  // A masked layout is sized for its worst case, and is taken to be half full.
  double mean = problem.grouping == Grouping::counts ? m / 2 : m / groups;
  double chance = 1 / groups;
  if (problem.routed()) {
    const double choices = std::max(groups, static_cast<double>(problem.experts.mapped_ids));
    chance = std::min(1.0, static_cast<double>(problem.experts.top) / choices);
    mean = m * static_cast<double>(problem.experts.top) / choices;
  }
  const double deviation = std::sqrt(mean * (1 - chance));
  std::vector<GroupSize> sizes;
  if (mean > 12 || deviation == 0) {
    // These are the middles of a normal distribution's eighths.
    for (const double z : {-1.53, -0.89, -0.49, -0.16, 0.16, 0.49, 0.89, 1.53})
      sizes.push_back({std::max(1.0, std::round(mean + z * deviation)), groups / 8});
    return sizes;
  }
  const double trials = mean / chance;
  double probability = std::pow(1 - chance, trials);
  for (int rows = 1; rows <= std::min(trials + 0.5, 3 * mean + 4); ++rows) {
    probability *= (trials - rows + 1) / rows * chance / (1 - chance);
    sizes.push_back({static_cast<double>(rows), groups * probability});
  }
  return sizes;
}

/// The tiles of one column of D, and what the average one needs.
struct Column {
  double tiles = 0;
  double tokens = 0;
  double weights = 0;  ///< DRAM gives this share of its weights.
  double matrix = 0;   ///< These two are clocks for each panel.
  double cache = 0;
};

double matrix_clocks(const Product& product, const ProductConfig& config, double width,
                     const GroupedFigures& figures) {
  const Tile& tile = config.tile();
  const stages::LoopTraits loop = tile.loop();
  const double products_per_clock = bits_of(product.problem.a.type) == 16 ? 2048 : 4096;
  const double operand_lines =
      tile.swapped ? tile.n / 64.0 * (width * loop.token_panels + (loop.dequantizes ? 32 : 64))
                   : width / 64 * (64 + tile.n);
  const double shared = (operand_lines + tile.n + width) * stages::kPanelBytes / figures.shared_bytes;
  double slowdown = tile.swapped ? figures.swapped_power : 0;
  if (loop.promotes) slowdown = tile.swapped ? figures.swapped_promoting : figures.promoting;
  if (loop.dequantizes) slowdown = figures.dequantizing_power;
  if (product.gathers) slowdown += loop.promotes ? figures.promoted_gathering : figures.gathering;
  if (config.tuning.cluster_m > 1) slowdown += figures.multicast;
  const double matrix = tile.n * width * loop.panel_k / products_per_clock * figures.power * (1 + slowdown);
  return overlapped(overlapped(matrix, shared),
                    loop.dequantizes ? figures.dequantizing * loop.dequantizing_work * tile.n : 0);
}

Column column_of(const Product& product, const ProductConfig& config, const std::vector<GroupSize>& sizes,
                 const GroupedFigures& figures) {
  const Tile& tile = config.tile();
  const stages::LoopTraits loop = tile.loop();
  const double step = tile.swapped && tile.width_step == 0 ? tile.m : row_step(tile);
  Column column;
  for (const auto& [rows, groups] : sizes) {
    const double strips = std::ceil(rows / config.strip_height());
    const double tiles = strips * config.tuning.cluster_m;
    const double width = std::max(std::ceil(rows / step) / tiles, 1.0) * step;
    column.tiles += groups * tiles;
    column.tokens += groups * rows;
    column.weights += groups * (1 + figures.reread_memory * (strips - 1));
    column.matrix += groups * tiles * matrix_clocks(product, config, width, figures);
    column.cache +=
        groups * (strips * tile.n * loop.weight_line_bytes + rows * loop.token_panels * stages::kPanelBytes) /
        figures.cache_bytes;
  }
  for (double* const sum : {&column.tokens, &column.weights, &column.matrix, &column.cache})
    *sum /= std::max(column.tiles, 1e-9);
  return column;
}

void add(TimeParts& to, const TimeParts& more, double factor = 1) {
  for (const auto part : {&TimeParts::arithmetic, &TimeParts::cache, &TimeParts::memory, &TimeParts::launch,
                          &TimeParts::split, &TimeParts::output})
    to.*part += factor * more.*part;
}

}  // namespace

ProblemCost::ProblemCost(const Problem& problem, const Device& device, const GroupedFigures& figures)
    : problem_(problem), device_(device), figures_(figures), sizes_(expected_sizes(problem)) {}

Cost ProblemCost::of(const Product& product, const ProductConfig& config) const {
  const Problem& problem = product.problem;
  const Tile& tile = config.tile();
  const stages::LoopTraits loop = tile.loop();
  const stages::Tuning& tuning = config.tuning;
  const Column column = column_of(product, config, sizes_, figures_);
  const auto tiles_n = static_cast<double>(stages::ceil_div<std::int64_t>(problem.n, tile.n));
  const auto panels = static_cast<double>(steps_of(problem, config) * tuning.panels);
  const double units = device_.compute_units;
  const double workers = units * tuning.residents;
  const double output_bytes = 2 * column.tokens * static_cast<double>(problem.output_columns()) / tiles_n;
  const double weight_bytes = column.weights * static_cast<double>(problem.n) *
                              static_cast<double>(problem.k) * bits_of(problem.b.type) / 8 / tiles_n;
  const double output =
      figures_.job + output_bytes * (tile.swapped ? figures_.swapped_output_byte : figures_.output_byte);
  double drain = loop.promotes ? figures_.promoting_drain : figures_.drain;
  if (loop.dequantizes) drain = figures_.dequantizing_drain;
  const double lone_panel = overlapped(column.matrix + (tile.warpgroups == 1 ? drain : 0),
                                       figures_.latency / (tuning.stages * tuning.panels));

  Cost cost;
  const auto add_waves = [&](double waves, double blocks, double parts) {
    const double crowd = std::ceil(blocks / units);
    const double crowding = figures_.crowded_memory * (crowd - 1) * std::min(1.0, panels / 16);
    const double idling = figures_.idle_units * std::max(0.0, 2.0 / 3 - blocks / units);
    const TimeParts wave{
        .arithmetic = us_of(crowd * panels / parts * (column.matrix + figures_.fetch_power * column.cache)),
        .cache = us_of(crowd * panels / parts * column.cache),
        .memory = blocks / parts * (weight_bytes + figures_.written_memory * output_bytes) *
                  (1 + crowding + idling) / (1e3 * device_.memory_gbps * figures_.memory_share)};
    const double unit = overlapped(wave.arithmetic, wave.cache);
    const double block = overlapped(unit / crowd, us_of(panels / parts * lone_panel)) + us_of(output);
    const double us = overlapped(crowd > 1 ? overlapped(unit, block) : block, wave.memory);
    add(cost.parts, wave, waves);
    cost.parts.output += waves * (us - overlapped(unit, wave.memory));
    cost.us += waves * us;
  };
  // The number of tiles varies with the routing, unless there is one token.
  const double spread = problem_.m == 1 ? 0 : 0.35 / std::sqrt(std::max(column.tiles, 4.0));
  for (const double deviation : {-spread, 0.0, spread}) {
    const double tiles = std::max(1.0, std::round(column.tiles * tiles_n * (1 + deviation)));
    const double rest = std::fmod(tiles, workers);
    add_waves((tiles - rest) / workers / 3, workers, 1);
    if (rest == 0) continue;
    const double parts = std::min<double>(tuning.split_k, std::floor(workers / rest));
    add_waves(1.0 / 3, rest * parts, parts);
    if (parts > 1)
      cost.parts.split +=
          us_of(figures_.split + figures_.split_sum * tile.sums_per_thread() * std::sqrt(parts)) / 3;
  }
  cost.parts.launch = us_of(figures_.launch + figures_.launch_sum * tile.sums_per_thread());
  const bool is_sparse = column.tiles * tiles_n < units && cost.parts.split == 0;
  if (product.gathers && is_sparse && tuning.residents == 1) cost.parts.launch += us_of(figures_.late_start);
  cost.us += cost.parts.split + cost.parts.launch;
  return cost;
}

Cost ProblemCost::of_layer(const Config& config, const Cost& first, const Cost& down) const {
  const bool quantizes = problem_.a_scales.kind != Scaling::none;
  const double bytes = static_cast<double>(problem_.m * problem_.experts.top) *
                       static_cast<double>(2 * problem_.k + (quantizes ? 3 * problem_.hidden_columns() : 0));
  const double cold =
      config.down && config.down->instance != config.first.instance ? us_of(figures_.cold_code) : 0;
  Cost cost{.us = first.us + down.us + cold, .parts = first.parts};
  add(cost.parts, down.parts);
  cost.parts.launch += cold;
  cost.parts.prepass = us_of(figures_.pass_launch) * (1 + int{quantizes} + int{!config.unsorted}) +
                       bytes / (1e3 * device_.memory_gbps * figures_.pass_share);
  if (config.copies_tokens) {
    const auto copied =
        static_cast<double>(bytes_of(problem_.a.type, problem_.m * (1 + problem_.experts.top) * problem_.k));
    cost.parts.prepass +=
        us_of(figures_.pass_launch) + copied / (1e3 * device_.memory_gbps * figures_.pass_share);
  }
  cost.us += cost.parts.prepass;
  return cost;
}

Cost ProblemCost::of(const Config& config) const {
  const Cost first = of(first_product(problem_, config.copies_tokens), config.first);
  return config.down ? of_layer(config, first, of(second_product(problem_), *config.down)) : first;
}

}  // namespace gemmsmith::cuda::grouped
