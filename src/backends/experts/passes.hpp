// The passes of an unfused layer of experts. Between the first and the last, each slot has a row, and the
// rows are sorted by expert.
#pragma once

#include <cmath>

#include "backends/experts/team.hpp"
#include "gemmsmith/stages/common/experts.hpp"

namespace gemmsmith::experts {

struct Slots {
  stages::Routing routing;
  std::int64_t count = 0;
  std::int32_t top = 0;
  std::int32_t* rows = nullptr;  ///< A slot that adds nothing has -1.
};

/// A stable sort without atomics: a team takes one expert and reads every id. One more takes the slots of
/// none.
struct SortSlots {
  Slots slots;
  std::int32_t* ends = nullptr;  ///< Each expert's rows end here.

  [[nodiscard]] GEMMSMITH_HD std::int64_t items() const { return slots.routing.experts + 1; }

  template <typename Team>
  GEMMSMITH_HD void operator()(std::int64_t item, const Team& team) const {
    const std::int64_t expert = item - 1;
    const Span share = share_of(team, slots.count);
    std::int32_t earlier = 0;
    std::int32_t own = 0;
    for (std::int64_t slot = share.begin; slot < share.end; ++slot) {
      const std::int32_t its = slots.routing.expert_of(slot);
      earlier += its >= 0 && its < expert ? 1 : 0;
      own += its == expert ? 1 : 0;
    }
    std::int32_t row = sum_over(team, team.threads, earlier);
    row += sum_over(team, team.thread, own);
    for (std::int64_t slot = share.begin; own > 0 && slot < share.end; ++slot) {
      if (slots.routing.expert_of(slot) == expert) slots.rows[slot] = expert < 0 ? -1 : row++;
    }
    if (expert >= 0 && team.thread == team.threads - 1) ends[expert] = row;
  }
};

/// Copies a row of a matrix in pieces of 1, 2, 4 or 16 bytes. Strides count pieces.
struct RowCopy {
  const void* from = nullptr;
  void* to = nullptr;
  std::int64_t from_row_stride = 0;
  std::int64_t from_piece_stride = 0;
  std::int64_t to_row_stride = 0;
  std::int64_t pieces = 0;
  int piece_bytes = 1;

  template <typename Team>
  GEMMSMITH_HD void operator()(std::int64_t from_row, std::int64_t to_row, const Team& team) const {
    switch (piece_bytes) {
      case 16: return copy<Wide>(from_row, to_row, team);
      case 4: return copy<std::uint32_t>(from_row, to_row, team);
      case 2: return copy<std::uint16_t>(from_row, to_row, team);
      default: return copy<std::uint8_t>(from_row, to_row, team);
    }
  }

 private:
  struct alignas(16) Wide {
    std::uint64_t low;
    std::uint64_t high;
  };

  template <typename Piece, typename Team>
  GEMMSMITH_HD void copy(std::int64_t from_row, std::int64_t to_row, const Team& team) const {
    const Piece* const source = static_cast<const Piece*>(from) + from_row * from_row_stride;
    Piece* const target = static_cast<Piece*>(to) + to_row * to_row_stride;
    for (std::int64_t i = team.thread; i < pieces; i += team.threads)
      target[i] = source[i * from_piece_stride];
  }
};

/// Gives each slot's row its token.
struct GatherTokens {
  Slots slots;
  RowCopy tokens;
  RowCopy scales;

  [[nodiscard]] GEMMSMITH_HD std::int64_t items() const { return slots.count; }

  template <typename Team>
  GEMMSMITH_HD void operator()(std::int64_t slot, const Team& team) const {
    const std::int32_t row = slots.rows[slot];
    if (row < 0) return;
    const std::int32_t token = static_cast<std::int32_t>(slot) / slots.top;
    tokens(token, row, team);
    scales(token, row, team);
  }
};

/// From the first product's sums to the hidden values. The bias is added here, since the router's weight may
/// have to come before it.
struct ActivateSums {
  Slots slots;
  const float* sums = nullptr;
  std::int64_t sums_ld = 0;
  stages::BiasView bias;
  stages::HiddenFormula formula;
  stages::OutputView hidden;
  std::int64_t column_step = 1;  ///< The sums of neighbouring hidden values lie this far apart.
  std::int64_t up_distance = 0;  ///< An up projection lies this far behind its gate.
  bool weighs = false;

  [[nodiscard]] GEMMSMITH_HD std::int64_t items() const { return slots.count; }
  [[nodiscard]] GEMMSMITH_HD float factor_of(std::int64_t slot) const {
    return weighs ? slots.routing.weight_of(slot) : 1.0F;
  }

  template <typename Team>
  GEMMSMITH_HD void operator()(std::int64_t slot, const Team& team) const {
    const std::int32_t row = slots.rows[slot];
    if (row < 0) return;
    const std::int32_t expert = slots.routing.expert_of(slot);
    const float factor = factor_of(slot);
    const auto linear = [&](std::int64_t at) {
      return std::fma(sums[row * sums_ld + at], factor, bias.at(expert, at));
    };
    for (std::int64_t column = team.thread; column < hidden.columns; column += team.threads) {
      const std::int64_t gate = column * column_step;
      hidden.store(0, row, column, formula(linear(gate), linear(gate + up_distance)));
    }
  }
};

/// Adds up each token's slots, in their order. An item is a stretch of a row of D.
struct CombineSlots {
  static constexpr std::int64_t kStretch = kTeamThreads;

  Slots slots;
  const void* results = nullptr;  ///< They have D's type.
  std::int64_t results_ld = 0;
  stages::OutputView d;
  bool weighs = false;

  [[nodiscard]] GEMMSMITH_HD std::int64_t stretches() const { return (d.columns + kStretch - 1) / kStretch; }
  [[nodiscard]] GEMMSMITH_HD std::int64_t items() const { return d.rows * stretches(); }
  [[nodiscard]] GEMMSMITH_HD float factor_of(std::int64_t slot) const {
    return weighs ? slots.routing.weight_of(slot) : 1.0F;
  }

  template <typename Team>
  GEMMSMITH_HD void operator()(std::int64_t item, const Team& team) const {
    const std::int64_t token = item / stretches();
    const std::int64_t first = (item - token * stretches()) * kStretch;
    const std::int64_t end = lesser(first + kStretch, d.columns);
    for (std::int64_t column = first + team.thread; column < end; column += team.threads) {
      float sum = 0;
      for (std::int64_t slot = token * slots.top; slot < (token + 1) * slots.top; ++slot) {
        const std::int32_t row = slots.rows[slot];
        if (row >= 0)
          sum =
              std::fma(factor_of(slot), stages::load_float(results, d.type, row * results_ld + column), sum);
      }
      d.store(0, token, column, sum);
    }
  }
};

}  // namespace gemmsmith::experts
