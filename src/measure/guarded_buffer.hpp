#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "backends/platform.hpp"

namespace gemmsmith::measure {

/// Copies of one array in device memory, with a guard zone before and after each.
class GuardedBuffer {
 public:
  static constexpr std::size_t kGuardBytes = 4096;

  /// Everything starts as `poison`. Each copy lies `offset` bytes past a multiple of 256.
  GuardedBuffer(Platform& platform, std::size_t bytes, std::byte poison, std::size_t offset = 0,
                std::size_t copies = 1);

  /// `copy` wraps around, so that callers can rotate through the copies.
  [[nodiscard]] std::byte* data(std::size_t copy = 0) const {
    return memory_.get() + kGuardBytes + offset_ + copy % copies_ * stride_;
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::size_t copies() const { return copies_; }
  [[nodiscard]] std::size_t allocated_bytes() const { return copies_ * stride_ + kGuardBytes; }

  void poison();
  /// Fills every copy with `image`, repeated if it is shorter.
  void upload(std::span<const std::byte> image);
  /// Makes every copy equal to the first.
  void replicate();
  /// Whether the first copy's guard zones still hold the poison.
  [[nodiscard]] bool guards_are_intact() const;

 private:
  Platform* platform_;
  std::size_t bytes_;
  std::size_t offset_;
  std::size_t copies_;
  std::size_t stride_;
  std::byte poison_;
  std::shared_ptr<std::byte> memory_;
};

/// Whether every one of these bytes of device memory holds `value`.
bool holds_only(Platform& platform, const std::byte* data, std::size_t bytes, std::byte value);

}  // namespace gemmsmith::measure
