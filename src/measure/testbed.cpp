#include "measure/testbed.hpp"

#include <algorithm>

#include "gemmsmith/error.hpp"
#include "runtime/platforms.hpp"

namespace gemmsmith::measure {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;
constexpr std::size_t kMostCopies = 4096;
constexpr std::size_t kMostKeptInputs = 64;
constexpr std::byte kWorkspacePoison{0xFF};

/// The counters are always there, whether or not a plan asks for them.
std::size_t with_counters(std::size_t bytes) { return std::max(bytes, kWorkspaceCounterBytes); }

}  // namespace

Testbed::Testbed(const Device& device)
    : platform_(&platform_of(device)), free_bytes_(platform_->free_bytes()) {}

bool Testbed::is_vendors(const Solution& solution) const {
  return std::ranges::any_of(platform_->backends(), [&](const Backend* backend) {
    return backend->is_vendor() && backend->name() == solution.backend;
  });
}

bool Testbed::is_broken() const {
  try {
    platform_->synchronize();
    return false;
  } catch (const Error&) {
    return true;
  }
}

std::shared_ptr<const Input> Testbed::input(const InputSpec& spec) {
  const auto kept = std::ranges::find_if(inputs_, [&](const auto& input) { return input->spec == spec; });
  if (kept != inputs_.end()) {
    inputs_.splice(inputs_.end(), inputs_, kept);
    return inputs_.back();
  }
  const reference::Layout& layout = spec.layout;
  make_room(layout.bytes() * spec.copies);
  GuardedBuffer buffer(*platform_, layout.bytes(), reference::poison_of(layout.type), spec.offset,
                       spec.copies);
  Image image = images_.make(layout, spec.distribution, spec.seed);
  buffer.upload(image.bytes);
  return inputs_.emplace_back(std::make_shared<Input>(Input{spec, std::move(image), std::move(buffer)}));
}

void Testbed::make_room(std::size_t bytes) {
  const std::size_t limit = std::min(free_bytes_ / 4, (is_gpu() ? 8192 : 1024) * kMebibyte);
  for (const auto& input : inputs_) bytes += input->buffer.allocated_bytes();
  for (auto oldest = inputs_.begin();
       oldest != inputs_.end() && (bytes > limit || inputs_.size() >= kMostKeptInputs);) {
    if (oldest->use_count() > 1) {
      ++oldest;
      continue;
    }
    bytes -= (*oldest)->buffer.allocated_bytes();
    oldest = inputs_.erase(oldest);
  }
}

std::size_t Testbed::cold_bytes() const {
  const Device& hardware = device();
  if (is_gpu())
    return std::max<std::size_t>(256 * kMebibyte, std::max(4 * hardware.l2_bytes, 2 * hardware.l3_bytes));
  return 2 * (hardware.l3_bytes + hardware.l2_bytes * hardware.compute_units);
}

std::size_t Testbed::cold_copies(std::size_t bytes, std::size_t least_on_gpu) const {
  if (bytes == 0) return 1;
  const std::size_t wanted = std::max((cold_bytes() + bytes - 1) / bytes, is_gpu() ? least_on_gpu : 1);
  return std::max<std::size_t>(1, std::min({wanted, kMostCopies, free_bytes_ / 4 / bytes}));
}

void Testbed::flush_cache() {
  const std::size_t half = cold_bytes() / 2;
  if (!flusher_) {
    flusher_ = platform_->allocate(2 * half);
    platform_->fill(flusher_.get(), std::byte{1}, half);
  }
  platform_->copy(flusher_.get() + half, flusher_.get(), half);
}

std::byte* Testbed::workspace(std::size_t bytes) {
  if (!workspace_ || workspace_->bytes() < bytes) {
    workspace_ = GuardedBuffer(*platform_, with_counters(bytes), kWorkspacePoison);
    platform_->fill(workspace_->data(), std::byte{0}, kWorkspaceCounterBytes);
  }
  return workspace_->data();
}

std::byte* Testbed::poisoned_workspace(std::size_t bytes) {
  std::byte* data = workspace(bytes);
  platform_->fill(data + kWorkspaceCounterBytes, kWorkspacePoison,
                  with_counters(bytes) - kWorkspaceCounterBytes + GuardedBuffer::kGuardBytes);
  return data;
}

std::optional<std::string> Testbed::find_workspace_fault(std::size_t bytes) {
  const std::byte* data = workspace(bytes);
  const auto is_intact = [&](const std::byte* guard) {
    return holds_only(*platform_, guard, GuardedBuffer::kGuardBytes, kWorkspacePoison);
  };
  std::optional<std::string> fault;
  if (!is_intact(data - GuardedBuffer::kGuardBytes) || !is_intact(data + with_counters(bytes))) {
    fault = "memory outside the workspace was written";
  } else if (!holds_only(*platform_, data, kWorkspaceCounterBytes, std::byte{0})) {
    fault = "the workspace's counters were not left zero";
  }
  if (fault) workspace_.reset();
  return fault;
}

const std::byte* Testbed::download(const GuardedBuffer& buffer) {
  if (staging_.size() < buffer.bytes()) {
    staging_.clear();
    staging_.resize(buffer.bytes());
  }
  if (buffer.bytes() > 0) platform_->copy(staging_.data(), buffer.data(), buffer.bytes());
  return staging_.data();
}

}  // namespace gemmsmith::measure
