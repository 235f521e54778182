// Reading the environment's variables.
#pragma once

#include <cstdlib>
#include <string_view>

namespace gemmsmith {

inline std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline bool switch_variable(const char* name, bool fallback) {
  const std::string_view value = variable(name);
  if (value.empty()) return fallback;
  return value != "0" && value != "off" && value != "false" && value != "no";
}

}  // namespace gemmsmith
