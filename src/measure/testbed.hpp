#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "measure/guarded_buffer.hpp"
#include "measure/test_data.hpp"

namespace gemmsmith::measure {

struct InputSpec {
  reference::Layout layout{};
  Distribution distribution{};
  std::uint64_t seed = 0;
  std::size_t offset = 0;
  std::size_t copies = 1;

  bool operator==(const InputSpec&) const = default;
};

/// An operand on the device, and its image for the oracle.
struct Input {
  InputSpec spec;
  Image image;
  GuardedBuffer buffer;
};

/// What the problems measured on one device share: their inputs, a workspace, and the means to keep weights
/// out of the cache. One thread uses it at a time.
class Testbed {
 public:
  explicit Testbed(const Device& device);

  [[nodiscard]] Platform& platform() const { return *platform_; }
  [[nodiscard]] const Device& device() const { return platform_->device(); }
  [[nodiscard]] bool is_gpu() const { return device().kind != DeviceKind::cpu; }
  [[nodiscard]] bool is_vendors(const Solution& solution) const;
  /// A GPU stays unusable for the rest of the process once a kernel has crashed.
  [[nodiscard]] bool is_broken() const;

  /// Inputs that were used lately are kept for the next problem.
  std::shared_ptr<const Input> input(const InputSpec& spec);

  /// Copies of weights of this size to rotate through, so that each has left the cache when its turn comes.
  [[nodiscard]] std::size_t cold_copies(std::size_t bytes, std::size_t least_on_gpu = 10) const;
  /// Outside a graph, the rotation goes on from launch to launch, whoever makes them.
  std::size_t next_copy() { return ++copy_; }
  void flush_cache();

  /// One workspace serves every plan. A larger size than before moves it.
  std::byte* workspace(std::size_t bytes);
  /// Poisons all that a plan may not rely on, and a guard zone behind the `bytes` that it asked for.
  std::byte* poisoned_workspace(std::size_t bytes);
  /// What a launch did wrong to a `poisoned_workspace`, which is fit for use again afterwards.
  std::optional<std::string> find_workspace_fault(std::size_t bytes);

  /// Returns a host copy, which is valid until the next call.
  const std::byte* download(const GuardedBuffer& buffer);

 private:
  [[nodiscard]] std::size_t cold_bytes() const;
  void make_room(std::size_t bytes);

  Platform* platform_;
  std::size_t free_bytes_;
  std::size_t copy_ = 0;
  ImageMaker images_;
  std::list<std::shared_ptr<const Input>> inputs_;  ///< The most recently used is last.
  std::optional<GuardedBuffer> workspace_;
  std::shared_ptr<std::byte> flusher_;
  std::vector<std::byte> staging_;
};

}  // namespace gemmsmith::measure
