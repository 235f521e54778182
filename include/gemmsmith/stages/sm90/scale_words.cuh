// The producers turn the scales of INT4, NVFP4 and 8-bit weights into the words that `formats.cuh` describes,
// and put those in the stages of their weights. So the consumers never see how the scales were stored.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/scale_quads.cuh"

namespace gemmsmith::stages {

/// Its warps share out the lines. The loop stays rolled, since a short product would spend longer fetching
/// its code than running it.
template <Tile T>
class ScaleWordLoader {
 public:
  GEMMSMITH_DEVICE static bool has_work(const Params& /*params*/, std::uint32_t /*turn*/) { return true; }

  GEMMSMITH_DEVICE ScaleWordLoader(const Block<T>& block, std::uint32_t turn)
      : block_(block), params_(block.params), thread_(32 * turn + block.lane) {}

  GEMMSMITH_DEVICE void load(const Job& job) {
    load(job, [&](std::uint32_t index) { return block_.nearest_line(job, index); });
  }

  /// `line_of` gives the line of B behind a line of the tile.
  GEMMSMITH_DEVICE void load(const Job& job, auto line_of) {
    const LineScales& scales = params_.line_scales;
    const std::uint32_t panels = params_.tuning.panels;
    const std::uint32_t quad_shift = Quad::quad_shift(scales);
    std::uint32_t panel = job.work.k_begin * panels;
    std::uint32_t starts[kLines];
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      starts[i] = (line_of(kThreads * i + thread_) >> scales.line_shift) * scales.line_stride;
      if (!params_.early_scales) Quad::prefetch({scales, job.work.batch, starts[i], panel >> quad_shift});
    }
    if (!params_.early_scales) ptx::wait_for_previous_kernel();
#pragma unroll 1
    do {
      Quad quads[kLines];
#pragma unroll
      for (int i = 0; i < kLines; ++i)
        quads[i].fetch({scales, job.work.batch, starts[i], panel >> quad_shift});
      const std::uint32_t end = min(job.work.k_end * panels, ((panel >> quad_shift) + 1) << quad_shift);
#pragma unroll 1
      do {
        const std::uint32_t in_stage = panel & (panels - 1);
        if (in_stage == 0) await_stage();
        auto* const slot = block_.template pointer<typename Quad::Words>(
            block_.scale_slot(cursor_.place * panels + in_stage));
#pragma unroll
        for (int i = 0; i < kLines; ++i)
          slot[kThreads * i + thread_] = quads[i].words(scales, panel & ((1 << quad_shift) - 1));
        if (in_stage == panels - 1) fill_stage();
      } while (++panel != end);
    } while (panel != job.work.k_end * panels);
    // The stages of C count these arrivals too.
#pragma unroll 1
    for (std::uint32_t step = 0; step < params_.addend_steps; ++step) {
      await_stage();
      fill_stage();
    }
  }

 private:
  using Quad = ScaleQuad<T.math, T.f16_tokens>;
  static constexpr int kThreads = T.line_scale_threads();
  static constexpr int kLines = T.n / kThreads;
  static_assert(sizeof(typename Quad::Words) == T.loop().line_scale_bytes);

  GEMMSMITH_DEVICE void await_stage() const { ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1); }
  GEMMSMITH_DEVICE void fill_stage() {
    ptx::arrive(block_.full(cursor_.place));
    cursor_.advance(params_.tuning.stages);
  }

  const Block<T>& block_;
  const Params& params_;
  const std::uint32_t thread_;
  Cursor cursor_;
};

}  // namespace gemmsmith::stages
