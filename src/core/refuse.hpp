#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "gemmsmith/error.hpp"

namespace gemmsmith {

/// Throws InputError with a formatted message.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// A user's text made fit for a message: quoted, cut short, and without control characters.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  std::string shown = "'";
  for (const char letter : text.substr(0, kLongest)) shown += letter >= ' ' && letter <= '~' ? letter : '?';
  return shown + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace gemmsmith
