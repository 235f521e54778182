#pragma once

#include <optional>
#include <string>
#include <vector>

#include "measure/testbed.hpp"

namespace gemmsmith::bench {

/// The nearest thing to a problem that the vendor's library runs.
struct Peer {
  Problem problem;
  std::vector<Candidate> candidates{};  ///< The vendor's default choice comes first.
  std::vector<std::string> notes{};     ///< How `problem` differs from ours.
};

/// A gated problem becomes a plain GEMM, which `silu_and_mul` has to follow.
std::optional<Peer> find_peer(const measure::Testbed& testbed, const Problem& problem);

}  // namespace gemmsmith::bench
