// cuBLASLt's algorithms, and names for them that mean the same in every process.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "backends/cuda/cublaslt/operation.hpp"
#include "gemmsmith/solution.hpp"

namespace gemmsmith::cublaslt {

inline constexpr const char* kBackendName = "cublaslt";
inline constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

/// An algorithm's number and settings, in the library's own numbering of tiles, stages and cluster shapes.
struct Configuration {
  int id = 0;
  std::array<int, 8> settings{};

  bool operator==(const Configuration&) const = default;
};

/// As in `cublaslt.algo66.tile10_stages35_splitk3_reduce2_custom1_cluster3`. Settings of 0 are left out.
Solution solution_of(const Configuration& configuration);
/// Throws Unsupported for a name of any other form.
Configuration configuration_of(const Solution& solution);

struct Algorithm {
  Configuration configuration;
  cublasLtMatmulAlgo_t native;
  std::size_t workspace_bytes = 0;
  bool is_default = false;  ///< The library's first suggestion.
};

/// The library's suggestions, its default first. Those that keep partial sums in a type narrower than the
/// accumulator's are left out. Throws Unsupported if it declines the problem.
std::vector<Algorithm> suggest(cublasLtHandle_t handle, const Problem& problem, const Operation& operation);

/// Builds an algorithm from its configuration. Throws Unsupported unless it can run the problem.
Algorithm configure(cublasLtHandle_t handle, const Problem& problem, const Operation& operation,
                    const Configuration& configuration);

}  // namespace gemmsmith::cublaslt
