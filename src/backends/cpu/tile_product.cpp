#include "backends/cpu/tile_product.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace gemmsmith::cpu {
namespace {

using stages::ceil_div;
using stages::round_up;

/// Calls `body` on the consecutive pieces of `range`, each at most `size` long.
template <typename Body>
void for_pieces(Range range, std::int64_t size, const Body& body) {
  for (std::int64_t done = 0; done < range.count; done += size) {
    body(Range{range.first + done, std::min(size, range.count - done)});
  }
}

/// An odd number of vectors, so that rows do not compete for the same cache sets.
std::int64_t odd_stride(std::int64_t words) { return (ceil_div(words, kMaxLanes) | 1) * kMaxLanes; }

void clear(const Words& words, std::int64_t rows) {
  std::memset(words.data, 0, static_cast<std::size_t>(rows * words.stride * words.word_bytes));
}

Block as_block(const Words& panel, std::int64_t columns, std::int64_t words) {
  return {.data = panel.row<const std::uint8_t>(0),
          .lines = static_cast<int>(columns),
          .depth = static_cast<int>(words)};
}

}  // namespace

ScratchLayout::ScratchLayout(const Problem& problem, const Config& config, const Grid& grid)
    : word_bytes_(word_bytes(problem.a.type)) {
  const bool dots = uses_dots(problem, config.path);
  const std::int64_t rows = grid.rows.longest();
  const std::int64_t columns = round_up(grid.columns.longest(), kStrip);
  const std::int64_t depth = round_up(std::min<std::int64_t>(config.kc, problem.k), kMaxLanes);
  sums_ = reserve(rows, odd_stride(columns));
  // The up columns may start within a strip, and the epilogue reads whole vectors.
  up_sums_ = reserve(problem.gated() ? rows : 0, odd_stride(columns + kStrip + kMaxLanes));
  a_ = reserve(round_up(rows, kMaxLanes), dots ? odd_stride(depth) : kPanelStride);
  const std::int64_t strips =
      config.path == Path::blocked ? std::min<std::int64_t>(config.nb, columns + kStrip) / kStrip : 1;
  b_ = reserve(dots ? 0 : strips * depth, kStrip);
  staging_ = reserve(dots && problem.a.order == Order::row_major ? 0 : depth, kStrip);
  scales_ = reserve(depth / scale_block_k(Scaling::nv), kStrip);
}

ScratchLayout::Area ScratchLayout::reserve(std::int64_t rows, std::int64_t stride) {
  const Area area{end_, stride};
  end_ += rows * stride * word_bytes_;
  return area;
}

Scratch ScratchLayout::at(std::byte* memory) const {
  const auto words = [&](const Area& area) { return Words{memory + area.offset, area.stride, word_bytes_}; };
  return {words(sums_), words(up_sums_), words(a_), words(b_), words(staging_), words(scales_).row<float>(0)};
}

Words TileProduct::sum(Range rows, Range columns, const Words& buffer) const {
  const std::int64_t lead = columns.first % kStrip;
  if (problem_.k == 0) clear(buffer, rows.count);
  for_pieces({0, problem_.k}, config_.kc, [&](Range depth) {
    convert_a(rows, depth);
    const Slice slice{rows.count, {columns.first - lead, columns.count + lead}, depth, buffer};
    if (config_.path == Path::blocked) {
      multiply_blocked(slice);
    } else if (b_.along_k()) {
      stream_along(slice);
    } else {
      stream_across(slice);
    }
  });
  return buffer.from(0, lead);
}

std::int64_t TileProduct::words_in(std::int64_t depth) const {
  return b_.kernels().word_depth == 1 ? depth : ceil_div<std::int64_t>(depth, 2);
}

int TileProduct::tile_rows(const Multipliers& multipliers, std::int64_t rows_left) const {
  auto rows = static_cast<int>(std::min<std::int64_t>(rows_left, config_.mr));
  while (multipliers[rows] == nullptr) --rows;
  return rows;
}

void TileProduct::convert_a(Range rows, Range depth) const {
  const TypeKernels& kernels = a_.kernels();
  const std::int64_t words = words_in(depth.count);
  for_pieces(rows, kStrip, [&](Range lines) {
    const Block block = a_.block(lines, depth, scratch_.scales);
    const Words panel = scratch_.a.from(lines.first - rows.first, 0);
    if (a_.along_k()) {
      kernels.read_along(block, panel, a_.distance(4));
    } else {
      // Dot products run on to the end of the last vector.
      clear(scratch_.staging.from(words, 0), round_up(words, kMaxLanes) - words);
      kernels.read_across(block, scratch_.staging, a_.distance(kStrip));
      kernels.transpose(scratch_.staging, static_cast<int>(words), block.lines, panel);
    }
  });
}

