// A grouped problem's routings on a device.
#pragma once

#include <vector>

#include "measure/guarded_buffer.hpp"
#include "measure/routing.hpp"
#include "reference/oracle.hpp"

namespace gemmsmith::measure {

/// Each copy holds a routing of its own.
class DeviceRoutes {
 public:
  /// Each pointer lies `offset` bytes past a multiple of 256, or as few more as its type needs.
  DeviceRoutes(Platform& platform, const Problem& problem, std::size_t copies, std::size_t offset);

  /// Draws every copy anew, and leaves the addresses as they are.
  void draw(Routing routing, std::uint64_t seed);

  [[nodiscard]] std::size_t copies() const { return groups_.copies(); }
  void add_to(Operands& operands, std::size_t copy) const;
  /// Adds the first copy, which stays valid until the next `draw`.
  void add_to(reference::Inputs& inputs) const { add_to(inputs, drawn_.at(0)); }
  /// The mean over the copies.
  [[nodiscard]] Load load() const;

 private:
  static void add_to(reference::Inputs& inputs, const Routes& routes);

  Platform* platform_;
  Problem problem_;
  std::vector<Routes> drawn_;
  GuardedBuffer groups_;
  GuardedBuffer router_weights_;
  GuardedBuffer expert_map_;
};

}  // namespace gemmsmith::measure
