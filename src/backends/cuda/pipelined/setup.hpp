// From a problem to a pipelined kernel's arguments. Pure host code.
#pragma once

#include <cstddef>
#include <optional>

#include "backends/backend.hpp"
#include "backends/cuda/common/division.hpp"
#include "backends/cuda/pipelined/params.hpp"

namespace gemmsmith::cuda::pipelined {

struct Config {
  std::size_t index = 0;  ///< It is a place in `kTiles`.
  Division division{};
  bool serial = false;  ///< It makes no dependent launch, like a card before sm_90.

  [[nodiscard]] const Tile& tile() const { return kTiles.at(index); }
};

/// The problem after the pre-passes that bring its inputs within reach of this main loop, where they can.
/// Groups and experts have none.
Problem staged_form(const Problem& problem, Math math);

/// Null if this main loop can take the problem as it lies in memory, else the reason.
const char* obstacle(const Problem& problem, Math math);

/// Empty if the problem cannot be cut up that way. It is not a layer of experts.
std::optional<stages::Schedule> schedule_for(const Problem& problem, const Config& config,
                                             const Device& device);

std::size_t workspace_bytes(const Problem& problem, const Tile& tile, const stages::Schedule& schedule);

Params make_params(const experts::Product& product, const Tile& tile, const stages::Schedule& schedule,
                   const Operands& operands, const Scalars& scalars, Workspace workspace);

}  // namespace gemmsmith::cuda::pipelined
