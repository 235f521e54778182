// The one argument of a Hopper kernel.
#pragma once

#include <array>
#include <cstdint>

#include "gemmsmith/stages/common/experts.hpp"
#include "gemmsmith/stages/common/schedule.hpp"
#include "gemmsmith/stages/sm90/line_scales.hpp"
#include "gemmsmith/stages/sm90/tile.hpp"

namespace gemmsmith::stages {

/// L2 policies as the hardware encodes them. `createpolicy` has no way to say the first: with its
/// `evict_normal`, L2 stops merging the requests of neighbouring multiprocessors, which costs a 128x128 tile
/// a fifth of its speed.
inline constexpr std::uint64_t kEvictNormal = 0x1000000000000000;
inline constexpr std::uint64_t kEvictFirst = 0x12F0000000000000;

/// A CUtensorMap.
struct alignas(128) TensorMap {
  std::array<std::uint64_t, 16> opaque{};
};

struct InputMaps {
  TensorMap whole;
  TensorMap edge;  ///< Its box has only the lines that are left at the end.
};

/// How one block fetches its share of an input's panels. A "line" is a token or an output channel.
struct TmaLoad {
  DType type = DType::bf16;
  bool transposed = false;  ///< Lines are contiguous instead of K.
  bool batched = false;
  bool ragged = false;  ///< It has a map for the edge.
  struct {
    std::uint32_t x, y, z;
  } next{};                      ///< From one box's coordinates to the next's along K.
  std::uint64_t policy = 0;      ///< It tells L2 what to evict first.
  std::uint32_t panels = 1;      ///< A stage has this many,
  std::uint32_t box_panels = 1;  ///< and a box has one of them or all.
  std::uint32_t boxes_deep = 1;
  std::uint32_t boxes = 1;  ///< This block fetches this many of each panel.
  std::uint32_t box_lines = 0;
  std::uint32_t share_lines = 0;   ///< Blocks that multicast divide a panel by lines,
  std::uint32_t share_k = 0;       ///< or along K if it is transposed.
  std::uint32_t sharers = 0;       ///< Their ranks as a mask, from the first; 0 without multicast.
  std::uint32_t edge = INT32_MAX;  ///< The first line that is not fetched.
};

/// How much of D a thread writes at once. An aligned 16-bit D takes eight elements.
enum class OutputPath : std::uint8_t { octets, elements };

/// How the tokens' block scales arrive: from threads, or as boxes of a row-major or a column-major array.
enum class ScalePath : std::uint8_t { words, rows, columns };

/// How rows of MXFP4's scales lie: in whole words, along K from any byte, or in any other way.
enum class ScaleRows : std::uint8_t { aligned, unaligned, scattered };

/// The parts of the next product's weights that this one draws into L2 as it ends.
struct Relay {
  static constexpr std::uint32_t kChunkBytes = 8192;
  const std::uint8_t* first = nullptr;
  std::uint32_t chunks = 0;
  std::uint32_t stride = 0;  ///< In bytes.
};

struct Params {
  InputMaps a_maps;
  InputMaps b_maps;
  TensorMap c_map;
  TensorMap a_scale_map;
  TmaLoad a;
  TmaLoad b;
  Dealer schedule;  ///< Its tiles and workers are whole clusters.
  Tuning tuning;
  Divisor cluster_k;
  std::uint32_t columns = 0;  ///< A tile has this many, which is less than its kernel's if it is trimmed.
  SharedLayout shared;
  std::uint64_t d_policy = kEvictNormal;
  OutputPath output = OutputPath::octets;
  ScalePath scale_path = ScalePath::words;
  ScaleRows scale_rows = ScaleRows::scattered;
  std::uint32_t loaders = 2;   ///< In a grouped kernel, this many threads announce the inputs of a stage.
  bool joint_windows = false;  ///< A swapped tile's warpgroup stores its four windows as one.
  bool paired_output = false;  ///< Neighbours in D can be written as one.
  bool early_weights = false;  ///< B may be read before the previous kernel has finished.
  bool early_scales = false;   ///< So may its scales.
  bool has_terms = false;      ///< There is an alpha, a bias or a scale to apply to the sums.
  bool simple = false;         ///< Nothing else but SwiGLU stands between them and a 16-bit D.
  std::uint32_t addend_steps =
      0;  ///< C takes this many stages after each job, or none. See `adds_c_at_once`.
  std::uint32_t addend_bytes = 0;  ///< Each of its panels brings this many.
  int kept_stages =
      0;  ///< They are never released if a cluster splits K, whose barrier waits for the loaders to end.
  std::uint32_t lines = 0;         ///< This is N.
  std::uint32_t scale_blocks = 0;  ///< K has this many, or 0 without block scales.
  InputView a_scales;
  InputView b_scales;
  LineScales line_scales;
  Formula<float> formula;
  HiddenFormula hidden;       ///< A grouped tile takes its SwiGLU from here,
  bool makes_hidden = false;  ///< and any other activation too if this is set.
  double exact_alpha = 1;     ///< INT32 outputs need more bits than a float has.
  std::uint32_t* counters = nullptr;
  void* partial_sums = nullptr;
  Relay relay;
};

/// Sets `has_terms` and `simple`, once the formula and the ways of C and D are known.
inline void choose_epilogue(Params& params, const Tile& tile) {
  const Formula<float>& formula = params.formula;
  // Integer sums become floats along with their terms.
  params.has_terms = formula.d.type != DType::i32 &&
                     (tile.loop().integer_sums || formula.alpha != 1 || formula.bias.data != nullptr ||
                      formula.a_scale.data != nullptr || formula.b_scale.data != nullptr);
  const bool plain_store =
      tile.stages_output() ? params.output == OutputPath::octets : is_16bit(formula.d.type);
  params.simple = plain_store && (formula.c.data == nullptr || params.addend_steps != 0) &&
                  (formula.activation == Activation::none || formula.gated()) && formula.d_scale == nullptr;
}

}  // namespace gemmsmith::stages
