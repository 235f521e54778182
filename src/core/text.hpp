#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

namespace gemmsmith {

inline constexpr std::string_view kBlanks = " \t\r\n";

inline std::string_view strip_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// Removes and returns what comes before the first separator, which goes too.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

/// Nothing unless all of `text` is a decimal number that fits.
template <typename Int>
std::optional<Int> to_integer(std::string_view text) {
  Int value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

}  // namespace gemmsmith
