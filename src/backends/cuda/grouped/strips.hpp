// Which worker computes which tile of a grouped product. Only the device knows the groups, so a small kernel
// cuts them into strips, which are one worker's tile high and as wide as D. This needs no CUDA.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gemmsmith/stages/common/divisor.hpp"

namespace gemmsmith::cuda::grouped {

struct alignas(16) Strip {
  std::uint32_t group = 0;
  std::uint32_t first_row = 0;  ///< These two are the whole group's.
  std::uint32_t rows = 0;
  std::uint32_t index = 0;  ///< It counts within the group.
};

/// A product's strips in the device's memory. A group's are adjacent.
struct StripTable {
  std::uint32_t* count = nullptr;
  Strip* strips = nullptr;
  stages::Divisor height{};

  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t strips_of(std::uint32_t rows) const {
    return rows == 0 ? 0 : (rows - 1) / height + 1;
  }
};

/// One block's tile.
struct Place {
  std::uint32_t first_row = 0;
  std::uint32_t rows = 0;  ///< It may be 0 in a cluster.
  std::uint32_t tile_n = 0;
};

struct Tiling {
  /// Tiles run down this many strips of a group before they move along N, so a wave shares its weights in L2.
  static constexpr std::uint32_t kBandStrips = 8;

  StripTable table;
  stages::Divisor tiles_n{};
  std::uint32_t cluster = 1;  ///< This many blocks take a strip's rows, and share their weights.
  std::uint32_t row_step = 8;

  /// `strip` is number `tile / tiles_n`. A group's tiles get nearly equal shares of its rows.
  [[nodiscard]] GEMMSMITH_HD constexpr Place place(std::uint32_t tile, const Strip& strip,
                                                   std::uint32_t block) const {
    const std::uint32_t strips = table.strips_of(strip.rows);
    // Memory idles until the first job is known, so the case of decode goes without the divisions below.
    if (strips * cluster == 1) return {strip.first_row, strip.rows, tile - tile / tiles_n * tiles_n.value()};
    const std::uint32_t band = strip.index / kBandStrips * kBandStrips;
    const std::uint32_t band_strips = std::min(std::uint32_t{kBandStrips}, strips - band);
    const std::uint32_t in_band = tile - (tile / tiles_n - (strip.index - band)) * tiles_n.value();
    const std::uint32_t share = stages::ceil_div(strip.rows, strips * cluster * row_step) * row_step;
    const std::uint32_t first =
        std::min(strip.rows, ((band + in_band % band_strips) * cluster + block) * share);
    return {strip.first_row + first, std::min(share, strip.rows - first), in_band / band_strips};
  }
};

/// Tiles are dealt out in turn. Those that a last wave would have come first instead, each split along K
/// among as many workers as there are to spare, so that adding up their parts delays nothing.
class Deal {
 public:
  GEMMSMITH_HD constexpr Deal(std::uint32_t tiles, stages::Divisor workers, std::uint32_t worker,
                              std::uint32_t most_parts) {
    const std::uint32_t waves = tiles / workers;
    const std::uint32_t rest = tiles - waves * workers.value();
    std::uint32_t parts = 1;
    first_ = worker;
    if (most_parts > 1 && rest != 0) {
      parts = std::min(most_parts, workers.value() / rest);
      first_ /= parts;
    }
    parts_ = worker < rest * parts ? parts : 0;
    second_ = rest + worker;
    jobs_ = waves + (parts_ != 0 ? 1 : 0);
  }

  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t jobs() const { return jobs_; }
  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t parts_of(std::uint32_t job) const {
    return job == 0 && parts_ != 0 ? parts_ : 1;
  }
  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t tile_of(std::uint32_t job, std::uint32_t workers) const {
    if (parts_ == 0) return second_ + job * workers;
    return job == 0 ? first_ : second_ + (job - 1) * workers;
  }

 private:
  std::uint32_t parts_;  ///< It is 0 if the worker has no share in the ragged wave.
  std::uint32_t first_;
  std::uint32_t second_;
  std::uint32_t jobs_;
};

}  // namespace gemmsmith::cuda::grouped
