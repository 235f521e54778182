// The consumers' loop along K.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/block.cuh"
#include "gemmsmith/stages/ptx/wgmma.cuh"
#include "gemmsmith/stages/sums.cuh"

namespace gemmsmith::stages {

template <Tile T>
class MainLoop {
 public:
  GEMMSMITH_DEVICE explicit MainLoop(const Block<T>& block) : block_(block), tuning_(block.params.tuning) {}

  /// Overwrites `sums` with the job's products. Types and storage orders are part of the instruction, so one
  /// branch out here picks among copies of the loop, and one kernel serves them all.
  GEMMSMITH_DEVICE void run(const Job& job, Sums<T>& sums) {
    const std::uint32_t steps = job.work.k_end - job.work.k_begin;
    if constexpr (T.math == Math::int8) {
      accumulate<ptx::Int8Op>(steps, sums);
    } else if constexpr (T.math != Math::half) {
      run_fp8(steps, sums);
    } else if (rows().type == DType::bf16) {
      run_half<ptx::Bf16>(steps, sums);
    } else {
      run_half<ptx::F16>(steps, sums);
    }
  }

 private:
  using Descriptor = ptx::Descriptor;
  using Wgmma = ptx::Wgmma<T.columns()>;
  static constexpr int kSlabs = T.slabs();
  static constexpr std::uint32_t kRowPanel = T.rows() * kPanelBytes;
  static constexpr std::uint32_t kColumnPanel = T.columns() * kPanelBytes;
  static constexpr std::uint32_t kSlab = T.warpgroups * 64 * kPanelBytes;

  [[nodiscard]] GEMMSMITH_DEVICE const Feed& rows() const {
    return T.swapped ? block_.params.b : block_.params.a;
  }
  [[nodiscard]] GEMMSMITH_DEVICE const Feed& columns() const {
    return T.swapped ? block_.params.a : block_.params.b;
  }

  template <class Type>
  GEMMSMITH_DEVICE void run_half(std::uint32_t steps, Sums<T>& sums) {
    if constexpr (T.columns() % 64 == 0) {
      if (columns().transposed) {
        if (rows().transposed) return accumulate<ptx::HalfOp<Type, true, true>>(steps, sums);
        return accumulate<ptx::HalfOp<Type, false, true>>(steps, sums);
      }
    }
    if (rows().transposed) return accumulate<ptx::HalfOp<Type, true, false>>(steps, sums);
    accumulate<ptx::HalfOp<Type, false, false>>(steps, sums);
  }

  GEMMSMITH_DEVICE void run_fp8(std::uint32_t steps, Sums<T>& sums) {
    const auto loop = [&]<class Op>(Op) {
      if constexpr (T.math == Math::fp8) {
        promote<Op>(steps, sums);
      } else {
        accumulate<Op>(steps, sums);
      }
    };
    if (rows().type == DType::e4m3) {
      columns().type == DType::e4m3 ? loop(ptx::Fp8Op<4, 4>{}) : loop(ptx::Fp8Op<4, 5>{});
    } else {
      columns().type == DType::e4m3 ? loop(ptx::Fp8Op<5, 4>{}) : loop(ptx::Fp8Op<5, 5>{});
    }
  }

  [[nodiscard]] GEMMSMITH_DEVICE Descriptor in_stage(Descriptor first) const {
    return {first.low + cursor_.stage * (block_.params.shared.stage_bytes / 16)};
  }

  /// Tells every block that loads into the stage that this warp is done with it.
  GEMMSMITH_DEVICE void release(std::uint32_t stage) const {
    if (releases_) ptx::arrive_remote(first_empty_ + 8 * stage);
  }

  /// One slab of one panel: four instructions of 32 bytes along K.
  template <class Op, class Slab>
  GEMMSMITH_DEVICE static void multiply(Slab& slab, Descriptor rows_at, Descriptor columns_at, int keep) {
    constexpr int kTransposedStep = 16 * kPanelBytes;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      Wgmma::template run<Op>(slab, rows_at + k * (Op::kRowsTransposed ? kTransposedStep : 32),
                              columns_at + k * (Op::kColumnsTransposed ? kTransposedStep : 32),
                              k > 0 ? 1 : keep);
    }
  }

