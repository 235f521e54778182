#include "backends/cuda/prepass/launcher.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/elementwise/small_kernels.hpp"
#include "backends/cuda/prepass/kernels.hpp"

namespace gemmsmith::cuda {
namespace {

class RestagingLauncher final : public Launcher {
 public:
  RestagingLauncher(Staging staging, const Problem& staged, std::unique_ptr<const Launcher> inner)
      : staging_(std::move(staging)),
        inner_(std::move(inner)),
        inner_reads_early_(staged.weights_are_fixed() &&
                           std::ranges::count(staging_.passes(), Side::b, &Staging::Pass::side) != 0) {
    check(cudaGetDevice(&device_), "asking for the current GPU");
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return staging_.workspace_bytes(); }
  [[nodiscard]] bool uses_counters() const override { return inner_->uses_counters(); }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    for (const Staging::Pass& pass : staging_.passes()) {
      convert(staging_.conversion(pass, operands, workspace.start), native(stream));
    }
    if (inner_reads_early_) launch_spacer(native(stream));
    inner_->launch(staging_.staged_operands(operands, workspace.start), scalars, workspace, stream);
  }

 private:
  Staging staging_;
  std::unique_ptr<const Launcher> inner_;
  bool inner_reads_early_;
  int device_ = 0;
};

}  // namespace

std::unique_ptr<const Launcher> with_restaging(const Problem& original, const Problem& staged,
                                               std::unique_ptr<const Launcher> inner) {
  Staging staging(original, staged, inner->workspace_bytes());
  if (staging.passes().empty()) return inner;
  return std::make_unique<RestagingLauncher>(std::move(staging), staged, std::move(inner));
}

}  // namespace gemmsmith::cuda