Block TileProduct::convert_strip(Range columns, Range depth, const Words& panel) const {
  const TypeKernels& kernels = b_.kernels();
  const std::int64_t words = words_in(depth.count);
  // The sums of missing columns are never used, but stale subnormals would slow the others down.
  if (columns.count < kStrip) clear(panel, words);
  if (b_.along_k()) {
    const Words staging{scratch_.staging.data, odd_stride(words), panel.word_bytes};
    for_pieces(columns, kMaxLanes, [&](Range lines) {
      const Block block = b_.block(lines, depth, scratch_.scales);
      if (lines.count < kMaxLanes) clear(staging, kMaxLanes);
      kernels.read_along(block, staging, b_.distance(kMaxLanes));
      kernels.transpose(staging, block.lines, static_cast<int>(words),
                        panel.from(0, lines.first - columns.first));
    });
  } else {
    kernels.read_across(b_.block(columns, depth, scratch_.scales), panel, b_.distance(kStrip));
  }
  return as_block(panel, columns.count, words);
}

/// A panel of B stays in L2 while all rows pass over it, and one register tile's rows of A stay in L1.
void TileProduct::multiply_blocked(const Slice& slice) const {
  const Multipliers& multipliers = b_.kernels().panel;
  const std::int64_t words = words_in(slice.depth.count);
  for_pieces(slice.columns, config_.nb, [&](Range columns) {
    const auto index_of = [&](Range strip) { return (strip.first - columns.first) / kStrip; };
    const auto panel_of = [&](Range strip) {
      return scratch_.b.from(index_of(strip) * round_up(words, kMaxLanes), 0);
    };
    for (std::int64_t row = 0; row < slice.rows;) {
      const int rows = tile_rows(multipliers, slice.rows - row);
      const std::byte* next_rows = scratch_.a.from(row + rows, 0).data;
      for_pieces(columns, kStrip, [&](Range strip) {
        const Block block = row == 0 ? convert_strip(strip, slice.depth, panel_of(strip))
                                     : as_block(panel_of(strip), strip.count, words);
        multipliers[rows](block, {.a = scratch_.a.from(row, 0),
                                  .sums = slice.sums.from(row, strip.first - slice.columns.first),
                                  .first = slice.depth.first == 0,
                                  .ahead = next_rows + index_of(strip) * words * kPanelPrefetchStep});
      });
      row += rows;
    }
  });
}

/// Takes all rows through one block. The passes share the prefetching of the block `next_block` bytes further
/// on, which extends over `next_bytes`, so that memory is busy throughout.
void TileProduct::stream_rows(const Multipliers& multipliers, std::int64_t rows, const Block& block,
                              Pass pass, std::int64_t next_block, std::int64_t next_bytes) const {
  constexpr int kMaxSpread = 3;
  while (pass.spread < kMaxSpread && rows > config_.mr * ((std::int64_t{2} << pass.spread) - 1))
    ++pass.spread;
  for (std::int64_t share = 0; rows > 0; ++share) {
    const int height = tile_rows(multipliers, rows);
    pass.ahead =
        block.data + (share >> pass.spread == 0 ? next_block + share * (next_bytes >> pass.spread) : 0);
    multipliers[height](block, pass);
    pass.a = pass.a.from(height, 0);
    pass.sums = pass.sums.from(height, 0);
    rows -= height;
  }
}

/// A few rows of B at a time are read from side to side, which keeps the runs in memory long.
void TileProduct::stream_across(const Slice& slice) const {
  const TypeKernels& kernels = b_.kernels();
  for_pieces(slice.depth, config_.ks, [&](Range depth) {
    const bool whole_words = words_in(depth.count) * kernels.word_depth == depth.count;
    for_pieces(slice.columns, kStrip, [&](Range strip) {
      const Pass pass{.a = scratch_.a.from(0, words_in(depth.first - slice.depth.first)),
                      .sums = slice.sums.from(0, strip.first - slice.columns.first),
                      .first = depth.first == 0};
      if (whole_words && strip.count == kStrip) {
        const Block block = b_.block(strip, depth, scratch_.scales);
        stream_rows(kernels.outer, slice.rows, block, pass, config_.ks * block.stride,
                    config_.ks * block.stride);
      } else {
        stream_rows(kernels.panel, slice.rows, convert_strip(strip, depth, scratch_.b), pass, 0, 0);
      }
    });
  });
}

void TileProduct::stream_along(const Slice& slice) const {
  for_pieces(slice.columns, kDotColumns, [&](Range columns) {
    const Pass pass{.a = scratch_.a,
                    .sums = slice.sums.from(0, columns.first - slice.columns.first),
                    .first = slice.depth.first == 0};
    stream_rows(b_.kernels().dot, slice.rows, b_.block(columns, slice.depth, scratch_.scales), pass,
                b_.distance(kDotColumns), bytes_of(problem_.b.type, slice.depth.count));
  });
}

}  // namespace gemmsmith::cpu
