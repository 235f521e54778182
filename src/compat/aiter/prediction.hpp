// Configs for aiter's Triton kernels, from the model alone.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "compat/aiter/config.hpp"
#include "model/profile.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::aiter {

struct PredictedConfigs {
  /// Makes a config for each weight shape, and a default for each family that has none under `root`. Unless
  /// `layout` says otherwise they go where aiter will look: beside the default, or else nested.
  PredictedConfigs(const workload::Workload& workload, const model::Profile& profile,
                   const std::filesystem::path& root, std::optional<Layout> layout);

  std::vector<Config> configs;
  std::int64_t foreign = 0;  ///< Problems of families that we write no configs for.
};

bool is_predicted(const Config& config);

}  // namespace gemmsmith::aiter
