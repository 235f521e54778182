// The main loop on the matrix unit: while one K step is multiplied from LDS, the next is on its way.
#pragma once

#include "backends/hip/kernels/loader.hpp"
#include "backends/hip/kernels/matrix.hpp"

namespace gemmsmith::hip {

/// The block scales of `kCount` lines, 16 apart. A step of FP8 is one block along K.
template <int kCount, bool kWantsFnuz>
class StepScales {
 public:
  StepScales(const Input& input, const TileLines& tile, int first_row)
      : data_(static_cast<const float*>(input.scales.data)),
        stride_(input.scales.column_stride),
        factor_(kWantsFnuz && input.lines.type == DType::e4m3 ? 2 : 1) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      starts_[i] = input.scales.index(tile.batch, input.scale_row(tile.line(first_row + kSide * i)), 0);
      next_[i] = 1;
    }
  }

  /// If not, they count as 1.
  [[nodiscard]] bool present() const { return data_ != nullptr; }
  void fetch(std::uint32_t step) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) next_[i] = data_[starts_[i] + step * stride_];
  }
  void advance() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) current_[i] = next_[i] * factor_;
  }
  float operator[](int i) const { return current_[i]; }

 private:
  const float* data_;
  std::int64_t stride_;
  float factor_;  ///< Undoes `halved_as_fnuz`.
  std::int64_t starts_[kCount];
  float next_[kCount];
  float current_[kCount] = {};
};

template <Target kTarget, Instance kInstance>
class TiledLoop {
  using Unit = MatrixUnit<kTarget, kInstance.arithmetic>;
  static constexpr int kThreads = kInstance.threads(kTarget);
  static constexpr int kWavesM = kInstance.m >= 64 ? 2 : 1;
  static constexpr int kWavesN = kThreads / Unit::kWave / kWavesM;
  static constexpr int kWaveRows = kInstance.m / kWavesM;
  static constexpr int kWaveColumns = kInstance.n / kWavesN;

 public:
  using Result = Sums<typename Unit::Sum, kWaveRows / kSide, kWaveColumns / kSide, Unit::kRun>;

  static Result run(const GemmParams& params, const stages::Work& work, const TileLines& rows,
                    const TileLines& columns, Chunk* lds) {
    const Lane lane;
    Result sums{.first_row = lane.first_row + lane.line,
                .first_column = lane.first_column + lane.group * Unit::kRun};
    Loader<kInstance.m, kThreads, kBits, kWantsFnuz> a(params.a, rows);
    Loader<kInstance.n, kThreads, kWeightBits, kWantsFnuz> b(params.b, columns);
    Scales scales{{params.a, rows, sums.first_row}, {params.b, columns, sums.first_column}};

    std::uint32_t step = work.k_begin;
    const std::uint32_t whole_steps =
        std::min({work.k_end, a.whole_steps(rows, params.k), b.whole_steps(columns, params.k)});
#pragma unroll 1
    for (; step < whole_steps; ++step) {
      scales.fetch(step);
      a.fetch(step);
      b.fetch(step);
      if (step != work.k_begin) multiply(stage(lds, step - 1), lane, scales, sums);
      a.store(stage(lds, step));
      b.store(stage(lds, step) + kOffsetOfB);
      scales.advance();
      barrier();
    }
#pragma unroll 1
    for (;; ++step) {
      if (step != work.k_begin) multiply(stage(lds, step - 1), lane, scales, sums);
      if (step == work.k_end) return sums;
      scales.fetch(step);
      a.copy_edge(reread(params).a, rows, reread(params).k, step, stage(lds, step));
      b.copy_edge(reread(params).b, columns, reread(params).k, step, stage(lds, step) + kOffsetOfB);
      scales.advance();
      barrier();
    }
  }

 private:
  static constexpr int kBits = 8 * kInstance.element_bytes();
  static constexpr int kWeightBits = kInstance.arithmetic == Arithmetic::mxfp4 ? 4 : kBits;
  /// Each step's FP8 sums start from zero, and are added to the total in FP32.
  static constexpr bool kPromotes = kInstance.arithmetic == Arithmetic::fp8;
  static constexpr bool kWantsFnuz = kPromotes && kTarget == Target::gfx942;
  static constexpr int kOffsetOfB = kInstance.m * kStepChunks;

  static Chunk* stage(Chunk* lds, std::uint32_t step) {
    return lds + step % 2 * (kInstance.m + kInstance.n) * kStepChunks;
  }

  /// A thread's place in its wave, and the wave's in the tile.
  struct Lane {
    int thread = thread_index();
    int line = thread % kSide;
    int group = thread % Unit::kWave / kSide;
    int first_row = thread / Unit::kWave / kWavesN * kWaveRows;
    int first_column = thread / Unit::kWave % kWavesN * kWaveColumns;
  };

  struct Scales {
    StepScales<Result::kRows, kWantsFnuz> a;
    StepScales<Result::kRuns, kWantsFnuz> b;

    void fetch(std::uint32_t step) {
      if (!kPromotes || !a.present()) return;
      a.fetch(step);
      b.fetch(step);
    }
    void advance() {
      a.advance();
      b.advance();
    }
  };

  static typename Unit::Fragment fragment(const Chunk* lines, const Lane& lane) {
    typename Unit::Fragment share;
#pragma unroll
    for (int i = 0; i < kStepChunks / Unit::kLanesPerLine; ++i)
      share.chunks[i] = lines[lds_slot(lane.line, i * Unit::kLanesPerLine + lane.group)];
    return share;
  }

  /// With the weights as the first operand, a lane's run lies along a row of D.
  static void multiply(const Chunk* ready, const Lane& lane, const Scales& scales, Result& sums) {
    using Run = typename Result::Run;
    sums.for_each([&](int i, int j, Run& run) {
      const auto weights = fragment(ready + kOffsetOfB + (lane.first_column + kSide * j) * kStepChunks, lane);
      const auto tokens = fragment(ready + (lane.first_row + kSide * i) * kStepChunks, lane);
      if constexpr (kPromotes) {
        const Run part = Unit::multiply(weights, tokens, Run{});
        run += part * (scales.a[i] * scales.b[j]);
      } else {
        run = Unit::multiply(weights, tokens, run);
      }
    });
  }
};

}  // namespace gemmsmith::hip
