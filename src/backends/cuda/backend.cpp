#include "backends/cuda/backend.hpp"

#include <array>
#include <utility>

#include "backends/cuda/candidates.hpp"
#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/direct/family.hpp"
#include "backends/cuda/generic/family.hpp"
#include "backends/cuda/grouped/family.hpp"
#include "backends/cuda/pipelined/family.hpp"
#include "backends/cuda/prefetch/launcher.hpp"
#include "backends/cuda/router/family.hpp"
#include "backends/cuda/sm90/family.hpp"
#include "backends/cuda/standing.hpp"
#include "gemmsmith/error.hpp"
#include "model/calibrated.hpp"

namespace gemmsmith::cuda {
namespace {

// One for each family. It gives null if the kernel belongs to another. The device is current while it runs,
// but not yet in `launch`.
#ifdef GEMMSMITH_WITH_SM90
constexpr std::array kBinders = {router::bind, grouped::bind,   direct::bind,
                                 sm90::bind,   pipelined::bind, generic::bind};
#else
constexpr std::array kBinders = {router::bind, direct::bind, pipelined::bind, generic::bind};
#endif

class CudaBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return kBackendName; }
  [[nodiscard]] Features features() const override { return generic::kFeatures; }

  [[nodiscard]] std::vector<Candidate> candidates(const Problem& problem,
                                                  const Device& device) const override {
    return own_candidates(problem, device, model::hopper_figures(device));
  }

  [[nodiscard]] Solution best(const Problem& problem, const Device& device) const override {
    return own_best(problem, device, model::hopper_figures(device));
  }

  [[nodiscard]] bool keeps_up(const Problem& problem, const Solution& best,
                              const Device& device) const override {
    return cuda::keeps_up(problem, best, device);
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& device) const override {
    const DeviceGuard guard(device.index);
    for (const auto binder : kBinders) {
      if (auto launcher = binder(problem, solution, device)) return launcher;
    }
    throw Unsupported("the cuda back end has no kernel named '" + solution.kernel + "'");
  }

#ifdef GEMMSMITH_WITH_SM90
  [[nodiscard]] std::unique_ptr<const Launcher> bind_with_prologue(const Problem& problem,
                                                                   const Solution& solution,
                                                                   const Device& device) const override {
    if (!problem.routed()) return nullptr;
    const DeviceGuard guard(device.index);
    return grouped::bind(problem, solution, device);
  }

  [[nodiscard]] std::unique_ptr<const Launcher> with_prefetch(
      const Problem& problem, const Device& device, std::unique_ptr<const Launcher> launcher) const override {
    return prefetch::with_prefetch(problem, device, std::move(launcher));
  }
#endif
};

}  // namespace

const Backend& own_backend() {
  static const CudaBackend backend;
  return backend;
}

}  // namespace gemmsmith::cuda
