#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tune/testbed.hpp"

namespace gemmsmith::tune {

/// The nearest thing to a problem that the vendor's library runs.
struct Peer {
  Problem problem;
  std::vector<Candidate> candidates{};  ///< Its default choice first.
  std::vector<std::string> notes{};     ///< How `problem` differs from ours.
};

/// A gated problem becomes a plain product, which `silu_and_mul` has to follow.
std::optional<Peer> find_peer(const Testbed& testbed, const Problem& problem);

}  // namespace gemmsmith::tune
