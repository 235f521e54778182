// The one argument of a pipelined kernel.
#pragma once

#include <cstdint>

#include "backends/cuda/pipelined/tiles.hpp"
#include "backends/experts/row_tiles.hpp"
#include "gemmsmith/stages/common/formula.hpp"
#include "gemmsmith/stages/common/schedule.hpp"
#include "gemmsmith/stages/sm90/line_scales.hpp"

namespace gemmsmith::cuda::pipelined {

/// It counts bytes. A line is a token or an output channel.
struct Input {
  const std::uint8_t* data = nullptr;
  std::int64_t batch_stride = 0;
  std::uint32_t line_stride = 0;
  std::uint32_t panel_stride = 0;
  std::uint32_t length = 0;  ///< A line ends here, on a multiple of 16.
};

/// A tile takes two runs of B's columns, each half as wide as itself. They are neighbours, or else SwiGLU's
/// gate and up projection.
struct Columns {
  std::int32_t tile_stride = 0;
  std::int32_t run_stride = 0;
  std::int32_t ends[2] = {};
};

struct Params {
  Input a;
  Input b;
  Columns columns;
  Form form;
  stages::LineScales line_scales;
  experts::ScaleColumns scale_lines;
  stages::InputView token_scales;  ///< It is null unless they vary along K.
  stages::Dealer schedule;
  experts::RowTiles row_tiles;
  stages::Formula<float> formula;
  bool in_quads = false;              ///< The epilogue may read C and write D four elements at a time.
  bool is_bare = false;               ///< It has no C and no activation, and D has 16 bits.
  std::uint32_t* arrivals = nullptr;  ///< Each window of a shared tile has a counter.
  void* partial_sums = nullptr;       ///< Each slot of the schedule has a tile of them.
};

/// Returns the kernel of `kTiles[index]`, which takes one Params.
const void* kernel_of(std::size_t index);

}  // namespace gemmsmith::cuda::pipelined
