// The ring as the consumers see it: a circle of panels, of which every `Tuning::panels` share two barriers.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/block.cuh"
#include "gemmsmith/stages/ptx/wgmma.cuh"

namespace gemmsmith::stages {

template <Tile T>
class RingReader {
 public:
  /// A place that needs no release.
  static constexpr std::uint32_t kNowhere = ~0U;

  GEMMSMITH_DEVICE explicit RingReader(const Block<T>& block) : block_(block) {}

  /// Of the current panel.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t place() const { return cursor_.place; }
  /// This warpgroup's first.
  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor rows() const {
    return {rows_.low + place() * (kRowBytes / 16)};
  }
  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor columns() const {
    return {columns_.low + place() * (kColumnBytes / 16)};
  }
  /// The stage that the current panel is the last of.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t ending_stage() const {
    return (place() + 1) >> shift_ != place() >> shift_ ? place() >> shift_ : kNowhere;
  }

  /// As far as `advance` could tell.
  [[nodiscard]] GEMMSMITH_DEVICE bool has_arrived() const { return arrived_; }
  GEMMSMITH_DEVICE void wait() const {
    if (!arrived_) ptx::wait(block_.full(place() >> shift_), cursor_.phase);
  }
  /// Even a barrier that is ready takes 50 clocks to say so, which can pass while wgmma runs.
  GEMMSMITH_DEVICE void advance() {
    cursor_.advance(places_);
    if (T.math == Math::fp8 || T.m <= 64)
      arrived_ = ptx::has_passed(block_.full(place() >> shift_), cursor_.phase);
  }

  /// Tells every block that loads into the stage that this warp is done with it.
  GEMMSMITH_DEVICE void release(std::uint32_t stage) const {
    if (releases_ && stage != kNowhere) ptx::arrive_remote(first_empty_ + 8 * stage);
  }

 private:
  static constexpr std::uint32_t kRowBytes = T.rows() * kPanelBytes;
  static constexpr std::uint32_t kColumnBytes = T.columns() * T.token_panels() * kPanelBytes;

  /// Left to itself, ptxas fetches and derives such values anew on the main loop's critical path.
  GEMMSMITH_DEVICE static std::uint32_t held(std::uint32_t value) { return __shfl_sync(~0U, value, 0); }

  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor descriptor(std::uint32_t offset) const {
    return {held(ptx::Descriptor::at(block_.address(offset)).low)};
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t sharing_blocks() const {
    return block_.params.tuning.sharing_blocks();
  }

  const Block<T>& block_;
  const std::uint32_t shift_ = held(__ffs(block_.params.tuning.panels) - 1);
  const std::uint32_t places_ = held(block_.params.tuning.stages * block_.params.tuning.panels);
  const ptx::Descriptor rows_ = descriptor((T.swapped ? block_.weights_of(0) : block_.tokens_of(0)) +
                                           block_.warp / 4 * 64 * kPanelBytes);
  const ptx::Descriptor columns_ = descriptor(T.swapped ? block_.tokens_of(0) : block_.weights_of(0));
  /// Lane i answers to the i-th block that this one shares inputs with.
  const bool releases_ = block_.lane < sharing_blocks();
  const std::uint32_t first_empty_ = ptx::address_in_block(
      block_.empty(0), block_.in_cluster.z* sharing_blocks() + min(block_.lane, sharing_blocks() - 1));
  Cursor cursor_;
  bool arrived_ = false;
};

}  // namespace gemmsmith::stages
