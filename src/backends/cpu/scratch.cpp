#include "backends/cpu/scratch.hpp"

#include <algorithm>
#include <string>

#include "gemmsmith/error.hpp"

namespace gemmsmith::cpu {

using stages::round_up;

ScratchLayout::ScratchLayout(const Problem& problem, const Config& config, const Grid& grid)
    : word_bytes_(word_bytes(problem.a.type)) {
  const std::int64_t rows = grid.rows.longest();
  // The up columns may start within a strip.
  const std::int64_t columns = round_up(grid.columns.longest(), kStrip) + (problem.gated() ? kStrip : 0);
  // The epilogue reads whole vectors, and transposing writes whole groups.
  sums_ = reserve(round_up(rows, kGroup), odd_stride(columns + 1));
  up_sums_ = reserve(problem.gated() ? round_up(rows, kGroup) : 0, sums_.stride);
  if (uses_squares(config.path)) {
    reserve_for_squares(problem, config, rows, columns);
  } else {
    reserve_for_vectors(problem, config, rows, columns);
  }
  if (bytes() > kMaxScratchBytes) {
    throw Unsupported("its tiles need " + std::to_string(bytes()) + " bytes a thread, and the limit is " +
                      std::to_string(kMaxScratchBytes));
  }
}

void ScratchLayout::reserve_for_vectors(const Problem& problem, const Config& config, std::int64_t rows,
                                        std::int64_t columns) {
  const bool dots = uses_dots(problem, config.path);
  const std::int64_t depth = round_up(std::min<std::int64_t>(config.kc, problem.k), kMaxStep);
  const std::int64_t block_depth =
      config.ks == 0 ? depth : std::min(depth, round_up<std::int64_t>(config.ks, kMaxStep));
  const bool turned = config.path == Path::turned;
  std::int64_t panel_columns =
      config.path == Path::blocked ? std::min<std::int64_t>(config.nb, columns) : kStrip;
  if (turned) panel_columns = round_up(rows, kStrip);
  turned_sums_ = reserve(turned ? columns : 0, odd_stride(panel_columns));
  a_ = reserve(round_up<std::int64_t>(std::max<std::int64_t>(rows, turned ? config.nb : 0), kGroup),
               odd_stride(depth));
  b_ = reserve(dots ? 0 : panel_columns / kGroup, odd_stride(block_depth * kGroup));
  staging_ = reserve(kStrip / kGroup, odd_stride(std::max(depth, kMaxStep) * kGroup));
  const std::int64_t group = scale_block_k(problem.b_scales.kind);
  const std::int64_t scale_words = (group == 0 ? 1 : stages::ceil_div(depth, group)) * 2;
  static_assert(sizeof(DecodedScale) == 2 * sizeof(float));
  scales_ =
      reserve(decodes_scales(problem) ? std::min(columns, round_up<std::int64_t>(config.nb, kStrip)) : 0,
              scale_words);
}

void ScratchLayout::reserve_for_squares(const Problem& problem, const Config& config, std::int64_t rows,
                                        std::int64_t columns) {
  const auto panel = [&](std::int64_t lines, std::int64_t depth) {
    const std::int64_t squares = stages::ceil_div(std::min(depth, problem.k), square_depth(problem.a.type));
    return reserve(stages::ceil_div(lines, kGroup), squares * kSquareWords);
  };
  a_ = panel(rows, config.kc);
  b_ = panel(std::min<std::int64_t>(config.nb, columns), config.block_depth());
}

ScratchLayout::Area ScratchLayout::reserve(std::int64_t rows, std::int64_t stride) {
  const Area area{end_, stride};
  end_ += rows * stride * word_bytes_;
  return area;
}

Scratch ScratchLayout::at(std::byte* memory) const {
  const auto words = [&](const Area& area) { return Words{memory + area.offset, area.stride, word_bytes_}; };
  return {words(sums_),
          words(up_sums_),
          words(turned_sums_),
          words(a_),
          words(b_),
          words(staging_),
          words(scales_).row<DecodedScale>(0)};
}

}  // namespace gemmsmith::cpu
