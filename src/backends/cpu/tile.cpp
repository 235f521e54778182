#include "backends/cpu/tile.hpp"

#include "backends/cpu/square_product.hpp"
#include "backends/cpu/tile_product.hpp"

namespace gemmsmith::cpu {

void compute_tile(const Problem& problem, const Kernels& kernels, const Config& config,
                  const Operands& operands, const Scalars& scalars, const Scratch& scratch,
                  const Tile& tile) {
  const Input a = Input::a(problem, operands, tile.batch, kernels);
  const Input b = Input::b(problem, operands, tile.batch, kernels, scratch.scales).from_seam(tile.seam);
  TileSums sums{.input = problem.a.type,
                .batch = tile.batch,
                .rows = tile.rows,
                .columns = {tile.seam + tile.columns.first, tile.columns.count}};
  const auto sum_with = [&](const auto& product) {
    sums.sums = product.sum(tile.rows, tile.columns, scratch.sums);
    if (!problem.gated()) return;
    const Range up{tile.columns.first + problem.output_columns(), tile.columns.count};
    sums.up_sums = product.sum(tile.rows, up, scratch.up_sums);
  };
  if (uses_squares(config.path)) {
    sum_with(squares::TileProduct(problem, kernels, config, a, b, scratch));
  } else {
    sum_with(TileProduct(problem, config, a, b, scratch));
  }
  if (problem.d.type == DType::f64 || problem.d.type == DType::i32) {
    kernels.finish_wide(stages::make_formula<double>(problem, operands, scalars), sums);
  } else {
    kernels.finish(stages::make_formula<float>(problem, operands, scalars), sums);
  }
}

}  // namespace gemmsmith::cpu
