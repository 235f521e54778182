// The producers turn the scales of INT4, NVFP4 and 8-bit weights into the words that `formats.cuh` describes,
// and put those in the stages of their weights. So the consumers never see how the scales were stored.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/scale_quads.cuh"

namespace gemmsmith::stages {

/// Its warps share out the lines. Each lane fetches several entries at once, to cover memory's latency.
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
    const std::uint32_t in_stage = params_.tuning.panels << scales.panel_shift;
    const std::uint32_t end = job.work.k_end * in_stage;
    std::uint32_t starts[kLines];
#pragma unroll
    for (int i = 0; i < kLines; ++i)
      starts[i] = (line_of(kThreads * i + thread_) >> scales.line_shift) * scales.line_stride;
    if (!params_.early_scales) ptx::wait_for_previous_kernel();
    const std::uint32_t begin = job.work.k_begin * in_stage;
#pragma unroll 1
    for (std::uint32_t first = begin / 4; 4 * first < end; first += kQuads) {
      Quad quads[kQuads][kLines];
#pragma unroll
      for (int i = 0; i < kQuads * kLines; ++i)
        quads[i / kLines][i % kLines].fetch({scales, job.work.batch, starts[i % kLines], first + i / kLines});
#pragma unroll
      for (int i = 0; i < 4 * kQuads; ++i) {
        const std::uint32_t entry = 4 * first + i;
        if (entry < begin || entry >= end) continue;
        const std::uint32_t place = entry & (in_stage - 1);
        std::uint32_t words[kLines];
#pragma unroll
        for (int line = 0; line < kLines; ++line) words[line] = quads[i / 4][line].word(scales, i % 4);
        if (place == 0) await_stage();
        store(words, place);
        if (place == in_stage - 1) fill_stage();
      }
    }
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
  static constexpr int kQuads = T.math == Math::bytes ? 1 : std::max(1, 4 / kLines);
  static constexpr int kWords = T.loop().line_scale_bytes / 4;

  GEMMSMITH_DEVICE void await_stage() const { ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1); }
  GEMMSMITH_DEVICE void fill_stage() {
    ptx::arrive(block_.full(cursor_.place));
    cursor_.advance(params_.tuning.stages);
  }

  /// A line has a word for each block of 32, so an entry may fill several.
  GEMMSMITH_DEVICE void store(const std::uint32_t (&words)[kLines], std::uint32_t place) const {
    const std::uint32_t shift = params_.line_scales.panel_shift;
    auto* const to = block_.template pointer<std::uint32_t>(
                         block_.scale_slot(cursor_.place * params_.tuning.panels + (place >> shift))) +
                     kWords * thread_ + (place << (2 - shift)) % kWords;
    const auto fill = [&](auto repeat) {
#pragma unroll
      for (int i = 0; i < kLines; ++i)
        *reinterpret_cast<decltype(repeat(0))*>(to + kWords * kThreads * i) = repeat(words[i]);
    };
    if (T.math != Math::int4 || shift == 2) {
      fill([](std::uint32_t word) { return word; });
    } else if (shift == 1) {
      fill([](std::uint32_t word) { return uint2{word, word}; });
    } else {
      fill([](std::uint32_t word) { return uint4{word, word, word, word}; });
    }
  }

  const Block<T>& block_;
  const Params& params_;
  const std::uint32_t thread_;
  Cursor cursor_;
};

}  // namespace gemmsmith::stages
