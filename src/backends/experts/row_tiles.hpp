// How a GPU's tile kernel runs groups: a pass lists the rows of each tile of M, and the kernel looks them up.
#pragma once

#include <cstddef>
#include <optional>

#include "backends/experts/groups.hpp"
#include "gemmsmith/stages/common/schedule.hpp"
#include "gemmsmith/stages/common/workspace.hpp"

namespace gemmsmith::experts {

/// The list. Both pointers are null if the problem has no groups.
struct RowTiles {
  std::uint32_t* count = nullptr;
  RowRun* runs = nullptr;

  static std::size_t workspace_bytes(const stages::Schedule& schedule) {
    return stages::kCounterBytes + sizeof(std::uint32_t) + schedule.tiles_m * sizeof(RowRun);
  }
  static RowTiles in(stages::Workspace workspace, const Problem& problem) {
    if (!problem.grouped()) return {};
    auto* const count = reinterpret_cast<std::uint32_t*>(workspace.data());
    return {count, reinterpret_cast<RowRun*>(count + 1)};
  }
};

/// The schedule has room for the longest list, and goes through it band by band. So a worker may stop when it
/// gets this far past the real list's end.
GEMMSMITH_HD bool is_past_last_band(const stages::Schedule& schedule, std::uint32_t tile_m,
                                    std::uint32_t count) {
  return tile_m >= count + schedule.group;
}

/// Whole tiles of `height` rows, in bands that are `band` high. There is a worker for each tile of a usual
/// list, and they go round for a longer one. Empty if there are too many.
inline std::optional<stages::Schedule> grouped_schedule(const Problem& problem, int height,
                                                        std::int64_t tiles_n, std::int64_t k_steps,
                                                        int band) {
  // AMD's runtime counts a grid's threads in 32 bits.
  constexpr std::int64_t kMostWorkers = 1 << 23;
  if (tiles_n > INT32_MAX || k_steps > INT32_MAX) return std::nullopt;
  const Groups groups = make_groups(problem, height);
  const auto positive = [](std::int64_t count) { return static_cast<std::uint32_t>(count < 1 ? 1 : count); };
  const std::int64_t usual = lesser(groups.most_runs(), problem.m / height + problem.batch);
  const stages::Schedule schedule{.tiles_m = positive(groups.most_runs()),
                                  .tiles_n = positive(tiles_n),
                                  .k_steps = static_cast<std::uint32_t>(k_steps),
                                  .workers = positive(lesser(usual * tiles_n, kMostWorkers)),
                                  .group = positive(lesser(band, usual))};
  return schedule.valid() ? std::optional(schedule) : std::nullopt;
}

struct ListRowTiles {
  Groups groups;
  RowTiles list;

  [[nodiscard]] GEMMSMITH_HD static std::int64_t items() { return 1; }

  template <typename Team>
  GEMMSMITH_HD void operator()(std::int64_t /*item*/, const Team& team) const {
    const Span entries = share_of(team, groups.entries());
    const std::int32_t start = fold_over(team, team.thread, groups.end_of(entries),
                                         [](std::int32_t a, std::int32_t b) { return a < b ? b : a; });
    std::int32_t own = 0;
    groups.for_each_run(entries, start, [&](const RowRun& /*run*/) { ++own; });
    std::int32_t next = sum_over(team, team.thread, own);
    groups.for_each_run(entries, start, [&](const RowRun& run) { list.runs[next++] = run; });
    if (team.thread == team.threads - 1) *list.count = next;
  }
};

}  // namespace gemmsmith::experts
