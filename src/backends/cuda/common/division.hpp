// How the `mma.sync` families share a problem's tiles out among blocks. Pure host code.
#pragma once

#include <optional>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/stages/common/schedule.hpp"

namespace gemmsmith::cuda {

struct TileShape {
  int m;
  int n;
  int k;                          ///< A step is this deep.
  int resident = 1;               ///< A multiprocessor holds this many blocks.
  int counters = 1;               ///< A tile whose K is split takes this many in the workspace.
  bool splits_last_wave = false;  ///< `split_k` applies only to the tiles that fill no whole wave.
};

struct Division {
  int split_k = 1;
  bool stream_k = false;

  [[nodiscard]] bool splits() const { return split_k != 1 || stream_k; }
};

/// Empty if the problem cannot be cut up that way. It is not a layer of experts.
std::optional<stages::Schedule> divide(const Problem& problem, const TileShape& tile,
                                       const Division& division, const Device& device);

}  // namespace gemmsmith::cuda
