// The consumers' way along K.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/loops/accumulate.cuh"
#include "gemmsmith/stages/loops/promote.cuh"
#include "gemmsmith/stages/loops/widen.cuh"

namespace gemmsmith::stages {

template <Tile T>
class MainLoop {
 public:
  GEMMSMITH_DEVICE explicit MainLoop(const Block<T>& block) : block_(block), ring_(block), scales_(block) {}

  /// Overwrites `sums` with the job's products. Types and storage orders are part of the instruction, so one
  /// branch out here picks among copies of the loop, and one kernel serves them all.
  GEMMSMITH_DEVICE void run(const Job& job, Sums<T>& sums) {
    const std::uint32_t panels = (job.work.k_end - job.work.k_begin) * block_.params.tuning.panels;
    if constexpr (T.math == Math::int8) {
      accumulate<ptx::Int8Op>(ring_, panels, sums);
    } else if constexpr (T.math == Math::mxfp4) {
      widen(block_, ring_, panels, sums);
    } else if constexpr (T.math != Math::half) {
      const bool scaled = T.math == Math::fp8 && block_.params.scale_blocks != 0;
      if (scaled) scales_.begin_job(job.work.k_begin * block_.params.tuning.panels);
      run_fp8(panels, sums);
      if (scaled) scales_.end_job();
    } else if (rows().type == DType::bf16) {
      run_half<ptx::Bf16>(panels, sums);
    } else {
      run_half<ptx::F16>(panels, sums);
    }
  }

 private:
  [[nodiscard]] GEMMSMITH_DEVICE const Feed& rows() const {
    return T.swapped ? block_.params.b : block_.params.a;
  }
  [[nodiscard]] GEMMSMITH_DEVICE const Feed& columns() const {
    return T.swapped ? block_.params.a : block_.params.b;
  }

  template <class Type>
  GEMMSMITH_DEVICE void run_half(std::uint32_t panels, Sums<T>& sums) {
    const auto loop = [&]<class Op>(Op) { accumulate<Op>(ring_, panels, sums); };
    if constexpr (T.columns() % 64 == 0) {
      if (columns().transposed) {
        return rows().transposed ? loop(ptx::HalfOp<Type, true, true>{})
                                 : loop(ptx::HalfOp<Type, false, true>{});
      }
    }
    rows().transposed ? loop(ptx::HalfOp<Type, true, false>{}) : loop(ptx::HalfOp<Type, false, false>{});
  }

  GEMMSMITH_DEVICE void run_fp8(std::uint32_t panels, Sums<T>& sums) {
    const auto loop = [&]<class Op>(Op) {
      if constexpr (T.math == Math::fp8) {
        sums.clear();
        block_.params.scale_blocks != 0 ? promote<Op, true>(ring_, scales_, panels, sums)
                                        : promote<Op, false>(ring_, scales_, panels, sums);
      } else {
        accumulate<Op>(ring_, panels, sums);
      }
    };
    if (rows().type == DType::e4m3) {
      columns().type == DType::e4m3 ? loop(ptx::Fp8Op<4, 4>{}) : loop(ptx::Fp8Op<4, 5>{});
    } else {
      columns().type == DType::e4m3 ? loop(ptx::Fp8Op<5, 4>{}) : loop(ptx::Fp8Op<5, 5>{});
    }
  }

  const Block<T>& block_;
  RingReader<T> ring_;
  BlockScaleReader<T> scales_;
};

}  // namespace gemmsmith::stages
