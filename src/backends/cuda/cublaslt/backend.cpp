#include "backends/cuda/cublaslt/backend.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "backends/cuda/candidates.hpp"
#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/cublaslt/composition.hpp"
#include "backends/cuda/cublaslt/launcher.hpp"
#include "backends/cuda/prepass/launcher.hpp"
#include "backends/cuda/standing.hpp"
#include "gemmsmith/error.hpp"
#include "model/calibrated.hpp"

namespace gemmsmith::cublaslt {
namespace {

/// The library leaves bare sums, and a kernel of ours applies the epilogue.
constexpr const char* kUnfused = "unfused";

class VendorBackend final : public Backend {
 public:
  explicit VendorBackend(int device) : device_(device) {}

  [[nodiscard]] std::string_view name() const override { return kBackendName; }
  [[nodiscard]] bool is_vendor() const override { return true; }
  [[nodiscard]] Features features() const override { return kComposedFeatures; }

  /// Compositions are listed only where they stand a chance against our own kernels.
  [[nodiscard]] std::vector<Candidate> candidates(const Problem& problem,
                                                  const Device& device) const override {
    return offers(
        problem,
        !cuda::keeps_up(problem, cuda::own_best(problem, device, model::hopper_figures(device)), device));
  }

  [[nodiscard]] std::optional<Solution> default_choice(const Problem& problem) const override {
    std::vector<Candidate> all = offers(problem, true);
    return all.empty() ? std::nullopt : std::optional(std::move(all.front().solution));
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& /*device*/) const override {
    Solution call = solution;
    const bool unfused = std::erase(call.knobs, Knob{kUnfused}) != 0;
    const Configuration configuration = configuration_of(call);
    const cuda::DeviceGuard guard(device_);
    const cuda::RelaxedCapture relaxed;
    const Problem plain = with_unpacked_weights(problem);
    auto launcher = bind_call(unfused ? bare_product(plain) : plain, configuration);
    if (unfused) launcher = with_epilogue(device_, plain, std::move(launcher));
    return cuda::with_restaging(problem, plain, std::move(launcher));
  }

 private:
  [[nodiscard]] std::vector<Algorithm> algorithms_for(const Problem& problem) const {
    if (obstacle(problem)) return {};
    const cuda::DeviceGuard guard(device_);
    const cuda::RelaxedCapture relaxed;
    try {
      return suggest(handle(), problem, describe(problem));
    } catch (const Unsupported&) {
      return {};
    }
  }

  /// Where the library's own choice would round twice, its others may be far slower, so the unfused ones
  /// lead.
  [[nodiscard]] std::vector<Candidate> offers(const Problem& problem, bool composed) const {
    const Problem plain = composed ? with_unpacked_weights(problem) : problem;
    const std::vector<Algorithm> fused = algorithms_for(plain);
    std::vector<Candidate> found;
    if (composed && (fused.empty() || !fused.front().is_default)) {
      for (const Algorithm& algorithm : algorithms_for(bare_product(plain))) {
        found.push_back({solution_of(algorithm.configuration)});
        found.back().solution.knobs.push_back({kUnfused});
      }
    }
    for (const Algorithm& algorithm : fused) found.push_back({solution_of(algorithm.configuration)});
    return found;
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind_call(const Problem& problem,
                                                          const Configuration& configuration) const {
    Operation operation = describe(problem);
    // A suggested algorithm may hold more than its settings show, so it is taken as it is where there is one.
    const std::vector<Algorithm> suggested = suggest(handle(), problem, operation);
    const auto match = std::ranges::find(suggested, configuration, &Algorithm::configuration);
    const Algorithm algorithm =
        match != suggested.end() ? *match : configure(handle(), problem, operation, configuration);
    return make_launcher(device_, handle(), problem, std::move(operation), algorithm);
  }

  /// Never destroyed: at exit the library may be gone before we are.
  [[nodiscard]] cublasLtHandle_t handle() const {
    std::call_once(started_, [this] { check(library().Create(&handle_), "starting"); });
    return handle_;
  }

  int device_;
  mutable std::once_flag started_;
  mutable cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<const Backend> open_backend(int device) {
  if (!library_is_present()) return nullptr;
  return std::make_unique<VendorBackend>(device);
}

}  // namespace gemmsmith::cublaslt
