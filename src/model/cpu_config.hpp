// The settings of the CPU kernels and the tiles that follow from them, for the launcher and the model alike.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <string_view>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::cpu {

/// Columns that the kernels take at a time, and the width of packed weights.
inline constexpr std::int64_t kStrip = 64;
/// Columns whose dot products are formed together.
inline constexpr int kDotColumns = 4;
inline constexpr int kMaxTileRows = 12;
/// The most of K that a panel holds, unless it feeds dot products.
inline constexpr int kMaxPanelDepth = 512;

struct InstructionSet {
  std::string_view name;
  int lanes = 1;  ///< Of f32.
  int registers = 16;
  bool has_fma = true;
};

inline constexpr InstructionSet kAvx512{"avx512", 16, 32};
inline constexpr InstructionSet kAvx2{"avx2", 8, 16};
inline constexpr InstructionSet kNeon{"neon", 4, 32};
inline constexpr InstructionSet kPortable{"portable", 1, 16, false};
inline constexpr std::array kInstructionSets{kAvx512, kAvx2, kNeon, kPortable};

enum class Path : std::uint8_t {
  blocked,  ///< Converts both inputs into panels that stay in the caches.
  stream,   ///< Reads the weights where they lie, and converts them in registers.
};

/// Weights stored along K are streamed through dot products; all else goes through outer products.
constexpr bool uses_dots(const Problem& problem, Path path) {
  return path == Path::stream && problem.b.order == Order::col_major;
}

/// Whether a register tile of this height exists. Three quarters of the registers hold sums.
constexpr bool has_tile(const InstructionSet& isa, bool dots, int rows) {
  const int tallest = isa.registers * 3 / 4 / (dots ? kDotColumns : 2);
  return rows == tallest || (rows >= 1 && rows < tallest && rows != 10 && (rows == 1 || rows % 2 == 0));
}

/// Vectors across a register tile of outer products.
constexpr int tile_vectors(const InstructionSet& isa, int rows) {
  return rows * 4 <= isa.registers * 3 / 4 ? 4 : 2;
}

/// Bytes of one sum, which is also the size of the words that panels are made of.
constexpr int word_bytes(DType input) { return input == DType::f64 ? 8 : 4; }

/// Block sizes are upper limits, so one Config serves any M.
struct Config {
  Path path = Path::blocked;
  int mr = 0;            ///< Rows of the register tile.
  int mc = 0;            ///< Rows of the tile that a thread takes.
  int nc = 0;            ///< Its columns.
  int kc = 0;            ///< The part of K that is converted at a time.
  int nb = 0;            ///< Blocked: columns of B that are converted at a time, to stay in L2.
  int ks = 0;            ///< Streamed outer products: rows of B that are read side by side.
  int threads = 0;       ///< At most this many; 0 for all.
  bool split_m = false;  ///< Where threads lack tiles, M is cut further in preference to N.

  auto operator<=>(const Config&) const = default;
};

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// A length cut into nearly equal parts, at multiples of `unit`.
struct Cut {
  std::int64_t length = 0;
  std::int64_t unit = 1;
  std::int64_t parts = 1;

  [[nodiscard]] constexpr std::int64_t units() const { return (length + unit - 1) / unit; }
  [[nodiscard]] constexpr Range part(std::int64_t index) const {
    const std::int64_t each = units() / parts;
    const std::int64_t longer = units() % parts;
    const std::int64_t first = (index * each + std::min(index, longer)) * unit;
    return {first, std::min((each + (index < longer ? 1 : 0)) * unit, length - first)};
  }
  [[nodiscard]] constexpr std::int64_t longest() const { return part(0).count; }

  auto operator<=>(const Cut&) const = default;
};

/// The tiles of one D of the batch. K is never cut between threads, so their number cannot change a bit.
struct Grid {
  Cut rows;
  Cut columns;
  int threads = 1;

  auto operator<=>(const Grid&) const = default;
};

Grid make_grid(const Problem& problem, const Config& config, int available_threads);

}  // namespace gemmsmith::cpu
