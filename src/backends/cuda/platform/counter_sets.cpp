#include "backends/cuda/platform/counter_sets.hpp"

#include "backends/backend.hpp"
#include "backends/cuda/elementwise/small_kernels.hpp"

namespace gemmsmith::cuda {
namespace {

/// They fill 2 MB, the least that the driver allocates.
constexpr int kSetsAtOnce = 32;
constexpr int kMostSets = 256;
/// Nothing tells when a stream is destroyed, so streams never return their sets.
constexpr int kMostStreams = 96;

}  // namespace

void* CounterSets::find(cudaStream_t stream) {
  const CaptureState capture = capture_state(stream);
  const bool captured = capture.graph != nullptr;
  User user{capture.id + 1, reinterpret_cast<std::uintptr_t>(stream)};
  // One handle stands for every thread's own stream.
  if (captured && stream == cudaStreamPerThread) return nullptr;
  if (!captured) {
    user.first = 0;
    check(cudaStreamGetId(stream, &user.second), "asking for the stream's identifier");
  }
  if (void* const set = known(user)) return set;

  const std::scoped_lock assigning(assigning_);
  if (void* const set = known(user)) return set;
  void* const set = captured || streams_ < kMostStreams ? take_spare() : nullptr;
  if (set == nullptr) return nullptr;
  // Zeroing outside a graph would take a further stream, and once one has run, the driver leaves longer gaps
  // between the kernels of all the program's graphs.
  launch_zero(set, kWorkspaceCounterBytes, stream);
  if (captured) {
    when_graph_is_gone(capture.graph, [this, user, set] {
      const std::scoped_lock returning(mutex_);
      assigned_.erase(user);
      spares_.push_back(set);
    });
  } else {
    ++streams_;
  }
  const std::scoped_lock lock(mutex_);
  return assigned_[user] = set;
}

void* CounterSets::known(const User& user) {
  const std::scoped_lock lock(mutex_);
  const auto found = assigned_.find(user);
  return found != assigned_.end() ? found->second : nullptr;
}

void* CounterSets::take_spare() {
  std::unique_lock lock(mutex_);
  if (spares_.empty()) {
    if (sets_ == kMostSets) return nullptr;
    lock.unlock();
    const RelaxedCapture relaxed;
    void* memory = nullptr;
    if (cudaMalloc(&memory, kSetsAtOnce * kWorkspaceCounterBytes) != cudaSuccess) {
      cudaGetLastError();
      return nullptr;
    }
    sets_ += kSetsAtOnce;
    lock.lock();
    for (int set = 0; set < kSetsAtOnce; ++set)
      spares_.push_back(static_cast<std::byte*>(memory) + set * kWorkspaceCounterBytes);
  }
  void* const set = spares_.back();
  spares_.pop_back();
  return set;
}

}  // namespace gemmsmith::cuda
