// How a GPU's tile kernel runs groups: a pass lists the rows of each tile of M, and the kernel looks them up.
#pragma once

#include <cstddef>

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
  static RowTiles in(stages::Workspace workspace) {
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
