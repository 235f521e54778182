#pragma once

#include <filesystem>

namespace gemmsmith::cli {

/// Looks where a build or an installation puts the library, relative to this program. Throws Error.
std::filesystem::path find_preload_library();

}  // namespace gemmsmith::cli
