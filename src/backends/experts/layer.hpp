// A layer of experts as unfused steps, which every back end can run: sort, gather, grouped product, activate,
// quantise, grouped product, combine. The host never reads the routing.
#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "backends/backend.hpp"
#include "backends/experts/groups.hpp"
#include "backends/experts/passes.hpp"
#include "backends/quantizer.hpp"

namespace gemmsmith::experts {

using Pass = std::variant<SortSlots, GatherTokens, ActivateSums, Quantizer, CombineSlots>;

/// What a back end contributes.
struct Steps {
  /// These two get products that are grouped by offsets and not empty. Their launchers use no counters.
  std::function<std::unique_ptr<const Launcher>(const Product&)> bind_up;
  std::function<std::unique_ptr<const Launcher>(const Product&)> bind_down;
  std::function<void(const Pass&, Stream)> run;
};

/// The `seam` of a layer's first product. It is 0 for any other problem.
std::int64_t seam_of(const Problem& problem);

/// `layer` has no prologue. The launcher keeps `steps.run`.
std::unique_ptr<const Launcher> compose_layer(const Problem& layer, Steps steps);

}  // namespace gemmsmith::experts
