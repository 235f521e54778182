#include "measure/device_routes.hpp"

#include <set>

#include "core/operands.hpp"
#include "reference/groups.hpp"

namespace gemmsmith::measure {
namespace {

/// The guards hold zeros where the numbers are ids, so that one read from there names a group.
GuardedBuffer buffer_for(Platform& platform, const Problem& problem, Operand operand, std::size_t copies,
                         std::size_t offset) {
  const Extent extent = extent_of(problem, operand);
  const bool wide = operand == Operand::groups && problem.routed() && problem.experts.wide_ids;
  const std::size_t element = wide ? 8 : bytes_of(extent.type, 1);
  return {platform, static_cast<std::size_t>(extent.bytes()),
          extent.type == DType::i32 ? std::byte{0} : reference::poison_of(extent.type),
          (offset + element - 1) / element * element, copies};
}

}  // namespace

DeviceRoutes::DeviceRoutes(Platform& platform, const Problem& problem, std::size_t copies, std::size_t offset)
    : platform_(&platform),
      problem_(problem),
      groups_(buffer_for(platform, problem, Operand::groups, copies, offset)),
      router_weights_(buffer_for(platform, problem, Operand::router_weights, copies, offset)),
      expert_map_(buffer_for(platform, problem, Operand::expert_map, copies, offset)) {}

void DeviceRoutes::draw(Routing routing, std::uint64_t seed) {
  drawn_.clear();
  for (std::size_t copy = 0; copy < copies(); ++copy) {
    const auto upload = [&](const GuardedBuffer& buffer, const std::vector<std::byte>& bytes) {
      if (!bytes.empty()) platform_->copy(buffer.data(copy), bytes.data(), bytes.size());
    };
    const Routes& routes = drawn_.emplace_back(draw_routes(problem_, routing, seed + (copy << 32) + copy));
    upload(groups_, routes.groups);
    upload(router_weights_, routes.router_weights);
    upload(expert_map_, routes.expert_map);
  }
}

void DeviceRoutes::add_to(Operands& operands, std::size_t copy) const {
  operands.groups = groups_.data(copy);
  if (!problem_.routed()) return;
  operands.router_weights = router_weights_.data(copy);
  if (problem_.experts.mapped_ids != 0)
    operands.expert_map = reinterpret_cast<const std::int32_t*>(expert_map_.data(copy));
}

void DeviceRoutes::add_to(reference::Inputs& inputs, const Routes& routes) {
  inputs.groups = {routes.groups.data()};
  inputs.router_weights = {routes.router_weights.data()};
  inputs.expert_map = {routes.expert_map.data()};
}

Load DeviceRoutes::load() const {
  Load sum;
  for (const Routes& routes : drawn_) {
    reference::Inputs inputs;
    add_to(inputs, routes);
    std::vector<std::int32_t> groups = reference::groups_of(problem_, inputs);
    std::erase(groups, reference::kNoGroup);
    sum.rows += static_cast<double>(groups.size());
    sum.groups += static_cast<double>(std::set(groups.begin(), groups.end()).size());
  }
  const auto count = static_cast<double>(drawn_.size());
  return {sum.rows / count, sum.groups / count};
}

}  // namespace gemmsmith::measure
