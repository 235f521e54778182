#include "backends/cpu/tile_product.hpp"

#include <algorithm>

namespace gemmsmith::cpu {
namespace {

using stages::ceil_div;
using stages::round_up;

/// Shuffles each whole step of each row.
void reorder_steps(const Words& panel, std::int64_t rows, std::int64_t words,
                   std::span<const std::uint8_t> order) {
  const std::int64_t step = std::ssize(order);
  for (std::int64_t row = 0; row < rows && step > 0; ++row) {
    for (std::int64_t first = 0; first + step <= words; first += step) {
      float* tokens = panel.row<float>(row) + first;
      std::array<float, kMaxStep> before{};
      std::copy_n(tokens, step, before.begin());
      std::ranges::transform(order, tokens, [&](std::uint8_t source) { return before[source]; });
    }
  }
}

/// One row of a panel of B, as the matrix [depth, kGroup] that it is.
Words group_of(const Words& panel, std::int64_t group) {
  return {panel.from(group, 0).data, kGroup, panel.word_bytes};
}

Block as_block(const Words& words, std::int64_t lines, std::int64_t depth, bool along_k) {
  const std::int64_t stride = words.stride * words.word_bytes;
  return {.data = words.row<const std::uint8_t>(0),
          .stride = along_k ? stride : kGroup * words.word_bytes,
          .group_stride = stride,
          .lines = static_cast<int>(lines),
          .depth = static_cast<int>(depth)};
}

}  // namespace

Words TileProduct::sum(Range rows, Range wanted, const Words& buffer) const {
  const std::int64_t lead = wanted.first % kStrip;
  const Range columns{wanted.first - lead, wanted.count + lead};
  if (problem_.k == 0) {
    clear(buffer, rows.count, columns.count);
  } else if (config_.path == Path::turned) {
    sum_turned(rows, columns, buffer);
  } else {
    sum_straight(rows, columns, buffer);
  }
  b_.scale_sums(rows.count, wanted, buffer.from(0, lead));
  return buffer.from(0, lead);
}

void TileProduct::sum_straight(Range rows, Range columns, const Words& sums) const {
  for_pieces({0, problem_.k}, config_.kc, [&](Range panel_depth) {
    convert_a(rows, panel_depth);
    for_pieces(panel_depth, config_.block_depth(), [&](Range depth) {
      for_pieces(columns, config_.nb, [&](Range lines) {
        Prefetcher prefetcher = prefetches(problem_, config_, rows.count)
                                    ? prefetcher_after(lines, depth, columns, rows.count)
                                    : Prefetcher{};
        const Slice whole{rows.count, {scratch_.a, sums, panel_depth.first == 0, &prefetcher}};
        multiply_block(whole.from(words_in(depth.first - panel_depth.first), lines.first - columns.first),
                       lines, depth);
      });
    });
  });
}

/// The tokens take the place of B's panel, and a few lines of B at a time take that of A's.
void TileProduct::sum_turned(Range rows, Range columns, const Words& sums) const {
  const TypeKernels& kernels = b_.kernels();
  const std::int64_t groups = ceil_div(rows.count, kGroup);
  for_pieces({0, problem_.k}, config_.kc, [&](Range depth) {
    const std::int64_t words = words_in(depth.count);
    convert_a(rows, depth);
    clear(scratch_.a.from(rows.count, 0), groups * kGroup - rows.count, words);
    for (std::int64_t group = 0; group < groups; ++group)
      kernels.transpose(scratch_.a.from(group * kGroup, 0), kGroup, static_cast<int>(words),
                        group_of(scratch_.b, group));
    const Block tokens = finish_panel(rows.count, words);
    for_pieces(columns, config_.nb, [&](Range lines) {
      Prefetcher prefetcher = prefetcher_after(lines, depth, columns, groups * kGroup);
      const Words weights = as_words(b_.block(lines, depth));
      pass_rows(kernels.words->outer, tokens,
                {lines.count,
                 {weights, scratch_.turned_sums.from(lines.first - columns.first, 0), depth.first == 0,
                  &prefetcher}});
    });
  });
  kernels.transpose(scratch_.turned_sums, static_cast<int>(columns.count), static_cast<int>(rows.count),
                    sums);
}

Words TileProduct::as_words(const Block& lines) const {
  const int word_bytes = scratch_.a.word_bytes;
  if (bytes_of(problem_.b.type, 1) == word_bytes) {
    return {reinterpret_cast<std::byte*>(const_cast<std::uint8_t*>(lines.data)), lines.stride / word_bytes,
            word_bytes};
  }
  b_.kernels().read_along(lines, scratch_.a);
  return scratch_.a;
}

Prefetcher TileProduct::prefetcher_after(Range lines, Range depth, Range columns, std::int64_t rows) const {
  if (lines.end() < columns.end())
    return b_.prefetcher(piece_at(lines.end(), config_.nb, columns), depth, rows);
  return b_.prefetcher(piece_at(columns.first, config_.nb, columns),
                       piece_at(depth.end(), config_.block_depth(), {0, problem_.k}), rows);
}

std::int64_t TileProduct::words_in(std::int64_t depth) const {
  return b_.kernels().word_depth == 1 ? depth : ceil_div<std::int64_t>(depth, 2);
}

void TileProduct::convert_a(Range rows, Range depth) const {
  const TypeKernels& kernels = a_.kernels();
  const std::int64_t words = words_in(depth.count);
  if (a_.along_k()) {
    kernels.read_along(a_.block(rows, depth), scratch_.a);
  } else {
    for_pieces(rows, kStrip, [&](Range lines) {
      kernels.read_across(a_.block(lines, depth), scratch_.staging);
      for_pieces({0, lines.count}, kGroup, [&](Range group) {
        kernels.transpose(group_of(scratch_.staging, group.first / kGroup), static_cast<int>(words),
                          static_cast<int>(group.count),
                          scratch_.a.from(lines.first - rows.first + group.first, 0));
      });
    });
  }
  a_.apply_row_scales(rows, depth, scratch_.a);
  // Dot products run on to the end of the last load.
  clear(scratch_.a.from(0, words), rows.count, round_up(words, kMaxStep) - words);
  if (uses_dots(problem_, config_.path))
    reorder_steps(scratch_.a, rows.count, words, b_.kernels().step_order);
}

Block TileProduct::convert_b(Range columns, Range depth) const {
  const TypeKernels& kernels = b_.kernels();
  const std::int64_t words = words_in(depth.count);
  if (b_.along_k()) {
    const Words by_line{scratch_.staging.data, odd_stride(round_up(words, kMaxStep)), scratch_.b.word_bytes};
    for_pieces(columns, kGroup, [&](Range lines) {
      kernels.read_along(b_.block(lines, depth), by_line);
      clear(by_line.from(lines.count, 0), kGroup - lines.count, words);
      kernels.transpose(by_line, kGroup, static_cast<int>(words),
                        group_of(scratch_.b, (lines.first - columns.first) / kGroup));
    });
  } else {
    kernels.read_across(b_.block(columns, depth), scratch_.b);
  }
  return finish_panel(columns.count, words);
}

Block TileProduct::finish_panel(std::int64_t lines, std::int64_t words) const {
  // The sums of missing lines are never used, but stale subnormals would slow the others down.
  const std::int64_t groups = ceil_div(lines, kGroup);
  clear(scratch_.b.from(groups, 0), round_up(lines, kStrip) / kGroup - groups, words * kGroup);
  return as_block(scratch_.b, lines, words, false);
}

void TileProduct::multiply_block(const Slice& slice, Range columns, Range depth) const {
  const TypeKernels& kernels = b_.kernels();
  if (config_.path == Path::blocked) return pass_rows(kernels.words->outer, convert_b(columns, depth), slice);
  if (b_.along_k()) return multiply_dots(slice, columns, depth);

  // What a register tile cannot load whole is converted first.
  const std::int64_t whole = depth.count % kernels.word_depth == 0 ? columns.count / kStrip * kStrip : 0;
  if (whole > 0) pass_rows(kernels.outer, b_.block({columns.first, whole}, depth), slice);
  for_pieces({columns.first + whole, columns.count - whole}, kStrip, [&](Range strip) {
    pass_rows(kernels.words->outer, convert_b(strip, depth), slice.from(0, strip.first - columns.first));
  });
}

void TileProduct::multiply_dots(const Slice& slice, Range columns, Range depth) const {
  const TypeKernels& kernels = b_.kernels();
  const std::int64_t whole = depth.count - depth.count % kernels.step;
  if (whole > 0) pass_rows(kernels.dot, b_.block(columns, {depth.first, whole}), slice);
  if (whole == depth.count) return;

  const Words ends{scratch_.staging.data, kMaxStep, scratch_.a.word_bytes};
  for_pieces(columns, kStrip, [&](Range lines) {
    clear(ends, lines.count, kMaxStep);
    kernels.read_along(b_.block(lines, {depth.first + whole, depth.count - whole}), ends);
    pass_rows(kernels.words->dot, as_block(ends, lines.count, words_in(kernels.step), true),
              slice.from(words_in(whole), lines.first - columns.first));
  });
}

/// The block stays in L2 while all rows pass over it, and one register tile's rows of A stay in L1.
void TileProduct::pass_rows(const Multipliers& multipliers, const Block& block, Slice slice) const {
  while (slice.rows > 0) {
    std::int64_t height = std::min<std::int64_t>(slice.rows, config_.mr);
    while (multipliers[height] == nullptr) --height;
    multipliers[height](block, slice.pass);
    slice.pass.a = slice.pass.a.from(height, 0);
    slice.pass.sums = slice.pass.sums.from(height, 0);
    slice.rows -= height;
  }
}

}  // namespace gemmsmith::cpu
