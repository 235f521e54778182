#include "backends/cuda/backend.hpp"

#include <algorithm>
#include <initializer_list>

#include "backends/cuda/generic/family.hpp"
#include "backends/cuda/runtime.hpp"
#include "backends/cuda/sm90/family.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda {
namespace {

struct KernelFamily {
  /// In any order. Empty if the family cannot run the problem on the device.
  std::vector<Candidate> (*candidates)(const Problem&, const Device&);
  /// Null if the kernel belongs to another family. The device is current here, but not yet in `launch`.
  std::unique_ptr<const Launcher> (*bind)(const Problem&, const Solution&, const Device&);
};

// The most specialised comes first.
const std::initializer_list<KernelFamily> kFamilies = {
    {sm90::candidates, sm90::bind},
    {generic::candidates, generic::bind},
};

class CudaBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return kBackendName; }

  [[nodiscard]] std::vector<Candidate> candidates(const Problem& problem,
                                                  const Device& device) const override {
    std::vector<Candidate> all;
    for (const KernelFamily& family : kFamilies) {
      const std::vector<Candidate> more = family.candidates(problem, device);
      all.insert(all.end(), more.begin(), more.end());
      // Families sum in different orders, so a choice between them would make the bits depend on M.
      if (problem.numerics.batch_invariant && !all.empty()) break;
    }
    std::ranges::stable_sort(all, {}, &Candidate::predicted_us);
    return all;
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& device) const override {
    const DeviceGuard guard(device.index);
    for (const KernelFamily& family : kFamilies) {
      if (auto launcher = family.bind(problem, solution, device)) return launcher;
    }
    throw Unsupported("the cuda back end has no kernel named '" + solution.kernel + "'");
  }
};

}  // namespace

const Backend& own_backend() {
  static const CudaBackend backend;
  return backend;
}

}  // namespace gemmsmith::cuda
