// How a Hugging Face checkpoint is quantised, as its config.json or a file beside that says.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/fields.hpp"
#include "workload/models/model.hpp"

namespace gemmsmith::workload {

struct Quantization {
  std::optional<Precision> precision = std::nullopt;  ///< It is unset if the checkpoint is not quantised.
  std::vector<std::string> excluded = {};             ///< Names of modules, which may hold wildcards.

  /// `config` was read from `path`. Throws Unsupported for a scheme that only Python reads.
  static Quantization of(const io::Fields& config, const std::filesystem::path& path);

  /// The layer has its name within the language model, such as "layers.0.mlp.down_proj".
  [[nodiscard]] std::optional<Storage> storage_of(const Layer& layer) const;
};

}  // namespace gemmsmith::workload
