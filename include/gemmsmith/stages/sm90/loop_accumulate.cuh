// The main loops whose sums stay in the matrix unit.
#pragma once

#include "gemmsmith/stages/sm90/loop.cuh"

namespace gemmsmith::stages {

/// It runs at least once: ptxas serialises wgmma around a loop that may be skipped.
template <class Op, Tile T, int Columns>
GEMMSMITH_DEVICE void accumulate(PipelineReader<T>& pipeline, std::uint32_t panels, Sums<T, Columns>& sums) {
  std::uint32_t previous = pipeline.kNowhere;
  std::uint32_t panel = 0;
#pragma unroll 1
  do {
    pipeline.wait();
    ptx::wgmma_begin();
#pragma unroll
    for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
      multiply<Op>(sums.slabs[slab], pipeline.rows() + slab * kSlabBytes<T>, pipeline.columns(), panel);
    }
    ptx::wgmma_commit();
    const std::uint32_t ending = pipeline.ending_stage();
    pipeline.advance();
    ptx::wgmma_wait<1>();
    pipeline.release(previous);
    previous = ending;
  } while (++panel < panels);
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  pipeline.release(previous);
}

template <Tile T>
class MainLoop<T, Math::half> : public LoopBase<T> {
 public:
  using LoopBase<T>::LoopBase;

  GEMMSMITH_DEVICE void run(const Job& job, auto& sums) {
    const std::uint32_t panels = this->panels_of(job);
    this->rows().type == DType::bf16 ? run_as<ptx::Bf16>(panels, sums) : run_as<ptx::F16>(panels, sums);
    sums.addend = this->pipeline_.pass_addend();
  }

 private:
  /// Storage orders are part of the instruction too.
  template <class Type>
  GEMMSMITH_DEVICE void run_as(std::uint32_t panels, auto& sums) {
    const auto loop = [&]<class Op>(Op) { accumulate<Op>(this->pipeline_, panels, sums); };
    if constexpr (T.grouped) return loop(ptx::HalfOp<Type, false, false>{});
    const bool& turned = this->rows().transposed;
    if constexpr (T.columns() % 64 == 0 && !T.grouped) {
      if (this->columns().transposed)
        return turned ? loop(ptx::HalfOp<Type, true, true>{}) : loop(ptx::HalfOp<Type, false, true>{});
    }
    turned ? loop(ptx::HalfOp<Type, true, false>{}) : loop(ptx::HalfOp<Type, false, false>{});
  }
};

template <Tile T>
class MainLoop<T, Math::fp8_fast> : public LoopBase<T> {
 public:
  using LoopBase<T>::LoopBase;

  GEMMSMITH_DEVICE void run(const Job& job, auto& sums) {
    const std::uint32_t panels = this->panels_of(job);
    this->with_fp8_instruction([&]<class Op>(Op) { accumulate<Op>(this->pipeline_, panels, sums); });
    sums.addend = this->pipeline_.pass_addend();
  }
};

template <Tile T>
class MainLoop<T, Math::int8> : public LoopBase<T> {
 public:
  using LoopBase<T>::LoopBase;

  GEMMSMITH_DEVICE void run(const Job& job, auto& sums) {
    accumulate<ptx::Int8Op>(this->pipeline_, this->panels_of(job), sums);
    sums.addend = this->pipeline_.pass_addend();
  }
};

}  // namespace gemmsmith::stages
