// From a thread's sums to D: joining the parts of K, then the formula.
#pragma once

#include <cstring>

#include "backends/hip/kernels/block.hpp"

namespace gemmsmith::hip {

/// Counts this block in, and returns whether all others were before it. Then their stores are visible, on
/// whichever chiplet they ran, and the counter is zero again.
inline bool arrives_last(std::uint32_t* counter, std::uint32_t blocks, Chunk* lds) {
  auto* const is_last = reinterpret_cast<std::uint32_t*>(lds);
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  barrier();
  if (thread_index() == 0) {
    *is_last = __atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL) == blocks ? 1 : 0;
    if (*is_last != 0) __atomic_store_n(counter, 0, __ATOMIC_RELAXED);
  }
  barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
  return __builtin_amdgcn_readfirstlane(*is_last) != 0;
}

/// Nobody waits: every part of a tile leaves its sums in the workspace, and the last to arrive adds them up
/// in the order of K. Returns whether that is this block.
template <int kThreads, typename Result>
bool merge_parts(const GemmParams& params, const stages::Work& work, Result& sums, Chunk* lds) {
  using Run = typename Result::Run;
  const int thread = thread_index();
  const auto kept = [&](std::uint32_t part, int i, int j) -> Run& {
    Run* const slot = static_cast<Run*>(params.partial_sums) +
                      std::int64_t{work.slot + part} * (Result::kRows * Result::kRuns * kThreads);
    return slot[(i * Result::kRuns + j) * kThreads + thread];
  };
  sums.for_each([&](int i, int j, Run& run) {
    kept(work.part, i, j) = run;
    run = Run{};
  });
  if (!arrives_last(params.arrivals + work.tile, work.parts, lds)) return false;
#pragma unroll 1
  for (std::uint32_t part = 0; part < work.parts; ++part)
    sums.for_each([&](int i, int j, Run& run) { run += kept(part, i, j); });
  return true;
}

/// A tile of finished sums in LDS, where a thread can reach a gate and its up projection, and the formula
/// can be a short loop.
template <typename Sum, int kColumns, int kThreads>
class FinishedTile {
 public:
  template <typename Result>
  FinishedTile(Result& sums, Chunk* lds) : quads_(reinterpret_cast<Quad*>(lds)) {
    barrier();
    sums.for_each([&](int i, int j, const typename Result::Run& run) {
#pragma unroll
      for (int at = 0; at < Result::kLength; at += kQuad)
        quad(sums.row(i), sums.column(j) + at) = Quad{run[at], run[at + 1], run[at + 2], run[at + 3]};
    });
    barrier();
  }

  /// Whether `store_quickly` serves.
  static bool is_usual(const stages::Formula<float>& formula, const TileLines& columns) {
    return is_16bit(formula.d.type) && formula.c.data == nullptr && formula.d_scale == nullptr &&
           columns.inside % kQuad == 0;
  }

  /// A thread keeps to four columns, whose terms it loads once and whose results it stores together. The
  /// arithmetic is that of `Formula::store`.
  void store_quickly(const stages::Formula<float>& formula, const TileLines& rows,
                     const TileLines& columns) const {
    const int column = thread_index() * kQuad & (columns.span - 1);
    if (column >= columns.inside) return;
    const bool gated = formula.gated();
    Vector<float, 2 * kQuad> factors{};
    Vector<float, 2 * kQuad> biases{};
#pragma unroll 1
    for (int i = 0; i < (gated ? 2 : 1) * kQuad; ++i) {
      const std::int64_t line = columns.line(column + i % kQuad + i / kQuad * columns.span);
      factors[i] = formula.b_scale.at(columns.batch, line);
      biases[i] = formula.bias.at(columns.batch, line);
    }
    const int shift = __builtin_ctz(columns.span / kQuad);
#pragma unroll 1
    for (int row = thread_index() >> shift; row < rows.inside; row += kThreads >> shift) {
      const float row_factor = formula.row_factor(rows.batch, rows.first + row);
      const auto linear = [&](const Quad& sums, int first_term) {
        Vector<float, kQuad> values;
#pragma unroll
        for (int i = 0; i < kQuad; ++i)
          values[i] = std::fma(static_cast<float>(sums[i]) * row_factor, factors[first_term + i],
                               biases[first_term + i]);
        return values;
      };
      auto values = linear(quad(row, column), 0);
      if (formula.activation != Activation::none) {
#pragma unroll 1
        for (int i = 0; i < kQuad; ++i) values[i] = formula.activate(values[i]);
        if (gated) values *= linear(quad(row, column + columns.span), kQuad);
      }
      std::uint16_t codes[kQuad];
#pragma unroll
      for (int i = 0; i < kQuad; ++i)
        codes[i] =
            formula.d.type == DType::bf16 ? stages::encode_bf16(values[i]) : stages::encode_f16(values[i]);
      const std::int64_t index = formula.d.index(rows.batch, rows.first + row, columns.first + column);
      std::memcpy(static_cast<std::uint16_t*>(formula.d.data) + index, codes, sizeof codes);
    }
  }

  template <typename Real>
  void store(const stages::Formula<Real>& formula, const TileLines& rows, const TileLines& columns) const {
    const int column = thread_index() & (columns.span - 1);
    if (column >= columns.inside) return;
    const int shift = __builtin_ctz(columns.span);
    const auto sum = [&](int row, int at) {
      return static_cast<Real>(reinterpret_cast<const Sum*>(&quad(row, at))[at % kQuad]);
    };
#pragma unroll 1
    for (int row = thread_index() >> shift; row < rows.inside; row += kThreads >> shift) {
      reread(formula).store(rows.batch, rows.first + row, columns.first + column, sum(row, column),
                            sum(row, column | kColumns / 2));
    }
  }

 private:
  static constexpr int kQuad = 4;
  using Quad = Vector<Sum, kQuad>;
  static_assert(kThreads >= kColumns);

  /// Swizzled, since the lanes of a wave write the same column of different rows.
  [[nodiscard]] Quad& quad(int row, int column) const {
    return quads_[row * (kColumns / kQuad) + (column / kQuad ^ (row & 7))];
  }

  Quad* quads_;
};

}  // namespace gemmsmith::hip
