#include "tune/conditions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>

#include "model/calibrated.hpp"
#include "runtime/environment.hpp"
#include "runtime/platforms.hpp"
#include "tune/shard.hpp"

namespace gemmsmith::tune {
namespace {

namespace fs = std::filesystem;

/// The starts of the names of the variables and libraries that bear on such a device.
std::vector<std::string_view> prefixes_for(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::cpu: return {"OMP_", "GOMP_", "KMP_", "libgomp", "libomp", "libiomp"};
    case DeviceKind::cuda:
      return {"CUBLAS", "CUDA_MPS_ACTIVE", "CUDA_LAUNCH_BLOCKING", "NVIDIA_TF32_", "libcuda.", "libcublasLt"};
    case DeviceKind::hip:
      return {"HIP_FORCE_",  "HIP_LAUNCH_BLOCKING", "HIPBLASLT_TENSILE_", "TENSILE_",
              "HSA_CU_MASK", "ROC_GLOBAL_CU_MASK",  "libamdhip"};
  }
  return {};
}

/// The file's own name holds its version. Its size tells apart those that wheels name alike.
int add_library(dl_phdr_info* library, std::size_t /*size*/, void* names) {
  std::error_code error;
  const fs::path path = fs::canonical(library->dlpi_name, error);
  if (!error) {
    static_cast<std::set<std::string>*>(names)->insert(
        fmt::format("{}:{}", path.filename().string(), fs::file_size(path, error)));
  }
  return 0;
}

}  // namespace

std::string conditions_of(const Device& device) {
  // Listing the back ends opens the vendor's library.
  if (device.kind == DeviceKind::cuda) static_cast<void>(platform_of(device).backends());
  std::set<std::string> words;
  for (char** variable = environ; *variable != nullptr; ++variable) words.emplace(*variable);
  ::dl_iterate_phdr(add_library, &words);
  const std::vector<std::string_view> prefixes = prefixes_for(device.kind);
  std::erase_if(words, [&](const std::string& word) {
    return std::ranges::none_of(prefixes, [&](std::string_view prefix) { return word.starts_with(prefix); });
  });
  const model::Profile* const profile = model::users_profile(device);
  return fmt::format("arch={} units={} prefetch={} profile={} {}", device.arch, device.compute_units,
                     environment::prefetch(),
                     profile != nullptr ? digest_of(model::to_json(*profile)) : "none",
                     fmt::join(words, " "));
}

}  // namespace gemmsmith::tune
