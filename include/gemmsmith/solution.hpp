#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/export.hpp"

namespace gemmsmith {

/// A run-time setting of a kernel: lower-case letters, then a number unless it is a switch.
struct Knob {
  std::string name;
  std::optional<int> value = std::nullopt;

  auto operator<=>(const Knob&) const = default;
};

/// A back end, a kernel and its knobs, named `backend.kernel[.knob_knob...]`, as in
/// `cuda.tiled_128x256x64.stages4_group8_alongn`.
struct GEMMSMITH_API Solution {
  std::string backend;
  std::string kernel;
  std::vector<Knob> knobs = {};

  /// The knob's number, 1 for a switch that is present, `fallback` if it is absent.
  [[nodiscard]] int knob(std::string_view knob_name, int fallback = 0) const;
  [[nodiscard]] std::string name() const;
  /// Checks the spelling only. Making a Plan checks that the kernel and the knobs exist.
  static Solution parse(std::string_view name);

  auto operator<=>(const Solution&) const = default;
};

}  // namespace gemmsmith
