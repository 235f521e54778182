// The pipeline as the consumers see it: a circle of panels, of which every `Tuning::panels` share two
// barriers.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/ptx/wgmma.cuh"
#include "gemmsmith/stages/sm90/block.cuh"

namespace gemmsmith::stages {

template <Tile T>
class PipelineReader {
 public:
  /// A place that needs no release.
  static constexpr std::uint32_t kNowhere = ~0U;

  GEMMSMITH_DEVICE explicit PipelineReader(const Block<T>& block) : block_(block) {}

  /// The current panel lies at this place.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t place() const { return cursor_.place; }
  /// They start at this warpgroup's first row.
  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor rows() const {
    return {rows_.low + place() * (kRowBytes / 16)};
  }
  /// A panel has this many.
  template <int Columns = T.columns()>
  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor columns() const {
    return {columns_.low + place() * (Columns * T.token_panels() * kPanelBytes / 16)};
  }
  /// Returns the current stage if this panel is its last.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t ending_stage() const {
    __builtin_assume(place() != kNowhere);
    if (T.most_panels() == 1) return place();
    return (place() + 1) >> shift_ != place() >> shift_ ? place() >> shift_ : kNowhere;
  }

  /// This is what `advance` saw. Warps may differ, so no wgmma instruction may depend on it.
  [[nodiscard]] GEMMSMITH_DEVICE bool has_arrived() const { return arrived_; }
  GEMMSMITH_DEVICE void wait() const {
    if (!arrived_) ptx::wait(block_.full(place() >> shift_), cursor_.phase);
  }
  /// Even a barrier that is ready takes 50 clocks to say so, which can pass while wgmma runs.
  GEMMSMITH_DEVICE void advance() {
    cursor_.advance(places_);
    if (T.loop().promotes || T.math == Math::w4a8 || T.m <= 64)
      arrived_ = ptx::has_passed(block_.full(place() >> shift_), cursor_.phase);
  }

  /// Tells every block that loads into the stage that this warp is done with it.
  GEMMSMITH_DEVICE void release(std::uint32_t stage) const {
    if (first_empty_ != kNowhere && stage != kNowhere) ptx::arrive_remote(first_empty_ + 8 * stage);
  }

  /// A loop that calls this for each job leaves the epilogue a register more.
  GEMMSMITH_DEVICE void begin_job() { first_empty_ = first_empty(); }

  /// Ends a job. Returns the first of the stages that hold C, which the epilogue reads and releases.
  GEMMSMITH_DEVICE Cursor pass_addend() {
    const Cursor first = {place() >> shift_, cursor_.phase};
#pragma unroll 1
    for (std::uint32_t left = block_.params.addend_steps << shift_; left != 0; --left) {
      cursor_.advance(places_);
      arrived_ = false;
    }
    return first;
  }

 private:
  static constexpr std::uint32_t kRowBytes = T.rows() * kPanelBytes;

  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor descriptor(std::uint32_t offset) const {
    return {ptx::held(ptx::Descriptor::at(block_.address(offset)).low)};
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t first_empty() const {
    return ptx::held(block_.lane < block_.params.tuning.sharing_blocks() ? block_.sharers_empty(0) : kNowhere,
                     block_.lane);
  }

  const Block<T>& block_;
  const std::uint32_t shift_ = T.most_panels() == 1 ? 0 : ptx::held(__ffs(block_.params.tuning.panels) - 1);
  const std::uint32_t places_ = ptx::held(block_.params.tuning.stages * block_.params.tuning.panels);
  const ptx::Descriptor rows_ = descriptor((T.swapped ? block_.weights_of(0) : block_.tokens_of(0)) +
                                           block_.warp / 4 * 64 * kPanelBytes);
  const ptx::Descriptor columns_ = descriptor(T.swapped ? block_.tokens_of(0) : block_.weights_of(0));
  std::uint32_t first_empty_ = first_empty();
  Cursor cursor_;
  bool arrived_ = false;
};

}  // namespace gemmsmith::stages
