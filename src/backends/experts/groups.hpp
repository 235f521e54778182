// Reading the three groupings of rows. Whatever the device's memory holds, the rows lie inside the operands.
#pragma once

#include "backends/experts/team.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::experts {

/// Adjacent rows that meet the same weights. `group` also picks the matrix of a batch of tokens.
struct RowRun {
  std::int32_t group = 0;
  std::int32_t first = 0;
  std::int32_t rows = 0;
};

/// Cuts the groups into runs of at most `height` rows. It goes by entries, which threads can share out: an
/// entry is a group, or with `row_ids` the ids of `height` rows.
struct Groups {
  const std::int32_t* data = nullptr;
  Grouping grouping = Grouping::none;
  std::int32_t groups = 0;
  std::int32_t rows = 0;
  std::int32_t height = 1;

  [[nodiscard]] GEMMSMITH_HD std::int64_t entries() const {
    return grouping == Grouping::row_ids ? stages::ceil_div<std::int64_t>(rows, height) : groups;
  }

  /// No data gives more runs.
  [[nodiscard]] std::int64_t most_runs() const {
    if (grouping == Grouping::counts) return groups * stages::ceil_div<std::int64_t>(rows, height);
    return grouping == Grouping::row_ids ? rows : lesser(rows, std::int64_t{rows} / height + groups);
  }

  /// With offsets, no group behind these entries starts before this row.
  [[nodiscard]] GEMMSMITH_HD std::int32_t end_of(Span entries) const {
    std::int32_t end = 0;
    for (std::int64_t entry = entries.begin; grouping == Grouping::offsets && entry < entries.end; ++entry)
      end = clamped(data[entry], end);
    return end;
  }

  /// `start` is `end_of` all earlier entries.
  template <typename Visit>
  GEMMSMITH_HD void for_each_run(Span entries, std::int32_t start, Visit visit) const {
    for (std::int64_t entry = entries.begin; entry < entries.end; ++entry) {
      if (grouping == Grouping::row_ids) {
        for_each_equal_run({entry * height, lesser((entry + 1) * height, rows)}, visit);
        continue;
      }
      const std::int32_t end = clamped(data[entry], start);
      for (std::int64_t first = start; first < end; first += height)
        visit(run_of(entry, {first, lesser(first + height, end)}));
      if (grouping == Grouping::offsets) start = end;
    }
  }

 private:
  [[nodiscard]] GEMMSMITH_HD std::int32_t clamped(std::int32_t row, std::int32_t least) const {
    return row < least ? least : static_cast<std::int32_t>(lesser(row, rows));
  }

  GEMMSMITH_HD static RowRun run_of(std::int64_t group, Span span) {
    return {static_cast<std::int32_t>(group), static_cast<std::int32_t>(span.begin),
            static_cast<std::int32_t>(span.end - span.begin)};
  }

  template <typename Visit>
  GEMMSMITH_HD void for_each_equal_run(Span window, Visit visit) const {
    for (Span span{window.begin, window.begin}; span.begin < window.end; span.begin = span.end) {
      const std::int32_t id = data[span.end++];
      while (span.end < window.end && data[span.end] == id) ++span.end;
      if (id >= 0 && id < groups) visit(run_of(id, span));
    }
  }
};

/// `problem` has one of the three groupings.
inline Groups make_groups(const Problem& problem, std::int64_t height, const Operands& operands = {}) {
  return {static_cast<const std::int32_t*>(operands.groups), problem.grouping,
          static_cast<std::int32_t>(problem.batch), static_cast<std::int32_t>(problem.m),
          static_cast<std::int32_t>(height)};
}

/// Numbers B's columns as if the blocks of scales before a seam were whole.
struct ScaleColumns {
  std::int64_t seam = 0;
  std::int64_t gap = 0;

  [[nodiscard]] GEMMSMITH_HD std::int64_t operator()(std::int64_t column) const {
    return column < seam ? column : column + gap;
  }
};

/// A product with one of the three groupings, or with none.
struct Product {
  Problem problem;
  /// Unless it is 0, B's blocks of scales start anew at this column, which is the middle one.
  std::int64_t seam = 0;

  [[nodiscard]] ScaleColumns scale_columns() const {
    return {seam, stages::round_up<std::int64_t>(seam, format_of(Scaling::block).block_channels) - seam};
  }
};

}  // namespace gemmsmith::experts
