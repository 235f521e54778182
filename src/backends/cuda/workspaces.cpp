#include "backends/cuda/workspaces.hpp"

#include <algorithm>

#include "backends/backend.hpp"
#include "backends/cuda/small_kernels.hpp"

namespace gemmsmith::cuda {
namespace {

/// Stream order keeps the old block alive for the launches that were given it.
void* replace_in_stream_order(void* old, std::size_t bytes, cudaStream_t stream) {
  void* data = nullptr;
  check(cudaMallocAsync(&data, bytes, stream), "allocating a workspace");
  check(cudaMemsetAsync(data, 0, bytes, stream), "zeroing a workspace");
  if (old != nullptr) check(cudaFreeAsync(old, stream), "freeing a workspace");
  return data;
}

}  // namespace

struct Workspaces::Loan {
  std::shared_ptr<Workspaces> lender;
  User user;
  Block block;
};

void* Workspaces::get(cudaStream_t stream, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long capture = 0;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, &capture, &graph), "asking whether the stream captures");
  if (status == cudaStreamCaptureStatusInvalidated) check(cudaErrorStreamCaptureInvalidated, "launching");
  const bool capturing = status == cudaStreamCaptureStatusActive;
  const User user{capturing ? capture + 1 : 0, reinterpret_cast<std::uintptr_t>(stream),
                  std::this_thread::get_id()};

  std::unique_lock lock(mutex_);
  Block block = blocks_[user];
  lock.unlock();
  if (block.bytes >= bytes) return block.data;

  const RelaxedCapture relaxed;
  // A graph keeps the blocks that it outgrows; growing by half bounds their sum.
  const std::size_t size = std::max(bytes, block.bytes + block.bytes / 2);
  block =
      capturing ? lend_to(graph, user, size) : Block{replace_in_stream_order(block.data, size, stream), size};
  // Zeroing outside the graph would take a further stream, and once one has run, the driver leaves longer
  // gaps between the kernels of all the program's graphs.
  if (capturing) launch_zero(block.data, std::min(size, kWorkspaceCounterBytes), stream);
  lock.lock();
  blocks_[user] = block;
  return block.data;
}

Workspaces::Block Workspaces::take_spare(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto fit = spare_.lower_bound(bytes);
  if (fit == spare_.end()) return {};
  const Block block{fit->second, fit->first};
  spare_.erase(fit);
  return block;
}

/// The driver ends the loan once the graph, its copies and its executables are destroyed and have finished.
Workspaces::Block Workspaces::lend_to(cudaGraph_t graph, const User& user, std::size_t bytes) {
  Block block = take_spare(bytes);
  if (block.data == nullptr) {
    check(cudaMalloc(&block.data, bytes), "allocating a graph's workspace");
    block.bytes = bytes;
  }
  auto loan = std::make_unique<Loan>(Loan{shared_from_this(), user, block});
  cudaUserObject_t object = nullptr;
  check(cudaUserObjectCreate(&object, loan.get(), take_back, 1, cudaUserObjectNoDestructorSync),
        "tying a workspace to a graph");
  std::ignore = loan.release();
  check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove), "tying a workspace to a graph");
  return block;
}

/// May not call CUDA, so the block waits for the next capture instead of being freed.
void Workspaces::take_back(void* loan) {
  const std::unique_ptr<Loan> ended(static_cast<Loan*>(loan));
  Workspaces& lender = *ended->lender;
  const std::scoped_lock lock(lender.mutex_);
  lender.blocks_.erase(ended->user);
  lender.spare_.emplace(ended->block.bytes, ended->block.data);
}

}  // namespace gemmsmith::cuda
