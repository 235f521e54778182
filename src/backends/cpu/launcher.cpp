#include "backends/cpu/launcher.hpp"

#include <string>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/tile_product.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/common/schedule.hpp"

namespace gemmsmith::cpu {
namespace {

stages::Schedule schedule_of(const Grid& grid) {
  // Threads that run at the same time work on neighbouring tiles, and share their inputs in L3.
  constexpr std::uint32_t kTileGroup = 4;
  const auto narrow = [](std::int64_t count) {
    return static_cast<std::uint32_t>(std::min<std::int64_t>(count, UINT32_MAX));
  };
  return {.tiles_m = narrow(grid.rows.parts), .tiles_n = narrow(grid.columns.parts), .group = kTileGroup};
}

/// Each thread takes whole tiles and converts the inputs that they need itself, so none waits for another.
class TiledLauncher final : public Launcher {
 public:
  TiledLauncher(const Problem& problem, const Kernels& kernels, const Config& config, int available_threads)
      : problem_(problem),
        kernels_(kernels),
        config_(config),
        grid_(make_grid(problem, config, available_threads)),
        schedule_(schedule_of(grid_)),
        scratch_(problem, config, grid_) {
    if (scratch_.bytes() > kMaxScratchBytes) {
      throw Unsupported("its tiles need " + std::to_string(scratch_.bytes()) +
                        " bytes a thread, and the limit is " + std::to_string(kMaxScratchBytes));
    }
    if (!schedule_.valid()) throw Unsupported("it cuts the problem into more than 2^31 tiles");
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return kWorkspaceCounterBytes + static_cast<std::size_t>(grid_.threads) * scratch_.bytes();
  }
  [[nodiscard]] bool uses_counters() const override { return false; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream /*stream*/) const override {
    std::byte* const memory = workspace.data();
    const std::int64_t tiles = schedule_.tiles();
    parallel_for(problem_.batch * tiles, grid_.threads, [&](std::int64_t item, int thread) {
      const Scratch scratch = scratch_.at(memory + static_cast<std::size_t>(thread) * scratch_.bytes());
      const stages::Work work = schedule_.whole_tile(static_cast<std::uint32_t>(item % tiles));
      const TileSums tile = sum(operands, item / tiles, work, scratch);
      if (problem_.d.type == DType::f64 || problem_.d.type == DType::i32) {
        kernels_.finish_wide(stages::make_formula<double>(problem_, operands, scalars), tile);
      } else {
        kernels_.finish(stages::make_formula<float>(problem_, operands, scalars), tile);
      }
    });
  }

 private:
  [[nodiscard]] TileSums sum(const Operands& operands, std::int64_t batch, const stages::Work& work,
                             const Scratch& scratch) const {
    const Input a = Input::a(problem_, operands, batch, kernels_);
    const Input b = Input::b(problem_, operands, batch, kernels_);
    const TileProduct product(problem_, config_, a, b, scratch);
    TileSums tile{.input = problem_.a.type,
                  .batch = batch,
                  .rows = grid_.rows.part(work.tile_m),
                  .columns = grid_.columns.part(work.tile_n)};
    tile.sums = product.sum(tile.rows, tile.columns, scratch.sums);
    if (problem_.gated()) {
      const Range up{tile.columns.first + problem_.output_columns(), tile.columns.count};
      tile.up_sums = product.sum(tile.rows, up, scratch.up_sums);
    }
    return tile;
  }

  Problem problem_;
  Kernels kernels_;
  Config config_;
  Grid grid_;
  stages::Dealer schedule_;
  ScratchLayout scratch_;
};

}  // namespace

std::unique_ptr<const Launcher> make_launcher(const Problem& problem, const Kernels& kernels,
                                              const Config& config, int available_threads) {
  return std::make_unique<TiledLauncher>(problem, kernels, config, available_threads);
}

}  // namespace gemmsmith::cpu
