#include "backends/cuda/platform/scratch_pool.hpp"

#include <utility>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::cuda {
namespace {

/// Room for a few graphs. A graph that allocates starts its kernels later, and cannot be cloned or nested.
constexpr std::size_t kGraphBudget = std::size_t{64} << 20;
/// The driver's pools grow in steps of this size.
constexpr std::size_t kPoolStep = std::size_t{32} << 20;

}  // namespace

std::shared_ptr<std::byte> ScratchPool::borrow(cudaStream_t stream, std::size_t bytes) {
  const CaptureState capture = capture_state(stream);
  const RelaxedCapture relaxed;
  void* data = nullptr;
  if (capture.graph == nullptr) {
    free_spares(stream);
    check(cudaMallocFromPoolAsync(&data, bytes, pool_for(bytes), stream), "allocating a workspace");
  } else if (void* const own = lend_to_graph(capture, stream, bytes)) {
    return {std::shared_ptr<void>(), static_cast<std::byte*>(own)};
  } else {
    check(cudaMallocAsync(&data, bytes, stream), "allocating a graph's workspace");
  }
  return {static_cast<std::byte*>(data), [stream, device = device_](std::byte* borrowed) {
            const DeviceGuard guard(device);
            const RelaxedCapture again;
            cudaFreeAsync(borrowed, stream);
          }};
}

/// The pool keeps room for the largest workspace so far, and returns the rest at the next synchronisation.
cudaMemPool_t ScratchPool::pool_for(std::size_t bytes) {
  const std::scoped_lock lock(pool_mutex_);
  if (pool_ == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device_};
    check(cudaMemPoolCreate(&pool_, &properties), "creating a pool for workspaces");
  }
  if (bytes > kept_bytes_) {
    kept_bytes_ = stages::round_up(bytes, kPoolStep);
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes_),
          "sizing the pool for workspaces");
  }
  return pool_;
}

void* ScratchPool::lend_to_graph(const CaptureState& capture, cudaStream_t stream, std::size_t bytes) {
  const User user{capture.id, stream, std::this_thread::get_id()};
  std::unique_lock lock(mutex_);
  const auto known = lent_.find(user);
  Block block = known != lent_.end() ? known->second : Block{};
  if (block.bytes >= bytes) return block.data;
  if (const auto spare = spares_.lower_bound(bytes); spare != spares_.end()) {
    block = {spare->second, spare->first};
    spares_.erase(spare);
    lock.unlock();
  } else {
    // A graph keeps the blocks that it outgrows; growing by half bounds their sum.
    block.bytes = std::max(bytes, block.bytes + block.bytes / 2);
    if (graph_bytes_ + block.bytes > kGraphBudget) return nullptr;
    lock.unlock();
    check(cudaMalloc(&block.data, block.bytes), "allocating a graph's workspace");
    const std::scoped_lock counting(mutex_);
    graph_bytes_ += block.bytes;
  }
  when_graph_is_gone(capture.graph, [this, user, block] {
    const std::scoped_lock returning(mutex_);
    lent_.erase(user);
    spares_.emplace(block.bytes, block.data);
  });
  lock.lock();
  lent_[user] = block;
  return block.data;
}

/// Unlike `cudaFree`, this does not wait for the device.
void ScratchPool::free_spares(cudaStream_t stream) {
  std::unique_lock lock(mutex_);
  const auto spares = std::exchange(spares_, {});
  for (const auto& [bytes, data] : spares) graph_bytes_ -= bytes;
  lock.unlock();
  for (const auto& [bytes, data] : spares) check(cudaFreeAsync(data, stream), "freeing a graph's workspace");
}

}  // namespace gemmsmith::cuda
