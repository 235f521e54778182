// Configs for aiter's Triton kernels, from the model alone.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "formats/aiter/config.hpp"
#include "formats/workload.hpp"
#include "model/profile.hpp"

namespace gemmsmith::tune {

struct PredictedConfigs {
  /// One for each weight shape, and a default for each family that has none under `root`. Unless `layout`
  /// says otherwise they go where aiter will look: beside the default, or else into the nested layout.
  PredictedConfigs(const formats::Workload& workload, const model::Profile& profile,
                   const std::filesystem::path& root, std::optional<formats::aiter::Layout> layout);

  std::vector<formats::aiter::Config> configs;
  std::int64_t foreign = 0;  ///< Problems of families that we write no configs for.
};

bool is_predicted(const formats::aiter::Config& config);

}  // namespace gemmsmith::tune
