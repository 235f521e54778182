#include "backends/cpu/grouped_launcher.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/tile.hpp"
#include "model/cpu/search.hpp"

namespace gemmsmith::cpu {
namespace {

/// Class c holds the groups of up to 2^c rows, and the last also all larger ones.
constexpr int kLastClass = 10;

int class_of(std::int64_t rows) {
  return std::min<int>(std::bit_width(static_cast<std::uint64_t>(rows - 1)), kLastClass);
}

/// Reading a group's weights takes about as long as multiplying this many rows by them.
constexpr double kRowsWorthReading = 8;
/// With fewer, threads would idle for much of the last tile.
constexpr double kTilesPerThread = 4;

/// Threads share the tiles of all groups, and each group has the kernel that suits its rows.
class GroupedLauncher final : public Launcher {
 public:
  GroupedLauncher(const experts::Product& product, const Kernels& kernels, const SizedConfig& given,
                  const Device& device)
      : problem_(product.problem),
        seam_(product.seam),
        kernels_(kernels),
        threads_(threads_of(given.config, device.compute_units)) {
    const Device one_thread = on_one_thread(device);
    for (int index = 0; index <= class_of(problem_.m); ++index) {
      const std::int64_t rows = std::min(std::int64_t{1} << index, problem_.m);
      const Config config = index == class_of(given.rows)
                                ? given.config
                                : fastest_config(group_of(rows), one_thread, kernels.isa).config;
      const Problem largest = group_of(index == kLastClass ? problem_.m : rows);
      classes_.push_back({config, ScratchLayout(largest, config, largest_tile(largest, config))});
      scratch_bytes_ = std::max(scratch_bytes_, classes_.back().scratch.bytes());
    }
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return kWorkspaceCounterBytes + static_cast<std::size_t>(threads_) * scratch_bytes_;
  }
  [[nodiscard]] bool uses_counters() const override { return false; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream /*stream*/) const override {
    const std::vector<Task> tasks = tasks_for(runs_of(operands));
    parallel_for(std::ssize(tasks), threads_, [&](std::int64_t item, int thread) {
      const auto& [settings, tile] = tasks[item];
      std::byte* const memory = workspace.data() + static_cast<std::size_t>(thread) * scratch_bytes_;
      compute_tile(problem_, kernels_, settings->config, operands, scalars, settings->scratch.at(memory),
                   tile);
    });
  }

 private:
  struct Settings {
    Config config;
    ScratchLayout scratch;
  };
  struct Task {
    const Settings* settings;
    Tile tile;
  };

  /// One group as a product of its own. With a seam, it is either half of that.
  [[nodiscard]] Problem group_of(std::int64_t rows) const {
    Problem group = problem_;
    group.grouping = Grouping::none;
    group.batch = 1;
    group.m = rows;
    group.n -= seam_;
    return group;
  }

  /// The longest come first, so that the short ones fill the gaps at the end.
  [[nodiscard]] std::vector<experts::RowRun> runs_of(const Operands& operands) const {
    const experts::Groups groups = experts::make_groups(problem_, problem_.m, operands);
    std::vector<experts::RowRun> runs;
    groups.for_each_run({0, groups.entries()}, 0, [&](const experts::RowRun& run) { runs.push_back(run); });
    std::ranges::sort(runs, std::greater(), &experts::RowRun::rows);
    return runs;
  }

  /// Each run is cut by its share of the work.
  [[nodiscard]] std::vector<Task> tasks_for(const std::vector<experts::RowRun>& runs) const {
    double work = 0;
    for (const experts::RowRun& run : runs) work += run.rows + kRowsWorthReading;
    std::vector<Task> tasks;
    for (const experts::RowRun& run : runs) {
      const Settings& settings = classes_[class_of(run.rows)];
      const double tiles = kTilesPerThread * threads_ * (run.rows + kRowsWorthReading) / work;
      const Grid grid =
          make_grid(group_of(run.rows), settings.config, std::min(static_cast<int>(tiles) + 1, threads_));
      for (std::int64_t index = 0; index < grid.rows.parts * grid.columns.parts; ++index) {
        Tile tile{run.group, grid.rows.part(index % grid.rows.parts),
                  grid.columns.part(index / grid.rows.parts)};
        tile.rows.first += run.first;
        tasks.push_back({&settings, tile});
        tile.seam = seam_;
        if (seam_ != 0) tasks.push_back({&settings, tile});
      }
    }
    return tasks;
  }

  Problem problem_;
  std::int64_t seam_;
  Kernels kernels_;
  int threads_;
  std::vector<Settings> classes_;
  std::size_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<const Launcher> make_grouped_launcher(const experts::Product& product, const Kernels& kernels,
                                                      const SizedConfig& given, const Device& device) {
  return std::make_unique<GroupedLauncher>(product, kernels, given, device);
}

}  // namespace gemmsmith::cpu
