#include "backends/cpu/tile.hpp"

#include "backends/cpu/tile_product.hpp"

namespace gemmsmith::cpu {

void compute_tile(const Problem& problem, const Kernels& kernels, const Config& config,
                  const Operands& operands, const Scalars& scalars, const Scratch& scratch,
                  const Tile& tile) {
  const Input a = Input::a(problem, operands, tile.batch, kernels);
  const Input b = Input::b(problem, operands, tile.batch, kernels, scratch.scales).from_seam(tile.seam);
  const TileProduct product(problem, config, a, b, scratch);
  TileSums sums{.input = problem.a.type,
                .sums = product.sum(tile.rows, tile.columns, scratch.sums),
                .batch = tile.batch,
                .rows = tile.rows,
                .columns = {tile.seam + tile.columns.first, tile.columns.count}};
  if (problem.gated()) {
    const Range up{tile.columns.first + problem.output_columns(), tile.columns.count};
    sums.up_sums = product.sum(tile.rows, up, scratch.up_sums);
  }
  if (problem.d.type == DType::f64 || problem.d.type == DType::i32) {
    kernels.finish_wide(stages::make_formula<double>(problem, operands, scalars), sums);
  } else {
    kernels.finish(stages::make_formula<float>(problem, operands, scalars), sums);
  }
}

}  // namespace gemmsmith::cpu
