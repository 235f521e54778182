// How a Hugging Face checkpoint is quantised, as its config.json or a file beside that says.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "gemmsmith/problem.hpp"
#include "io/fields.hpp"

namespace gemmsmith::workload {

struct Quantization {
  std::optional<Precision> precision = std::nullopt;  ///< It is unset if the checkpoint is not quantised.
  std::vector<std::string> excluded = {};             ///< Names of modules, which may hold wildcards.

  /// `config` was read from `path`. Throws InputError for a scheme that is none of our precisions.
  static Quantization of(const io::Fields& config, const std::filesystem::path& path);

  /// Takes a module's name within the language model, such as "layers.0.mlp.down_proj".
  [[nodiscard]] bool covers(const std::string& module) const;
};

}  // namespace gemmsmith::workload
