#include "backends/hip/workspaces.hpp"

#include <algorithm>

#include "backends/backend.hpp"

namespace gemmsmith::hip {

void* Workspaces::get(Stream stream, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  int status = 0;
  unsigned long long capture = 0;
  // The null stream cannot capture.
  if (stream != nullptr)
    check(runtime().StreamGetCaptureInfo(stream, &status, &capture), "asking whether the stream captures");

  const std::scoped_lock lock(mutex_);
  Block& block = latest_[{status == kCaptureActive ? capture + 1 : 0, stream, std::this_thread::get_id()}];
  if (block.bytes >= bytes) return block.data;
  // Doubling bounds the sum of the blocks that were outgrown.
  const std::size_t size = std::max(bytes, 2 * block.bytes);
  const RelaxedCapture relaxed;
  void* const data = all_.emplace_back(allocate(size)).get();
  // On a stream of its own, so that a graph does not do it at every replay.
  fill(data, std::byte{0}, std::min(size, kWorkspaceCounterBytes), make_stream().get());
  block = {data, size};
  return data;
}

}  // namespace gemmsmith::hip
