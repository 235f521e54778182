// The main loops whose sums stay in the matrix unit.
#pragma once

#include "gemmsmith/stages/sm90/loop.cuh"

namespace gemmsmith::stages {

struct Idle {
  GEMMSMITH_DEVICE void operator()() const {}
};

/// It runs at least once: ptxas serialises wgmma around a loop that may be skipped. `meanwhile` is called
/// at every second panel, while the matrix unit has two to work on.
template <class Op, Tile T, int Columns>
GEMMSMITH_DEVICE void accumulate(PipelineReader<T>& pipeline, std::uint32_t panels, Sums<T, Columns>& sums,
                                 auto meanwhile) {
  constexpr int kPanelColumns = T.grouped ? T.columns() : Columns;
  std::uint32_t previous = pipeline.kNowhere;
  std::uint32_t panel = 0;
#pragma unroll 1
  do {
    pipeline.wait();
    ptx::wgmma_begin();
#pragma unroll
    for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
      multiply<Op>(sums.slabs[slab], pipeline.rows() + slab * kSlabBytes<T>,
                   pipeline.template columns<kPanelColumns>(), panel);
    }
    ptx::wgmma_commit();
    const std::uint32_t ending = pipeline.ending_stage();
    pipeline.advance();
    if (panel % 2 == 1) meanwhile();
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

  template <typename Meanwhile = Idle>
  GEMMSMITH_DEVICE void run(const Job& job, auto& sums, Meanwhile meanwhile = {}) {
    const std::uint32_t panels = this->panels_of(job);
    this->rows().type == DType::bf16 ? run_as<ptx::Bf16>(panels, sums, meanwhile)
                                     : run_as<ptx::F16>(panels, sums, meanwhile);
    sums.addend = this->pipeline_.pass_addend();
  }

 private:
  /// The width and the storage orders are part of the instruction too.
  template <class Type, int Trim = 8 * T.narrowings>
  GEMMSMITH_DEVICE void run_as(std::uint32_t panels, auto& sums, auto meanwhile) {
    if constexpr (Trim > 0) {
      if (this->block_.params.columns != T.columns() - Trim)
        return run_as<Type, Trim - 8>(panels, sums, meanwhile);
      Sums<T, T.columns() - Trim> narrow;
      accumulate<ptx::HalfOp<Type, false, false>>(this->pipeline_, panels, narrow, meanwhile);
      sums.take(narrow);
    } else {
      run_whole<Type>(panels, sums, meanwhile);
    }
  }

  template <class Type>
  GEMMSMITH_DEVICE void run_whole(std::uint32_t panels, auto& sums, auto meanwhile) {
    const auto loop = [&]<class Op>(Op) {
      // Copies of that work for the rare orders would take long to compile.
      if constexpr (Op::kRowsTransposed || Op::kColumnsTransposed) {
        accumulate<Op>(this->pipeline_, panels, sums, Idle{});
      } else {
        accumulate<Op>(this->pipeline_, panels, sums, meanwhile);
      }
    };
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

  template <typename Meanwhile = Idle>
  GEMMSMITH_DEVICE void run(const Job& job, auto& sums, Meanwhile meanwhile = {}) {
    const std::uint32_t panels = this->panels_of(job);
    this->with_fp8_instruction(
        [&]<class Op>(Op) { accumulate<Op>(this->pipeline_, panels, sums, meanwhile); });
    sums.addend = this->pipeline_.pass_addend();
  }
};

template <Tile T>
class MainLoop<T, Math::int8> : public LoopBase<T> {
 public:
  using LoopBase<T>::LoopBase;

  template <typename Meanwhile = Idle>
  GEMMSMITH_DEVICE void run(const Job& job, auto& sums, Meanwhile meanwhile = {}) {
    this->pipeline_.begin_job();
    accumulate<ptx::Int8Op>(this->pipeline_, this->panels_of(job), sums, meanwhile);
    sums.addend = this->pipeline_.pass_addend();
  }
};

}  // namespace gemmsmith::stages
