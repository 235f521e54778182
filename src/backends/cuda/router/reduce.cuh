// Adds up the lanes, the warps and the blocks that split K, always in the same order.
#pragma once

#include "backends/cuda/router/place.cuh"

namespace gemmsmith::cuda::router {

/// Each exchange halves the sums that a lane holds, so that n sums take about n shuffles. Lane l ends with
/// the total of sum l * n / 32.
template <int kCount, int kDistance = kLanes / 2>
GEMMSMITH_DEVICE float add_lanes(float* sums, std::uint32_t lane) {
  if constexpr (kDistance == 0) {
    return sums[0];
  } else {
    constexpr int kHalf = kCount / 2;
    constexpr int kLeft = std::max(kHalf, 1);
    const bool keeps_upper = (lane & kDistance) != 0;
#pragma unroll
    for (int i = 0; i < kLeft; ++i) {
      const float lower = sums[i];
      const float upper = sums[kHalf + i];
      sums[i] = (keeps_upper ? upper : lower) + __shfl_xor_sync(~0U, keeps_upper ? lower : upper, kDistance);
    }
    return add_lanes<kLeft, kDistance / 2>(sums, lane);
  }
}

/// The parts of a tile meet in the shared memory of one block, where its first warp along K adds them up.
template <Tile T>
class Reduction {
 public:
  struct Shared {
    float parts[kLargestCluster * kMostWarps][T.sums()];
    Mailbox mailboxes[kMostWarps];
  };

  GEMMSMITH_DEVICE Reduction(const Place<T>& place, Shared& shared) : place_(place), shared_(shared) {
    if (!in_cluster()) return;
    if (owns_tile() && place.lane == 0) mailbox().expect(parts() * sizeof shared.parts[0]);
    __syncwarp();
    Mailbox::open_all();
  }

  /// The sum that this lane stands for, if any.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t sum() const { return place_.lane / kLanesEach; }
  /// Whether `total` gives this lane that sum.
  [[nodiscard]] GEMMSMITH_DEVICE bool finishes() const { return owns_tile() && has_sum(); }

  GEMMSMITH_DEVICE float total(float (&sums)[T.sums()]) const {
    const float part = add_lanes<T.sums()>(sums, place_.lane);
    float& slot = slot_of((place_.rank << place_.params.log_warps_k) + place_.warp_k);
    if (in_cluster()) {
      if (has_sum()) mailbox().send(owner(), &slot, part);
      if (owns_tile()) mailbox().wait();
    } else {
      if (has_sum()) slot = part;
      __syncthreads();
    }
    if (!finishes()) return 0;
    float total = 0;
#pragma unroll 8
    for (std::uint32_t i = 0; i < parts(); ++i) total += slot_of(i);
    return total;
  }

 private:
  static constexpr std::uint32_t kLanesEach = kLanes / T.sums();

  [[nodiscard]] GEMMSMITH_DEVICE bool in_cluster() const { return place_.params.log_cluster != 0; }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t parts() const {
    return 1U << (place_.params.log_cluster + place_.params.log_warps_k);
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t owner() const {
    return low_bits(place_.warp_m, place_.params.log_cluster);
  }
  [[nodiscard]] GEMMSMITH_DEVICE bool owns_tile() const {
    return place_.warp_k == 0 && place_.rank == owner();
  }
  [[nodiscard]] GEMMSMITH_DEVICE bool has_sum() const { return place_.lane % kLanesEach == 0; }
  [[nodiscard]] GEMMSMITH_DEVICE Mailbox& mailbox() const { return shared_.mailboxes[place_.warp_m]; }
  [[nodiscard]] GEMMSMITH_DEVICE float& slot_of(std::uint32_t part) const {
    return shared_.parts[place_.warp_m * parts() + part][sum()];
  }

  const Place<T>& place_;
  Shared& shared_;
};

}  // namespace gemmsmith::cuda::router
