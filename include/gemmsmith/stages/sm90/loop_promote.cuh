// The FP8 main loop. The matrix unit truncates FP8 sums to about 14 bits, so each panel's go into FP32
// totals.
#pragma once

#include "gemmsmith/stages/sm90/block_scales.cuh"
#include "gemmsmith/stages/sm90/loop.cuh"

namespace gemmsmith::stages {

/// wgmma leaves little of the register file's bandwidth. So this goes row by row, which keeps a factor in the
/// operand cache, and without scales it adds instead of multiplying by 1.
template <bool Scaled, Tile T, int Count>
GEMMSMITH_DEVICE void add_products(float (&slab)[Count], const float (&products)[Count],
                                   const PanelScales<T>& scales) {
#pragma unroll
  for (int n = 0; n < Count; ++n) {
    const int i = T.swapped ? n : n % (Count / 2) / 2 * 4 + n / (Count / 2) * 2 + n % 2;
    slab[i] = Scaled ? fmaf(products[i], scales.of(i), slab[i]) : slab[i] + products[i];
  }
}

/// While one warpgroup adds, another multiplies. The two take nearly as long, so every clock between the
/// additions and the next wgmma counts: all else is done while products are in flight, and the loop waits at
/// its foot, where the barrier's answer is still in a predicate.
template <class Op, bool Scaled, Tile T>
GEMMSMITH_DEVICE void promote(PipelineReader<T>& pipeline, BlockScaleReader<T>& reader, std::uint32_t panels,
                              Sums<T>& sums) {
  float products[Sums<T>::kPerSlab];
  PanelScales<T> scales;
  pipeline.wait();
#pragma unroll 1
  while (true) {
#pragma unroll
    for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
      ptx::pin(products);
      ptx::wgmma_begin();
      multiply<Op>(products, pipeline.rows() + slab * kSlabBytes<T>, pipeline.columns(), 0);
      ptx::wgmma_commit();
      if (Scaled) reader.read(slab, panels != 1, scales);
      const bool last = slab == Sums<T>::kSlabs - 1;
      const std::uint32_t ending = last ? pipeline.ending_stage() : pipeline.kNowhere;
      if (last) pipeline.advance();
      ptx::wgmma_wait<0>();
      ptx::pin(products);
      pipeline.release(ending);
      add_products<Scaled>(sums.slabs[slab], products, scales);
      ptx::pin(sums.slabs[slab]);
    }
    if (__builtin_expect(--panels != 0 && pipeline.has_arrived(), true)) continue;
    if (panels == 0) return;
    pipeline.wait();
  }
}

/// With a few tokens, a lone warpgroup would spend its time waiting for wgmma. So all its slabs go at once.
template <class Op, bool Scaled, Tile T>
  requires(T.swapped && T.slabs() > 1)
GEMMSMITH_DEVICE void promote(PipelineReader<T>& pipeline, BlockScaleReader<T>& reader, std::uint32_t panels,
                              Sums<T>& sums) {
  Sums<T> products;
  PanelScales<T> scales[T.slabs()];
#pragma unroll 1
  do {
    pipeline.wait();
    ptx::pin(products.slabs);
    ptx::wgmma_begin();
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab)
      multiply<Op>(products.slabs[slab], pipeline.rows() + slab * kSlabBytes<T>, pipeline.columns(), 0);
    ptx::wgmma_commit();
#pragma unroll
    for (int slab = 0; slab < T.slabs() && Scaled; ++slab) reader.read(slab, panels != 1, scales[slab]);
    const std::uint32_t ending = pipeline.ending_stage();
    pipeline.advance();
    ptx::wgmma_wait<0>();
    ptx::pin(products.slabs);
    pipeline.release(ending);
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab)
      add_products<Scaled>(sums.slabs[slab], products.slabs[slab], scales[slab]);
  } while (--panels != 0);
}

template <Tile T>
class MainLoop<T, Math::fp8> : public LoopBase<T> {
 public:
  using ScaleLoader = BlockScaleLoader<T>;

  GEMMSMITH_DEVICE explicit MainLoop(const Block<T>& block) : LoopBase<T>(block), scales_(block) {}

  GEMMSMITH_DEVICE void run(const Job& job, Sums<T>& sums) {
    const Params& params = this->block_.params;
    const std::uint32_t panels = this->panels_of(job);
    const bool scaled = params.scale_blocks != 0;
    if (scaled) scales_.begin_job(job.work.k_begin * params.tuning.panels);
    this->with_fp8_instruction([&]<class Op>(Op) {
      sums.clear();
      params.scale_blocks != 0 ? promote<Op, true>(this->pipeline_, scales_, panels, sums)
                               : promote<Op, false>(this->pipeline_, scales_, panels, sums);
    });
    if (scaled) scales_.end_job();
    sums.addend = this->pipeline_.pass_addend();
  }

  GEMMSMITH_DEVICE void skip(const Job& job) {
    const Params& params = this->block_.params;
    const bool scaled = params.scale_blocks != 0;
    if (scaled) scales_.begin_job(job.work.k_begin * params.tuning.panels);
    this->pass_panels(job, [&](bool more) {
      if (scaled) scales_.next_panel(more);
    });
    if (scaled) scales_.end_job();
  }

 private:
  BlockScaleReader<T> scales_;
};

}  // namespace gemmsmith::stages
