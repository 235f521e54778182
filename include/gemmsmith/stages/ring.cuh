// The ring of stages as the consumers see it.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/block.cuh"
#include "gemmsmith/stages/ptx/wgmma.cuh"

namespace gemmsmith::stages {

template <Tile T>
class RingReader {
 public:
  GEMMSMITH_DEVICE explicit RingReader(const Block<T>& block) : block_(block) {}

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t stage() const { return cursor_.stage; }
  /// The first panel of this warpgroup's rows in the current stage.
  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor rows() const { return in_stage(rows_); }
  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor columns() const { return in_stage(columns_); }

  GEMMSMITH_DEVICE void wait() const { ptx::wait(block_.full(cursor_.stage), cursor_.phase); }
  GEMMSMITH_DEVICE void advance() { cursor_.advance(block_.params.tuning.stages); }

  /// Tells every block that loads into the stage that this warp is done with it.
  GEMMSMITH_DEVICE void release(std::uint32_t used_stage) const {
    if (releases_) ptx::arrive_remote(first_empty_ + 8 * used_stage);
  }

 private:
  [[nodiscard]] GEMMSMITH_DEVICE ptx::Descriptor in_stage(ptx::Descriptor first) const {
    return {first.low + cursor_.stage * (block_.params.shared.stage_bytes / 16)};
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t sharing_blocks() const {
    return block_.params.tuning.sharing_blocks();
  }

  const Block<T>& block_;
  const ptx::Descriptor rows_ =
      ptx::Descriptor::at(block_.address(T.swapped ? block_.weights_of(0) : block_.tokens_of(0)) +
                          block_.warp / 4 * 64 * kPanelBytes);
  const ptx::Descriptor columns_ =
      ptx::Descriptor::at(block_.address(T.swapped ? block_.tokens_of(0) : block_.weights_of(0)));
  /// Lane i answers to the i-th block that this one shares inputs with.
  const bool releases_ = block_.lane < sharing_blocks();
  const std::uint32_t first_empty_ = ptx::address_in_block(
      block_.empty(0), block_.in_cluster.z* sharing_blocks() + min(block_.lane, sharing_blocks() - 1));
  Cursor cursor_;
};

}  // namespace gemmsmith::stages