  template <class Op>
  GEMMSMITH_DEVICE void accumulate(std::uint32_t steps, Sums<T>& sums) {
    // A step stays in flight to keep the matrix unit busy. With few tokens memory is the limit instead, and
    // the stage is better given back at once.
    constexpr bool kOverlap = !T.swapped || T.m > 32;
    std::uint32_t previous = 0;
    std::uint32_t step = 0;
#pragma unroll 1
    do {
      Descriptor rows_at = in_stage(rows_);
      Descriptor columns_at = in_stage(columns_);
      ptx::wait(block_.full(cursor_.stage), cursor_.phase);
      int panel = 0;
#pragma unroll 1
      do {
        ptx::wgmma_begin();
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
          multiply<Op>(sums.slabs[slab], rows_at + slab * kSlab, columns_at, step | panel);
        }
        ptx::wgmma_commit();
        if (kOverlap) {
          ptx::wgmma_wait<1>();
          if (panel == 0 && step > 0) release(previous);
        }
        rows_at = rows_at + kRowPanel;
        columns_at = columns_at + kColumnPanel;
      } while (++panel < tuning_.panels);
      if (!kOverlap) {
        ptx::wgmma_wait<0>();
        release(cursor_.stage);
      }
      previous = cursor_.stage;
      cursor_.advance(tuning_.stages);
    } while (++step < steps);
    ptx::wgmma_wait<0>();
    ptx::pin(sums.slabs);
    if (kOverlap) release(previous);
  }

  /// The factors of one slab's products in one panel: a token's scale times a granule's.
  struct Factors {
    static constexpr int kGranule = T.scale_granule();
    static constexpr int kCount = T.swapped ? T.m / 4 : 2 * T.n / kGranule;
    float values[kCount];

    [[nodiscard]] GEMMSMITH_DEVICE float of(int i) const {
      return values[T.swapped ? i / 4 * 2 + i % 2 : column_of_element(i) / kGranule * 2 + i / 2 % 2];
    }

    GEMMSMITH_DEVICE void read(const Block<T>& block, const float* scales, int slab) {
      const std::uint32_t row = block.first_row(slab) + block.lane / 4;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[i] = T.swapped
                        ? scales[i / 2 * 8 + 2 * (block.lane % 4) + i % 2] * scales[T.m + row / kGranule]
                        : scales[row + i % 2 * 8] * scales[T.m + i / 2];
      }
    }
  };

  /// The matrix unit truncates FP8 sums to about 14 bits, so each panel's go into FP32 totals. While one
  /// warpgroup adds, another multiplies.
  template <class Op>
  GEMMSMITH_DEVICE void promote(std::uint32_t steps, Sums<T>& sums) {
    const bool scaled = block_.params.scale_blocks != 0;
    float products[Sums<T>::kPerSlab];
    Factors factors;
#pragma unroll
    for (float& factor : factors.values) factor = 1;
    sums.clear();
#pragma unroll 1
    for (std::uint32_t step = 0; step < steps; ++step) {
      Descriptor rows_at = in_stage(rows_);
      Descriptor columns_at = in_stage(columns_);
      ptx::wait(block_.full(cursor_.stage), cursor_.phase);
      int panel = 0;
#pragma unroll 1
      do {
        const auto* scales = block_.template pointer<const float>(block_.scales_of(cursor_.stage, panel));
        ++panel;
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
          ptx::pin(products);
          ptx::wgmma_begin();
          multiply<Op>(products, rows_at + slab * kSlab, columns_at, 0);
          ptx::wgmma_commit();
          if (scaled) factors.read(block_, scales, slab);
          ptx::pin(factors.values);
          ptx::wgmma_wait<0>();
          ptx::pin(products);
          if (slab == kSlabs - 1 && panel == tuning_.panels) release(cursor_.stage);
#pragma unroll
          for (int i = 0; i < Sums<T>::kPerSlab; ++i) {
            sums.slabs[slab][i] = fmaf(products[i], factors.of(i), sums.slabs[slab][i]);
          }
        }
        rows_at = rows_at + kRowPanel;
        columns_at = columns_at + kColumnPanel;
      } while (panel < tuning_.panels);
      cursor_.advance(tuning_.stages);
    }
  }

  const Block<T>& block_;
  const Tuning& tuning_;
  const Descriptor rows_ =
      Descriptor::at(block_.address(T.swapped ? block_.weights_of(0) : block_.tokens_of(0)) +
                     block_.warp / 4 * 64 * kPanelBytes);
  const Descriptor columns_ =
      Descriptor::at(block_.address(T.swapped ? block_.tokens_of(0) : block_.weights_of(0)));
  /// Lane i answers to the i-th block that this one shares inputs with.
  const bool releases_ = block_.lane < static_cast<std::uint32_t>(tuning_.sharing_blocks());
  const std::uint32_t first_empty_ =
      ptx::address_in_block(block_.empty(0), block_.in_cluster.z* tuning_.sharing_blocks() +
                                                 min(block_.lane, tuning_.sharing_blocks() - 1));
  Cursor cursor_;
};

}  // namespace gemmsmith::stages
