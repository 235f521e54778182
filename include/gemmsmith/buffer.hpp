#pragma once

#include <cstddef>
#include <memory>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.hpp"

namespace gemmsmith {

/// Memory on any device, for programs that have no allocator of their own. Copies of a Buffer share it.
class GEMMSMITH_API Buffer {
 public:
  /// Zeroed and aligned to 256 bytes, as a Plan's workspace must be.
  Buffer(const Device& device, std::size_t bytes);

  [[nodiscard]] void* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// The other side is host memory or the same device's. Both follow the null stream's work, and have
  /// finished when they return.
  void copy_from(const void* source, std::size_t bytes);
  void copy_to(void* destination, std::size_t bytes) const;

 private:
  const Device* device_ = nullptr;
  std::shared_ptr<std::byte> memory_;
  std::size_t size_;
};

/// Waits for all work on the device, and throws Error if a kernel failed.
GEMMSMITH_API void synchronize(const Device& device);

}  // namespace gemmsmith
