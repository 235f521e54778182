#include "reference/sample.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace gemmsmith::reference {
namespace {

using Picks = std::vector<std::int64_t>;

constexpr std::int64_t kLeastStripes = 8;
constexpr std::int64_t kBorderStripes = 16;

Picks in_order(Picks picks) {
  std::sort(picks.begin(), picks.end());
  picks.erase(std::unique(picks.begin(), picks.end()), picks.end());
  return picks;
}

/// Both ends, and one from each stripe.
Picks spread(std::int64_t extent, std::int64_t stripes) {
  Picks picks;
  if (stripes >= extent) {
    picks.resize(extent);
    std::iota(picks.begin(), picks.end(), 0);
    return picks;
  }
  picks = {0, extent - 1};
  std::minstd_rand random(extent);
  for (std::int64_t stripe = 0; stripe < stripes; ++stripe) {
    const std::int64_t first = stripe * extent / stripes;
    picks.push_back(first + static_cast<std::int64_t>(random()) % ((stripe + 1) * extent / stripes - first));
  }
  return in_order(picks);
}

Picks pick(std::int64_t extent, std::int64_t stripes) {
  Picks picks = spread(extent, stripes);
  for (const std::int64_t tile : {8, 64, 128, 256}) {
    const std::int64_t last_border = (extent - 1) / tile * tile;
    if (tile < extent) picks.insert(picks.end(), {tile - 1, tile, last_border - 1, last_border});
  }
  return in_order(picks);
}

/// The grid's rows, and those on both sides of some of the places where the group changes.
Picks with_borders(const Grid& grid, std::int64_t m, std::span<const std::int32_t> groups) {
  Picks borders;
  for (const std::int64_t batch : grid.batches) {
    for (std::int64_t row = 1; row < m; ++row) {
      if (groups[batch * m + row] != groups[batch * m + row - 1]) borders.push_back(row);
    }
  }
  Picks rows = grid.rows;
  for (const std::int64_t index : spread(std::ssize(borders), kBorderStripes))
    rows.insert(rows.end(), {borders[index] - 1, borders[index]});
  return in_order(rows);
}

/// Every column of D needs all of a token's hidden values. Tiles hold slots in the experts' order, so their
/// borders lie at no particular token.
Grid sample_layer(const Problem& layer, std::int64_t work) {
  const std::int64_t slot = (layer.k + 128) * layer.n + (layer.hidden_columns() + 128) * layer.k;
  const std::int64_t tokens = work / slot / std::max<std::int64_t>(1, layer.experts.top);
  return {{0}, spread(layer.m, std::max(kLeastStripes, tokens)), spread(layer.k, layer.k)};
}

}  // namespace

Grid sample(const Problem& problem, std::int64_t work, std::span<const std::int32_t> groups) {
  if (problem.empty()) return {};
  if (problem.routed()) return sample_layer(problem, work);
  const std::int64_t m = problem.m;
  const std::int64_t n = problem.output_columns();
  // The epilogue of one element costs about as much as 128 products, and decoding a column as two rows.
  const std::int64_t affordable = work / ((problem.k + 128) * (problem.gated() ? 2 : 1));
  Grid grid{.batches = pick(problem.token_batch(), std::max(kLeastStripes, affordable / (m + 2) / n))};
  const std::int64_t elements = affordable / std::ssize(grid.batches);
  const double share =
      std::sqrt(static_cast<double>(elements) / static_cast<double>(m) / static_cast<double>(n));
  const auto rows = static_cast<std::int64_t>(std::min(share, 1.0) * static_cast<double>(m));
  grid.rows = pick(m, std::max({kLeastStripes, rows, elements / n - 2}));
  if (!groups.empty()) grid.rows = with_borders(grid, m, groups);
  grid.columns = pick(n, std::max(kLeastStripes, elements / (std::ssize(grid.rows) + 2)));
  return grid;
}

}  // namespace gemmsmith::reference
