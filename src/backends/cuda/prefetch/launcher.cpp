#include "backends/cuda/prefetch/launcher.hpp"

#include <utility>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/prefetch/branch.hpp"
#include "backends/cuda/prefetch/pattern.hpp"
#include "backends/cuda/prefetch/relay.hpp"
#include "core/prologue.hpp"

namespace gemmsmith::cuda::prefetch {
namespace {

class PrefetchingLauncher final : public Launcher {
 public:
  PrefetchingLauncher(const Problem& problem, Device device, std::unique_ptr<const Launcher> inner)
      : product_(after_prologue(problem)),
        device_(std::move(device)),
        inner_(std::move(inner)),
        relayable_bytes_(problem.prologue.empty() ? contiguous_bytes(problem) : 0) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return inner_->workspace_bytes(); }
  [[nodiscard]] bool uses_counters() const override { return inner_->uses_counters(); }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const stages::Capture capture = stages::capture_of(native(stream));
    if (capture.tail != nullptr) {
      const DeviceGuard guard(device_.index);
      request_relay(capture, operands.b, relayable_bytes_);
      add_branch(capture, product_, device_, operands.b);
    }
    inner_->launch(operands, scalars, workspace, stream);
  }

 private:
  Problem product_;
  Device device_;
  std::unique_ptr<const Launcher> inner_;
  std::int64_t relayable_bytes_;  ///< There are none behind a prologue, which looks ahead by itself.
};

}  // namespace

std::unique_ptr<const Launcher> with_prefetch(const Problem& problem, const Device& device,
                                              std::unique_ptr<const Launcher> inner) {
  if (!is_hopper(device) || contiguous_bytes(problem) == 0) return inner;
  return std::make_unique<PrefetchingLauncher>(problem, device, std::move(inner));
}

}  // namespace gemmsmith::cuda::prefetch
