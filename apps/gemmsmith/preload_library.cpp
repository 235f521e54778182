#include "preload_library.hpp"

#include <fmt/core.h>

#include "gemmsmith/error.hpp"

namespace gemmsmith::cli {

namespace fs = std::filesystem;

fs::path find_preload_library() {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  for (const char* const folder : {GEMMSMITH_INSTALLED_LIBRARIES, "../lib", "."}) {
    const fs::path library = programs / folder / GEMMSMITH_PRELOAD_LIBRARY;
    if (fs::exists(library)) return library.lexically_normal();
  }
  throw Error(fmt::format("{} is missing from {}", GEMMSMITH_PRELOAD_LIBRARY,
                          (programs / GEMMSMITH_INSTALLED_LIBRARIES).lexically_normal().string()));
}

}  // namespace gemmsmith::cli
