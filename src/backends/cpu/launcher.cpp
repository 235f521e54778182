#include "backends/cpu/launcher.hpp"

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/tile.hpp"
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
      compute_tile(problem_, kernels_, config_, operands, scalars, scratch,
                   {item / tiles, grid_.rows.part(work.tile_m), grid_.columns.part(work.tile_n)});
    });
  }

 private:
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
