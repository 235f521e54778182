#include "measure/guarded_buffer.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace gemmsmith::measure {
namespace {

/// Repeats the first `filled` bytes up to `total`, doubling with each copy.
void repeat(Platform& platform, std::byte* data, std::size_t filled, std::size_t total) {
  for (; filled < total; filled *= 2) platform.copy(data + filled, data, std::min(filled, total - filled));
}

}  // namespace

GuardedBuffer::GuardedBuffer(Platform& platform, std::size_t bytes, std::byte poison, std::size_t offset,
                             std::size_t copies)
    : platform_(&platform),
      bytes_(bytes),
      offset_(offset),
      copies_(copies),
      stride_(kGuardBytes + (offset + bytes + 255) / 256 * 256),
      poison_(poison),
      memory_(platform.allocate(allocated_bytes())) {
  this->poison();
}

void GuardedBuffer::poison() { platform_->fill(memory_.get(), poison_, allocated_bytes()); }

void GuardedBuffer::upload(std::span<const std::byte> image) {
  if (image.empty()) return;
  platform_->copy(data(), image.data(), std::min(image.size(), bytes_));
  repeat(*platform_, data(), image.size(), bytes_);
  replicate();
}

void GuardedBuffer::replicate() { repeat(*platform_, memory_.get(), stride_, copies_ * stride_); }

bool GuardedBuffer::guards_are_intact() const {
  return holds_only(*platform_, data() - kGuardBytes, kGuardBytes, poison_) &&
         holds_only(*platform_, data() + bytes_, kGuardBytes, poison_);
}

bool holds_only(Platform& platform, const std::byte* data, std::size_t bytes, std::byte value) {
  std::vector<std::byte> found(bytes);
  platform.copy(found.data(), data, bytes);
  return found[0] == value && std::memcmp(found.data(), found.data() + 1, bytes - 1) == 0;
}

}  // namespace gemmsmith::measure
