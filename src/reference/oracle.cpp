#include "reference/oracle.hpp"

#include <omp.h>

#include <algorithm>
#include <map>

#include "reference/groups.hpp"
#include "reference/layer.hpp"
#include "reference/product.hpp"

namespace gemmsmith::reference {

std::vector<Bounded> evaluate(const Problem& problem, const Inputs& inputs, DeviceKind device,
                              const Grid& grid) {
  const Problem plain = with_plain_weights(problem);
  if (problem.routed()) return evaluate_layer(plain, inputs, device, grid);

  // Each line of the grid goes with the others that meet the same weights.
  struct Lines {
    std::vector<std::int64_t> rows;
    std::vector<std::size_t> places;
  };
  const std::vector<std::int32_t> groups =
      problem.grouped() ? groups_of(problem, inputs) : std::vector<std::int32_t>();
  std::map<std::int64_t, Lines> by_weights;
  std::size_t place = 0;
  for (const std::int64_t batch : grid.batches) {
    for (const std::int64_t row : grid.rows) {
      Lines& lines = by_weights[problem.grouped() ? groups[batch * problem.m + row] : batch];
      lines.rows.push_back(row);
      lines.places.push_back(place++);
    }
  }
  by_weights.erase(kNoGroup);

  const ProductOracle oracle(plain, inputs, device);
  const std::size_t width = grid.columns.size();
  std::vector<Bounded> results(place * width);
  for (const auto& [batch, lines] : by_weights) {
    const std::vector<Bounded> part = oracle.evaluate(batch, lines.rows, grid.columns);
    for (std::size_t i = 0; i < lines.places.size(); ++i)
      std::copy_n(part.data() + i * width, width, results.data() + lines.places[i] * width);
  }
  return results;
}

int threads_for(std::int64_t work) {
  return static_cast<int>(work < (1 << 20) ? 1 : std::min(omp_get_max_threads(), 16));
}

}  // namespace gemmsmith::reference
