// The main loop for every other type: elements are decoded and scaled one by one, and multiplied in f32 or
// f64.
#pragma once

#include <cmath>
#include <type_traits>

#include "backends/hip/kernels/block.hpp"

namespace gemmsmith::hip {

template <Instance kInstance>
class GenericLoop {
  using Real = std::conditional_t<kInstance.arithmetic == Arithmetic::f64, double, float>;

 public:
  using Result = Sums<Real, kInstance.m / kSide, 1, kInstance.n / kSide>;

  static Result run(const GemmParams& params, const stages::Work& work, const TileLines& rows,
                    const TileLines& columns, Chunk* lds) {
    static_assert(kSide * kSide == kMostThreads);
    Real* const a = reinterpret_cast<Real*>(lds);
    Real* const b = a + kInstance.m * kStep;
    Result sums{.first_row = thread_index() / kSide,
                .first_column = thread_index() % kSide * Result::kLength};
#pragma unroll 1
    for (std::uint32_t step = work.k_begin; step < work.k_end; ++step) {
      const std::int64_t depth = std::int64_t{step} * kStep;
      const auto length = static_cast<int>(std::min<std::int64_t>(kStep, params.k - depth));
      barrier();
      load<kInstance.m>(reread(params).a, rows, depth, length, a);
      load<kInstance.n>(reread(params).b, columns, depth, length, b);
      barrier();
#pragma unroll 4
      for (int at = 0; at < kStep; ++at) {
        const auto weights = *reinterpret_cast<const Run*>(b + at * kInstance.n + sums.first_column);
        sums.for_each(
            [&](int i, int /*j*/, Run& run) { run += a[at * kInstance.m + sums.row(i)] * weights; });
      }
    }
    return sums;
  }

 private:
  using Run = typename Result::Run;
  static constexpr int kStep = kInstance.step_length();

  static Real element(const Input& input, std::int64_t batch, std::int64_t line, std::int64_t depth) {
    const Lines& lines = input.lines;
    const std::int64_t index = lines.index(batch, line, depth);
    if constexpr (std::is_same_v<Real, double>) {
      return reinterpret_cast<const double*>(lines.data)[index];
    } else {
      float value = stages::load_element(lines.data, lines.type, index);
      const stages::InputView& scales = input.scales;
      const std::int64_t place = scales.index(batch, input.scale_row(line), depth >> input.scale_depth_shift);
      if (lines.type == DType::u4)
        value -= static_cast<float>(input.zero_points != nullptr ? input.zero_points[place] & 15
                                                                 : kDefaultZeroPoint);
      return scales.data != nullptr ? value * stages::load_element(scales.data, scales.type, place) : value;
    }
  }

  /// Into LDS as [depth][row], with neighbouring threads on neighbours in memory.
  template <int kRows>
  static void load(const Input& input, const TileLines& tile, std::int64_t depth, int length, Real* to) {
    const bool across = input.lines.depth_stride != 1;
#pragma unroll 1
    for (int i = thread_index(); i < kRows * kStep; i += kMostThreads) {
      const int row = across ? i % kRows : i / kStep;
      const int at = across ? i / kRows : i % kStep;
      const bool exists = at < length && tile.left(row) > 0;
      to[at * kRows + row] = exists ? element(input, tile.batch, tile.line(row), depth + at) : 0;
    }
  }
};

}  // namespace gemmsmith::hip
