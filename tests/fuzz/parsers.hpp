// Every parser, as a function of untrusted bytes.
#pragma once

#include <span>
#include <string_view>

namespace gemmsmith::fuzz {

struct Parser {
  std::string_view name;
  void (*read)(std::string_view bytes);

  /// False if it refused the bytes with an Error. Any other exception, like a crash, is a fault.
  [[nodiscard]] bool accepts(std::string_view bytes) const;
};

std::span<const Parser> parsers();

}  // namespace gemmsmith::fuzz
