// What hipblaslt-bench prints. Columns come and go with each release, so they are read by name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hipblaslt/call.hpp"

namespace gemmsmith::formats::hipblaslt {

/// One solution's result.
struct Block {
  Columns columns;
  double us = 0;
  std::int64_t index = 0;
  std::string solution_name;
  std::string kernel_name;
};

struct Output {
  int version = 0;  ///< 100000 times the major, plus 100 times the minor, plus the patch.
  std::string revision;
  std::string device;  ///< Of the first device.
  std::string arch;    ///< With its features, as in "gfx950:sramecc+:xnack-".
  /// Those that have a time and an index, without the repetition of the winner.
  std::vector<Block> blocks;
};

/// Passes over whatever it does not know, so that the output of a bench that crashed can be read too.
Output parse_output(std::string_view text);

}  // namespace gemmsmith::formats::hipblaslt
