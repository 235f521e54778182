// The memory that a launch works in.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gemmsmith::stages {

/// Kernels that split K count the parts in this first stretch of a workspace, and leave it zero.
inline constexpr std::int64_t kCounterBytes = 65536;

/// Only the counters must be zero before a launch. Where they are kept elsewhere, the rest may hold anything,
/// and so can come from an allocator for the length of one launch.
struct Workspace {
  std::byte* start;
  std::uint32_t* counters;

  Workspace(void* memory) : Workspace(memory, memory) {}
  Workspace(void* memory, void* zeroed)
      : start(static_cast<std::byte*>(memory)), counters(static_cast<std::uint32_t*>(zeroed)) {}

  /// What lies behind the counters' place.
  [[nodiscard]] std::byte* data() const { return start != nullptr ? start + kCounterBytes : nullptr; }
};

}  // namespace gemmsmith::stages
