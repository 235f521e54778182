// Which kernel runs a problem and how, and the name of that. Pure host code.
#pragma once

#include <optional>
#include <string>

#include "backends/hip/kernels/instances.hpp"
#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/solution.hpp"
#include "gemmsmith/stages/common/schedule.hpp"

namespace gemmsmith::hip {

inline constexpr const char* kBackendName = "hip";

#define GEMMSMITH_LIST(arithmetic, m, n) Instance{Arithmetic::arithmetic, m, n},
inline constexpr std::array kInstances{GEMMSMITH_HIP_INSTANCES(GEMMSMITH_LIST)};
#undef GEMMSMITH_LIST

/// At most one of the first three knobs is set. With none, each tile has a block of its own.
struct Config {
  Instance instance;
  int split_k = 1;
  bool stream_k = false;
  bool persistent = false;
  int group = 1;     ///< Tiles of M in a band.
  int chiplets = 1;  ///< Whose blocks get neighbouring tiles.
};

bool can_run(const Instance& instance, const Problem& problem, Target target);

/// The kernel most like that of a layer's first product which can run its second, whose types may differ.
Instance instance_for_down(const Instance& up, const Problem& down, Target target);

/// Empty if the problem cannot be cut up that way. The problem is not empty. A layer of experts gets the
/// schedule of its first product under even routing.
std::optional<stages::Schedule> schedule_for(const Problem& problem, const Config& config,
                                             const Device& device);

/// In the code object.
std::string symbol_of(const Instance& instance);

Solution to_solution(const Config& config);
/// Throws Unsupported, with the reason, unless the solution can run the problem.
Config to_config(const Solution& solution, const Problem& problem, const Device& device);

}  // namespace gemmsmith::hip
