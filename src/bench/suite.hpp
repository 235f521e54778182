#pragma once

#include <cstdint>
#include <vector>

#include "gemmsmith/device.hpp"

namespace gemmsmith::bench {

struct SuiteShape {
  std::int64_t m, n, k;

  bool operator==(const SuiteShape&) const = default;
};

/// The projections of three models, from decode to prefill. Shapes with the same weights follow each other.
std::vector<SuiteShape> llm_suite();

/// Random shapes, the same on every machine of a kind. Every second has M under 128, and one in five an N or
/// a K that is no multiple of 16. A larger `count` adds to the shapes of a smaller one.
std::vector<SuiteShape> selection_suite(DeviceKind device, std::uint64_t seed, std::size_t count);

}  // namespace gemmsmith::bench
