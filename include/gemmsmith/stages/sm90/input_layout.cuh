// Host side: how an input is cut into TMA's boxes.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/sm90/fit.hpp"
#include "gemmsmith/stages/sm90/tensor_map.cuh"

namespace gemmsmith::stages {

class InputLayout {
 public:
  InputLayout(const Problem& problem, const Tile& tile, const Tuning& tuning, bool weights)
      : problem_(problem), tile_(tile), tuning_(tuning), weights_(weights) {}

  void describe(TmaLoad& tma, InputMaps& maps) const {
    const auto panels = static_cast<std::uint32_t>(tuning_.panels * (weights_ ? 1 : tile_.token_panels()));
    tma = {.type = matrix_.type,
           .transposed = weights_ ? weights_transposed(problem_) : tokens_transposed(problem_),
           .batched = problem_.batch > 1 && matrix_.batch_stride != 0,
           .policy = weights_ && tuning_.evict_first ? kEvictFirst : kEvictNormal,
           .panels = panels,
           .boxes_deep = panels};
    for (std::uint32_t i = 0; i < sharers_ && sharers_ > 1; ++i)
      tma.sharers |= 1U << (i * (weights_ ? 1 : tuning_.cluster_m));
    BoxedArray array = tma.transposed ? cut_transposed(tma) : cut_along_k(tma);
    array.element_bytes = element_bytes_;
    array.extents[3] = tma.batched ? problem_.batch : 1;
    maps.whole = make_tensor_map(array);
    if (!tma.ragged) return;
    array.box[1] = tma.edge % tma.share_lines;
    maps.edge = make_tensor_map(array);
  }

 private:
  /// The swizzle allows a box 64 lines at most.
  BoxedArray cut_transposed(TmaLoad& tma) const {
    tma.boxes = lines_ / 64;
    tma.box_lines = 64;
    tma.next = {0, panel_k_, 0};
    tma.share_k = panel_k_ / sharers_;
    return {.extents = {extent_, problem_.k, 1},
            .strides = {matrix_.ld, 0, matrix_.batch_stride},
            .box = {64, tma.share_k, 1}};
  }

  BoxedArray cut_along_k(TmaLoad& tma) const {
    const bool gated = weights_ && problem_.gated();
    const bool packed = matrix_.order == Order::packed;
    tma.boxes = gated && sharers_ == 1 ? 2 : 1;
    tma.share_lines = lines_ / sharers_;
    tma.box_lines = tma.share_lines / tma.boxes;

    const bool deep = takes_one_box(problem_, tile_, tuning_, weights_);
    if (deep) {
      tma.box_panels = tma.panels;
      tma.boxes_deep = 1;
      // A cluster may have blocks beyond the last tile, and their zeros would hold up the others.
      tma.edge = static_cast<std::uint32_t>(round_up<std::int64_t>(extent_, lines_));
    } else if (!gated) {
      tma.edge = static_cast<std::uint32_t>(extent_);
      tma.ragged = extent_ % tma.share_lines != 0;
    }
    BoxedArray array = {.extents = {problem_.k, extent_, 1},
                        .strides = {matrix_.ld, 0, matrix_.batch_stride},
                        .box = {panel_k_, tma.box_lines, tma.box_panels},
                        .swizzled = line_bytes_ == kPanelBytes};
    tma.next = {panel_k_, 0, 0};
    if (!packed && !deep) return array;

    const auto panels =
        ceil_div<std::int64_t>(problem_.k, weights_ ? tile_.panel_k() : static_cast<int>(panel_k_));
    tma.next = {0, 0, tma.box_panels};
    array.extents = {panel_k_, extent_, panels};
    array.strides[1] = panel_k_;
    if (packed) array.strides = {panel_k_, extent_ * panel_k_, extent_ * panel_k_ * panels};
    return array;
  }

  const Problem& problem_;
  const Tile& tile_;
  const Tuning& tuning_;
  bool weights_;
  const Matrix& matrix_ = weights_ ? problem_.b : problem_.a;
  std::int64_t extent_ = weights_ ? problem_.n : problem_.m;
  std::uint32_t lines_ = weights_ ? tile_.n : tile_.m;
  std::uint32_t sharers_ = weights_ ? tuning_.cluster_m : tuning_.cluster_n;
  std::uint32_t line_bytes_ = weights_ ? tile_.weight_line_bytes() : kPanelBytes;
  int element_bytes_ = is_16bit(matrix_.type) ? 2 : 1;  ///< MXFP4 moves as bytes.
  std::uint32_t panel_k_ = line_bytes_ / element_bytes_;
};

}  // namespace gemmsmith::stages
