// Which worker computes which K steps of which tile. A worker is a block, a cluster or a CPU thread.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/divisor.hpp"

namespace gemmsmith::stages {

/// A run of K steps in one tile.
struct Work {
  std::uint32_t tile = 0;  ///< Its place in the order of tiles.
  std::uint32_t batch = 0;
  std::uint32_t tile_m = 0;
  std::uint32_t tile_n = 0;
  std::uint32_t k_begin = 0;
  std::uint32_t k_end = 0;
  std::uint32_t part = 0;   ///< Its place, along K, among the runs that make up the tile.
  std::uint32_t parts = 1;  ///< 1 for a whole tile.
  std::uint32_t slot = 0;   ///< Where part 0 keeps its partial sums; part p keeps them at `slot + p`.
};

/// One of `count` even slices of a whole tile's steps, for a cluster that splits K among its blocks.
GEMMSMITH_HD constexpr Work slice_of(Work work, std::uint32_t index, Divisor count) {
  work.k_begin = index * work.k_end / count;
  work.k_end = (index + 1) * work.k_end / count;
  return work;
}

/// The first `shared_tiles` tiles form one line of K steps, cut evenly among the first `sharers` workers.
/// The other tiles are dealt out whole. That one rule gives persistent tiles (none shared), Stream-K (the
/// ragged wave shared) and split-K (all shared, with `sharers` a multiple of their number).
struct Schedule {
  std::uint32_t tiles_m = 1;
  std::uint32_t tiles_n = 1;
  std::uint32_t batches = 1;
  std::uint32_t k_steps = 1;
  std::uint32_t workers = 1;
  std::uint32_t group = 1;  ///< Tiles across a band. A wave inside one band shares its inputs in L2.
  bool along_n = true;      ///< Bands are `group` tiles of M high and run along N; otherwise the reverse.
  std::uint32_t shared_tiles = 0;
  std::uint32_t sharers = 0;

  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t tiles() const { return tiles_m * tiles_n * batches; }
  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t shared_steps() const { return shared_tiles * k_steps; }
  /// Each change of tile or worker along the line of steps takes a new slot.
  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t slots() const {
    return shared_tiles == 0 ? 0 : shared_tiles + sharers - 1;
  }

  /// Every sharer has a step, and the arithmetic below fits 31 bits.
  [[nodiscard]] constexpr bool valid() const {
    const std::uint64_t steps = std::uint64_t{shared_tiles} * k_steps;
    const std::uint64_t plane = std::uint64_t{tiles_m} * tiles_n;
    if (plane > INT32_MAX || plane * batches > INT32_MAX || steps > INT32_MAX) return false;
    if (workers == 0 || group == 0 || std::uint64_t{group} * (along_n ? tiles_n : tiles_m) > INT32_MAX)
      return false;
    if (shared_tiles == 0) return sharers == 0;
    return shared_tiles <= tiles() && sharers >= 1 && sharers <= workers && sharers <= steps &&
           steps * sharers <= INT32_MAX;
  }
};

/// A valid Schedule with its divisions prepared.
class Dealer : public Schedule {
 public:
  Dealer() = default;
  constexpr explicit Dealer(const Schedule& schedule)
      : Schedule(schedule),
        length_(along_n ? tiles_n : tiles_m),
        full_bands_((along_n ? tiles_m : tiles_n) / Divisor(group)),
        plane_(tiles_m * tiles_n),
        band_(group * length_),
        width_(group),
        last_width_((along_n ? tiles_m : tiles_n) - full_bands_ * group),
        k_steps_(k_steps),
        sharers_(sharers),
        shared_steps_(shared_steps()) {}

  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t first_step_of(std::uint32_t sharer) const {
    return sharer * shared_steps_.value() / sharers_;
  }
  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t sharer_of(std::uint32_t step) const {
    return ((step + 1) * sharers - 1) / shared_steps_;
  }
  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t tile_of(std::uint32_t step) const {
    return step / k_steps_;
  }

  /// The whole of tile number `tile`. Every other band runs backwards, to start on inputs that are still
  /// cached.
  [[nodiscard]] GEMMSMITH_HD constexpr Work whole_tile(std::uint32_t tile) const {
    const std::uint32_t batch = tile / plane_;
    const std::uint32_t in_batch = tile - batch * plane_.value();
    const std::uint32_t band = in_batch / band_;
    const std::uint32_t in_band = in_batch - band * band_.value();
    const Divisor width = band < full_bands_ ? width_ : last_width_;
    const std::uint32_t forward = in_band / width;
    const std::uint32_t side = band * group + in_band - forward * width.value();
    const std::uint32_t along = band % 2 == 0 ? forward : length_ - 1 - forward;
    return {.tile = tile,
            .batch = batch,
            .tile_m = along_n ? side : along,
            .tile_n = along_n ? along : side,
            .k_end = k_steps};
  }

 private:
  std::uint32_t length_ = 1;
  std::uint32_t full_bands_ = 1;
  Divisor plane_;
  Divisor band_;
  Divisor width_;
  Divisor last_width_;
  Divisor k_steps_;
  Divisor sharers_;
  Divisor shared_steps_;
};

/// One worker's way through a schedule: its share of the shared tiles, then its whole ones.
class WorkQueue {
 public:
  GEMMSMITH_HD constexpr WorkQueue(const Dealer& dealer, std::uint32_t worker)
      : dealer_(&dealer), worker_(worker), tile_(dealer.shared_tiles + worker) {
    if (worker < dealer.sharers) {
      step_ = dealer.first_step_of(worker);
      end_ = dealer.first_step_of(worker + 1);
    }
  }

  [[nodiscard]] GEMMSMITH_HD constexpr bool empty() const {
    return step_ == end_ && tile_ >= dealer_->tiles();
  }

  GEMMSMITH_HD constexpr Work pop() {
    const Dealer& dealer = *dealer_;
    const bool shared = step_ != end_;
    Work work = dealer.whole_tile(shared ? dealer.tile_of(step_) : tile_);
    if (!shared) {
      tile_ += dealer.workers;
      return work;
    }
    const std::uint32_t origin = work.tile * dealer.k_steps;
    const std::uint32_t first = dealer.sharer_of(origin);
    work.k_begin = step_ - origin;
    work.k_end = end_ - origin < dealer.k_steps ? end_ - origin : dealer.k_steps;
    work.part = worker_ - first;
    work.parts = dealer.sharer_of(origin + dealer.k_steps - 1) - first + 1;
    work.slot = first + work.tile;
    step_ = origin + work.k_end;
    return work;
  }

 private:
  const Dealer* dealer_;
  std::uint32_t worker_;
  std::uint32_t tile_;
  std::uint32_t step_ = 0;
  std::uint32_t end_ = 0;
};

}  // namespace gemmsmith::stages
