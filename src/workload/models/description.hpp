// The JSON in which `python -m gemmsmith.describe` lists a model's layers, and asking Python for it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "workload/models/model.hpp"

namespace gemmsmith::workload {

/// The value of a description's `format`.
inline constexpr std::string_view kModelFormat = "gemmsmith-model";

/// Throws InputError, which names the layer.
Model parse_description(std::string_view json);

/// Runs `gemmsmith.describe` with these arguments. Throws InputError with its cause.
Model describe_in_python(const std::string& python, const std::vector<std::string>& arguments);

}  // namespace gemmsmith::workload
