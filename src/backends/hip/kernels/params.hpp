// The kernels' arguments. Each kernel takes one of these structs by value.
#pragma once

#include <cstdint>

#include "backends/experts/passes.hpp"
#include "backends/experts/row_tiles.hpp"
#include "backends/hip/kernels/instances.hpp"
#include "backends/normalizer.hpp"
#include "backends/quantizer.hpp"
#include "gemmsmith/stages/common/formula.hpp"
#include "gemmsmith/stages/common/schedule.hpp"

namespace gemmsmith::hip {

/// A or B seen as lines (tokens or output channels) along K, which is cut into panels of one K step.
/// Packed weights are [batch][panel][line][depth in the panel], padded with zeros; in a plain matrix the
/// panels simply follow one another. Strides count elements.
struct Lines {
  std::uint8_t* data = nullptr;
  DType type = DType::f32;
  int panel_shift = 0;
  std::int64_t line_stride = 0;
  std::int64_t depth_stride = 0;
  std::int64_t panel_stride = 0;
  std::int64_t batch_stride = 0;

  [[nodiscard]] constexpr std::int64_t index(std::int64_t batch, std::int64_t line,
                                             std::int64_t depth) const {
    const std::int64_t panel = depth >> panel_shift;
    return batch * batch_stride + line * line_stride + panel * panel_stride +
           (depth - (panel << panel_shift)) * depth_stride;
  }
};

struct Input {
  Lines lines;
  stages::InputView scales;  ///< Its data is null if they apply to the sums.
  int scale_line_shift = 0;  ///< log2 of the lines that share a scale.
  int scale_depth_shift = 0;
  experts::ScaleColumns scale_lines;
  const std::uint8_t* zero_points = nullptr;

  [[nodiscard]] std::int64_t scale_row(std::int64_t line) const {
    return scale_lines(line) >> scale_line_shift;
  }
};

struct GemmParams {
  Input a;
  Input b;
  std::int64_t k = 0;
  stages::Dealer schedule;
  stages::Divisor chiplets;
  experts::RowTiles row_tiles;
  stages::Formula<float> formula;
  stages::Formula<double> wide_formula;  ///< For f64 and i32 outputs.
  std::uint32_t* arrivals = nullptr;     ///< One counter for each shared tile.
  void* partial_sums = nullptr;          ///< One tile for each slot of the schedule.
};

/// The hardware deals blocks to the chiplets in turn, and each chiplet has an L2 of its own. This gives
/// the blocks of one chiplet neighbouring workers, whose tiles share their inputs.
constexpr std::uint32_t worker_of(std::uint32_t block, std::uint32_t workers, stages::Divisor chiplets) {
  const std::uint32_t turn = block / chiplets;
  const std::uint32_t chiplet = block - turn * chiplets.value();
  const std::uint32_t least = workers / chiplets;
  const std::uint32_t with_one_more = workers - least * chiplets.value();
  return chiplet * least + std::min(chiplet, with_one_more) + turn;
}

/// In the small kernels, `blocks` is the size of the grid, which goes round until the work is done.
struct CopyParams {
  Lines from;
  Lines to;
  std::int64_t batches = 0;
  std::int64_t lines = 0;
  std::int64_t length = 0;
  std::int64_t padded_length = 0;
  std::uint32_t blocks = 0;
};

struct SiluParams {
  stages::InputView in;
  stages::OutputView out;
  std::uint32_t blocks = 0;
};

struct NormalizeParams {
  Normalizer normalizer;
  std::uint32_t blocks = 0;
};

template <typename Pass>
struct PassParams {
  Pass pass;
  std::uint32_t blocks = 0;
};

struct QuantizeParams {
  /// The tensor's scale holds the largest magnitude until it is settled, so no workspace is needed.
  enum class Pass : std::uint8_t { clear_tensor_scale, find_largest, settle_tensor_scale, encode };

  Quantizer quantizer;
  Pass pass = Pass::encode;
  int team = 0;  ///< Threads that share a block of the quantiser.
  std::uint32_t blocks = 0;
};

}  // namespace gemmsmith::hip
