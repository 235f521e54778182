#pragma once

#include <string>

namespace gemmsmith::aiter {

/// Something in a table that aiter will ignore, reject, or compute wrongly with.
struct Fault {
  std::string where;
  std::string kind;  ///< "dead key", "duplicate", "broken scale block" and so on.
  std::string cause;
};

inline constexpr int kScaleBlock = 128;

}  // namespace gemmsmith::aiter
