// What hipblaslt-bench prints. Columns come and go with each release, so they are read by name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "io/columns.hpp"

namespace gemmsmith::hipblaslt {

/// Pairs a header's names with a row's values. Throws InputError unless the two lines have as many columns.
io::Columns columns_of(std::string_view header, std::string_view values);

/// One solution's result.
struct Block {
  io::Columns columns;
  double us = 0;
  std::int64_t index = 0;
  std::string solution_name;
  std::string kernel_name;
};

struct Output {
  int version = 0;  ///< 100000 times the major, plus 100 times the minor, plus the patch.
  std::string revision;
  std::string device;  ///< It names the first device.
  std::string arch;    ///< It includes the features, as in "gfx950:sramecc+:xnack-".
  /// Only blocks with a time and an index are kept, and the winner is not repeated.
  std::vector<Block> blocks;
};

/// Passes over whatever it does not know, so that the output of a bench that crashed can be read too.
Output parse_output(std::string_view text);

}  // namespace gemmsmith::hipblaslt
