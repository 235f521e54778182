// Host side: how an input is cut into TMA's boxes.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/fit.hpp"
#include "gemmsmith/stages/tensor_map.cuh"

namespace gemmsmith::stages {

class InputLayout {
 public:
  InputLayout(const Problem& problem, const Tile& tile, const Tuning& tuning, bool weights)
      : problem_(problem), tile_(tile), tuning_(tuning), weights_(weights) {}

  void describe(Feed& feed, InputMaps& maps) const {
    const auto panels = static_cast<std::uint32_t>(tuning_.panels * (weights_ ? 1 : tile_.token_panels()));
    feed = {.type = matrix_.type,
            .transposed = weights_ ? weights_transposed(problem_) : tokens_transposed(problem_),
            .batched = problem_.batch > 1 && matrix_.batch_stride != 0,
            .policy = weights_ && tuning_.evict_first ? kEvictFirst : kEvictNormal,
            .panels = panels,
            .boxes_deep = panels};
    for (std::uint32_t i = 0; i < sharers_ && sharers_ > 1; ++i)
      feed.sharers |= 1U << (i * (weights_ ? 1 : tuning_.cluster_m));
    BoxedArray array = feed.transposed ? cut_transposed(feed) : cut_along_k(feed);
    array.element_bytes = element_bytes_;
    array.extents[3] = feed.batched ? problem_.batch : 1;
    maps.whole = make_tensor_map(array);
    if (!feed.ragged) return;
    array.box[1] = feed.edge % feed.share_lines;
    maps.edge = make_tensor_map(array);
  }

 private:
  /// The swizzle allows a box 64 lines at most.
  BoxedArray cut_transposed(Feed& feed) const {
    feed.boxes = lines_ / 64;
    feed.box_lines = 64;
    feed.next = {0, panel_k_, 0};
    feed.share_k = panel_k_ / sharers_;
    return {.extents = {extent_, problem_.k, 1},
            .strides = {matrix_.ld, 0, matrix_.batch_stride},
            .box = {64, feed.share_k, 1}};
  }

  BoxedArray cut_along_k(Feed& feed) const {
    const bool gated = weights_ && problem_.gated();
    const bool packed = matrix_.order == Order::packed;
    feed.boxes = gated && sharers_ == 1 ? 2 : 1;
    feed.share_lines = lines_ / sharers_;
    feed.box_lines = feed.share_lines / feed.boxes;

    const bool deep = takes_one_box(problem_, tile_, tuning_, weights_);
    if (deep) {
      feed.box_panels = feed.panels;
      feed.boxes_deep = 1;
    } else if (!gated) {
      feed.edge = static_cast<std::uint32_t>(extent_);
      feed.ragged = extent_ % feed.share_lines != 0;
    }
    BoxedArray array = {.extents = {problem_.k, extent_, 1},
                        .strides = {matrix_.ld, 0, matrix_.batch_stride},
                        .box = {panel_k_, feed.box_lines, feed.box_panels},
                        .swizzled = line_bytes_ == kPanelBytes};
    feed.next = {panel_k_, 0, 0};
    if (!packed && !deep) return array;

    const auto panels =
        ceil_div<std::int64_t>(problem_.k, weights_ ? tile_.panel_k() : static_cast<int>(panel_k_));
    feed.next = {0, 0, feed.box_panels};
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
