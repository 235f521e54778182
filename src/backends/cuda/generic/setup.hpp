// From a problem to the generic kernel's arguments. Pure host code.
#pragma once

#include <cstddef>
#include <optional>

#include "backends/backend.hpp"
#include "backends/cuda/generic/kernels.hpp"
#include "gemmsmith/device.hpp"

namespace gemmsmith::cuda::generic {

struct Config {
  Tile tile = kLargeTile;
  int split_k = 1;
  bool stream_k = false;
  bool restaged = false;  ///< A pre-pass converts the inputs once, rather than every block as it loads them.
};

/// The fastest arithmetic that holds both inputs exactly, or as closely as the problem allows.
Arithmetic arithmetic_for(const Problem& problem);

Route route_for(const Problem& problem, Side side);

/// `problem` with every input that would be converted on load in the form that is copied, where a pre-pass
/// can give it that. The results are the same, bit for bit.
Problem staged_form(const Problem& problem);

/// Empty if the problem cannot be cut up that way. It is not a layer of experts.
std::optional<stages::Schedule> schedule_for(const Problem& problem, const Config& config,
                                             const Device& device);

std::size_t workspace_bytes(const Problem& problem, const Tile& tile, const stages::Schedule& schedule);

Params make_params(const experts::Product& product, const stages::Schedule& schedule,
                   const Operands& operands, const Scalars& scalars, Workspace workspace);

}  // namespace gemmsmith::cuda::generic
