// A tile scheduler is an argument of the kernel. Each warp asks it for a queue, and all warps of a worker
// must get the same work in the same order. A queue has `empty()`, and its `pop()` returns a `Work`.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/schedule.hpp"

namespace gemmsmith::stages {

/// Gives out the schedule as the host made it.
struct StaticScheduler {
  /// If so, the kernel waits for the previous one before it asks, and a worker's queue may be empty.
  static constexpr bool kReadsDeviceMemory = false;

  [[nodiscard]] GEMMSMITH_HD static WorkQueue queue(const Dealer& schedule, std::uint32_t worker,
                                                    std::uint32_t /*tile_tokens*/) {
    return {schedule, worker};
  }
};

/// Skips every tile that holds none of the first `counts[batch]` tokens. All parts of a split tile are
/// skipped together, so its counter stays zero. No count, however wrong, leads outside the schedule.
class MaskedQueue {
 public:
  GEMMSMITH_HD MaskedQueue(const WorkQueue& all, const std::int32_t* counts, std::uint32_t tile_tokens)
      : all_(all), counts_(counts), tile_tokens_(tile_tokens) {
    find_next();
  }

  [[nodiscard]] GEMMSMITH_HD bool empty() const { return !has_next_; }

  GEMMSMITH_HD Work pop() {
    const Work work = all_.pop();
    find_next();
    return work;
  }

 private:
  /// It looks ahead on a copy, since a kept Work would take nine registers for the length of a tile.
  GEMMSMITH_HD void find_next() {
    has_next_ = false;
    for (WorkQueue ahead = all_; !ahead.empty(); all_ = ahead) {
      const Work work = ahead.pop();
      has_next_ = static_cast<std::int32_t>(work.tile_m * tile_tokens_) < counts_[work.batch];
      if (has_next_) return;
    }
  }

  WorkQueue all_;
  const std::int32_t* counts_;
  std::uint32_t tile_tokens_;
  bool has_next_ = false;
};

struct MaskedScheduler {
  static constexpr bool kReadsDeviceMemory = true;

  const std::int32_t* counts;  ///< Each product of the batch has this many tokens.

  [[nodiscard]] GEMMSMITH_HD MaskedQueue queue(const Dealer& schedule, std::uint32_t worker,
                                               std::uint32_t tile_tokens) const {
    return {{schedule, worker}, counts, tile_tokens};
  }
};

}  // namespace gemmsmith::stages
