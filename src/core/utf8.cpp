#include "core/utf8.hpp"

#include <utf8/core.h>

#include <algorithm>

#include "core/refuse.hpp"

namespace gemmsmith {

std::size_t utf8_prefix_size(std::string_view bytes) {
  bytes = bytes.substr(0, bytes.find('\0'));
  // The library takes a character at a time, which would be most of the time that a log takes to read.
  unsigned char all_bits = 0;
  for (const unsigned char byte : bytes) all_bits |= byte;
  if (all_bits < 0x80) return bytes.size();
  return utf8::find_invalid(bytes.begin(), bytes.end()) - bytes.begin();
}

void require_utf8(std::string_view bytes, std::string_view file) {
  const std::string_view text = bytes.substr(0, utf8_prefix_size(bytes));
  if (text.size() < bytes.size()) refuse("{}:{}: {}", file, 1 + std::ranges::count(text, '\n'), kNotUtf8);
}

}  // namespace gemmsmith
