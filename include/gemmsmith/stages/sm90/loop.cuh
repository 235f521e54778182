// What a main loop is, and what the loops share.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/sm90/pipeline.cuh"
#include "gemmsmith/stages/sm90/sums.cuh"

namespace gemmsmith::stages {

/// A specialisation is made from a Block. Its `run(job, sums)` overwrites the sums with the job's products,
/// and its `ScaleLoader` brings the scales that vary along K.
template <Tile T, Math = T.math>
class MainLoop;

struct NoScaleLoader {
  GEMMSMITH_DEVICE static bool has_work(const Params& /*params*/, std::uint32_t /*turn*/) { return false; }
  GEMMSMITH_DEVICE NoScaleLoader(const auto& /*block*/, std::uint32_t /*turn*/) {}
  GEMMSMITH_DEVICE void load(const Job& /*job*/) {}
};

template <Tile T>
class LoopBase {
 public:
  using ScaleLoader = NoScaleLoader;

  GEMMSMITH_DEVICE explicit LoopBase(const Block<T>& block) : block_(block), pipeline_(block) {}

  /// It stands in for `run` in a warpgroup that holds none of the job's tokens.
  GEMMSMITH_DEVICE void skip(const Job& job) {
    pass_panels(job, [](bool /*more*/) {});
  }

 protected:
  GEMMSMITH_DEVICE void pass_panels(const Job& job, auto after_each) {
#pragma unroll 1
    for (std::uint32_t left = panels_of(job); left != 0; --left) {
      pipeline_.wait();
      // No lane may still be waiting when the stage fills again.
      __syncwarp();
      pipeline_.release(pipeline_.ending_stage());
      pipeline_.advance();
      after_each(left != 1);
    }
  }

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t panels_of(const Job& job) const {
    return (job.work.k_end - job.work.k_begin) * block_.params.tuning.panels;
  }
  [[nodiscard]] GEMMSMITH_DEVICE const TmaLoad& rows() const {
    return T.swapped ? block_.params.b : block_.params.a;
  }
  [[nodiscard]] GEMMSMITH_DEVICE const TmaLoad& columns() const {
    return T.swapped ? block_.params.a : block_.params.b;
  }

  /// Types are part of the instruction, so one branch out here picks among copies of the loop.
  template <typename Loop>
  GEMMSMITH_DEVICE void with_fp8_instruction(Loop loop) const {
    if constexpr (T.grouped) {
      loop(ptx::Fp8Op<4, 4>{});
    } else if (rows().type == DType::e4m3) {
      columns().type == DType::e4m3 ? loop(ptx::Fp8Op<4, 4>{}) : loop(ptx::Fp8Op<4, 5>{});
    } else {
      columns().type == DType::e4m3 ? loop(ptx::Fp8Op<5, 4>{}) : loop(ptx::Fp8Op<5, 5>{});
    }
  }

  const Block<T>& block_;
  PipelineReader<T> pipeline_;
};

/// From one of a warpgroup's slabs to its next, within a panel.
template <Tile T>
inline constexpr std::uint32_t kSlabBytes = T.warpgroups * 64 * kPanelBytes;

/// One slab of one panel: four instructions of 32 bytes along K.
template <class Op, typename Value, int Count>
GEMMSMITH_DEVICE void multiply(Value (&slab)[Count], ptx::Descriptor rows, ptx::Descriptor columns,
                               int keep) {
  constexpr int kTransposedStep = 16 * kPanelBytes;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    ptx::Wgmma<2 * Count>::template run<Op>(slab, rows + k * (Op::kRowsTransposed ? kTransposedStep : 32),
                                            columns + k * (Op::kColumnsTransposed ? kTransposedStep : 32),
                                            k > 0 ? 1 : keep);
  }
}

}  // namespace gemmsmith::stages
