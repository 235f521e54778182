// The layers of the few families whose config.json we read without Python.
#pragma once

#include <filesystem>

#include "io/fields.hpp"
#include "workload/models/model.hpp"

namespace gemmsmith::workload {

/// `config` was read from `path`. Throws Unsupported for another family, and for a quantisation that only
/// Python reads, unless `quantized` is false, which leaves that unread. Throws InputError for a bad config.
Model model_of_known_family(const io::Fields& config, const std::filesystem::path& path, bool quantized);

}  // namespace gemmsmith::workload
