// libFuzzer's way in. GEMMSMITH_PARSER names the target.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>

#include "fuzz/parsers.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using gemmsmith::fuzz::Parser;
  static const Parser parser = [] {
    const char* const name = std::getenv("GEMMSMITH_PARSER");
    const auto all = gemmsmith::fuzz::parsers();
    const auto found = std::ranges::find(all, name != nullptr ? name : "", &Parser::name);
    if (found == all.end()) throw std::invalid_argument("GEMMSMITH_PARSER names no parser");
    return *found;
  }();
  static_cast<void>(parser.accepts({reinterpret_cast<const char*>(data), size}));
  return 0;
}
