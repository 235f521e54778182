#include "gemmsmith/buffer.hpp"

#include "core/refuse.hpp"
#include "runtime/platforms.hpp"

namespace gemmsmith {
namespace {

void check_fits(std::size_t bytes, std::size_t size) {
  if (bytes > size) refuse("bytes is {}, but the buffer holds only {}", bytes, size);
}

}  // namespace

Buffer::Buffer(const Device& device, std::size_t bytes) : size_(bytes) {
  Platform& platform = platform_of(device);
  device_ = &platform.device();
  memory_ = platform.allocate(bytes);
  if (bytes != 0) platform.fill(data(), std::byte{0}, bytes);
}

void Buffer::copy_from(const void* source, std::size_t bytes) {
  check_fits(bytes, size_);
  if (bytes != 0) platform_of(*device_).copy(data(), source, bytes);
}

void Buffer::copy_to(void* destination, std::size_t bytes) const {
  check_fits(bytes, size_);
  if (bytes != 0) platform_of(*device_).copy(destination, data(), bytes);
}

void synchronize(const Device& device) { platform_of(device).synchronize(); }

}  // namespace gemmsmith
