#include "backends/cpu/square_product.hpp"

#include "backends/cpu/subnormals.hpp"

namespace gemmsmith::cpu::squares {

using stages::ceil_div;

TileProduct::TileProduct(const Problem& problem, const Kernels& kernels, const Config& config, const Input& a,
                         const Input& b, const Scratch& scratch)
    : problem_(problem),
      kernels_(kernels),
      unit_(config.path == Path::amx ? *kernels.amx : kVnni),
      config_(config),
      a_(a),
      b_(b),
      scratch_(scratch) {
  unit_.configure();
}

Words TileProduct::sum(Range rows, Range wanted, const Words& buffer) const {
  const std::int64_t lead = wanted.first % kGroup;
  const Range columns{wanted.first - lead, wanted.count + lead};
  if (problem_.k == 0) clear(buffer, rows.count, columns.count);
  bool has_subnormals = false;
  for_pieces({0, problem_.k}, config_.kc, [&](Range depth) {
    has_subnormals |= copy_tokens(rows, depth);
    has_subnormals |= add_panel(rows, columns, depth, buffer);
  });
  if (has_subnormals) restore_subnormals(a_, b_, rows, columns, problem_.k, buffer);
  return buffer.from(0, lead);
}

bool TileProduct::copy(const Input& input, Range lines, Range depth, const Words& panel,
                       Prefetcher& prefetcher) const {
  const SquareKernels& squares =
      problem_.a.type == DType::bf16 ? kernels_.bf16_squares : kernels_.int8_squares;
  return (input.along_k() ? squares.read_along : squares.read_across)(input.block(lines, depth), panel,
                                                                      prefetcher);
}

bool TileProduct::copy_tokens(Range rows, Range depth) const {
  Prefetcher still;
  if (a_.along_k() != b_.along_k()) return copy(a_, rows, depth, scratch_.a, still);
  // This many squares are still in L1 when they are transposed.
  constexpr std::int64_t kSquares = 16;
  bool has_subnormals = false;
  for_pieces(rows, kGroup, [&](Range lines) {
    for_pieces(depth, kSquares * square_depth(problem_.a.type), [&](Range part) {
      const Words squares = scratch_.a.from((lines.first - rows.first) / kGroup,
                                            steps_in(part.first - depth.first) * kSquareWords);
      has_subnormals |= copy(a_, lines, part, squares, still);
      kernels_.turn_squares({squares.data, kGroup}, steps_in(part.count) * kGroup, kGroup);
    });
  });
  return has_subnormals;
}

/// The tokens stay in L2, and a block of weights in L1 while they all pass over it.
bool TileProduct::add_panel(Range rows, Range columns, Range panel_depth, const Words& sums) const {
  const auto multiply = problem_.a.type == DType::bf16 ? unit_.multiply_bf16 : unit_.multiply_int8;
  const std::int64_t token_groups = ceil_div(rows.count, kGroup);
  // The steps of the register tiles fetch the next block. Beside few tokens AMX's are over too soon, so
  // copying fetches half of it.
  const bool is_amx = config_.path == Path::amx;
  const bool few = is_amx && rows.count <= 2 * kSquaresTile;
  const std::int64_t side = is_amx ? kSquaresTile : kGroup;
  const std::int64_t prefetches = ceil_div(few ? side / 2 : side, ceil_div(rows.count, side));
  Prefetcher still;
  bool has_subnormals = false;
  for_pieces(columns, config_.nb, [&](Range lines) {
    const Words strip = sums.from(0, lines.first - columns.first);
    for_pieces(panel_depth, config_.block_depth(), [&](Range depth) {
      Prefetcher prefetcher = prefetcher_after(lines, depth, columns, panel_depth);
      has_subnormals |= copy(b_, lines, depth, scratch_.b, few ? prefetcher : still);
      multiply({.tokens = scratch_.a.from(0, steps_in(depth.first - panel_depth.first) * kSquareWords),
                .weights = scratch_.b,
                .sums = strip,
                .token_groups = token_groups,
                .weight_groups = ceil_div(lines.count, kGroup),
                .steps = steps_in(depth.count),
                .first = depth.first == 0,
                .turned = b_.along_k(),
                .prefetcher = &prefetcher,
                .prefetches = prefetches});
    });
    if (b_.along_k() && panel_depth.end() == problem_.k)
      kernels_.turn_squares(strip, rows.count, lines.count);
  });
  return has_subnormals;
}

Prefetcher TileProduct::prefetcher_after(Range lines, Range depth, Range columns, Range panel_depth) const {
  if (depth.end() == panel_depth.end()) {
    if (lines.end() == columns.end()) panel_depth = piece_at(depth.end(), config_.kc, {0, problem_.k});
    lines = piece_at(lines.end() == columns.end() ? columns.first : lines.end(), config_.nb, columns);
    depth = {panel_depth.first, 0};
  }
  return b_.prefetcher(lines, piece_at(depth.end(), config_.block_depth(), panel_depth), 1);
}

std::int64_t TileProduct::steps_in(std::int64_t depth) const {
  return ceil_div(depth, square_depth(problem_.a.type));
}

}  // namespace gemmsmith::cpu::squares
