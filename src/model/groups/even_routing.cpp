#include "model/groups/even_routing.hpp"

#include <algorithm>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::model {
namespace {

/// With a map, the other ids belong to other devices.
std::int64_t local_slots(const Problem& layer) {
  const std::int64_t slots = layer.m * layer.experts.top;
  return layer.experts.mapped_ids > layer.batch ? slots * layer.batch / layer.experts.mapped_ids : slots;
}

Problem spread(Problem product, std::int64_t rows) {
  product.grouping = Grouping::none;
  product.batch = std::max<std::int64_t>(std::min(product.batch, rows), 1);
  product.m = std::max<std::int64_t>(stages::ceil_div(rows, product.batch), 1);
  product.n = std::max<std::int64_t>(product.n, 1);
  product.a.batch_stride = product.a.ld;
  return product;
}

}  // namespace

Estimate& Estimate::operator+=(const Estimate& other) {
  for (const auto part :
       {&TimeParts::arithmetic, &TimeParts::shared_memory, &TimeParts::cache, &TimeParts::memory,
        &TimeParts::launch, &TimeParts::split, &TimeParts::prepass, &TimeParts::output}) {
    parts.*part += other.parts.*part;
  }
  us += other.us;
  return *this;
}

EvenProducts even_products(const Problem& problem) {
  if (!problem.grouped()) return {problem};
  if (!problem.routed()) return {spread(problem, problem.m * problem.token_batch())};
  Problem up = up_product(problem);
  up.epilogue = {};
  up.d.type = DType::f32;
  return {spread(up, local_slots(problem)), spread(down_product(problem), local_slots(problem))};
}

Estimate estimate_passes(const Problem& problem, const Device& device) {
  constexpr double kBytesPerUsAtOneGbps = 0.5e3;
  if (!problem.grouped()) return {};
  const double each_us = device.kind == DeviceKind::cpu ? 1 : 3;
  if (!problem.routed()) return {{.launch = each_us}, each_us};
  const double launch_us = each_us * (problem.a_scales.kind == Scaling::none ? 6 : 7);
  const auto bytes = [](DType type, std::int64_t count) {
    return static_cast<double>(bytes_of(type, count));
  };
  const double bytes_a_slot = 2 * bytes(problem.a.type, problem.k) + bytes(DType::f32, problem.n) +
                              bytes(problem.d.type, problem.hidden_columns() + problem.k);
  const double moving_us = bytes_a_slot * static_cast<double>(local_slots(problem)) /
                           (kBytesPerUsAtOneGbps * std::max(device.memory_gbps, 1.0));
  return {{.launch = launch_us, .prepass = moving_us}, launch_us + moving_us};
}

}  // namespace gemmsmith::model
