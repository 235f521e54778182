// The settings of the CPU kernels and the tiles that follow from them, for the launcher and the model alike.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <string_view>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::cpu {

/// Columns of the widest register tile. Threads take whole strips.
inline constexpr std::int64_t kStrip = 64;
/// Columns that lie side by side in a panel of B.
inline constexpr std::int64_t kGroup = 16;
inline constexpr int kMaxTileRows = 12;
inline constexpr int kMaxDepth = 16384;  ///< Of a panel.
/// Rows and columns of AMX's register tile, by which both paths of squares are cut.
inline constexpr std::int64_t kSquaresTile = 2 * kGroup;

struct InstructionSet {
  std::string_view name;
  int lanes = 1;  ///< Of f32.
  int registers = 16;
  bool has_fma = true;
  bool has_amx = false;        ///< The matrix unit may be used beside these vectors.
  bool has_int8_dots = false;  ///< AVX-512 has VNNI.
  bool has_bf16_dots = false;
};

inline constexpr InstructionSet kAvx512{"avx512", 16, 32};
inline constexpr InstructionSet kAvx2{"avx2", 8, 16};
inline constexpr InstructionSet kNeon{"neon", 4, 32};
inline constexpr InstructionSet kPortable{"portable", 1, 16, false};
inline constexpr std::array kInstructionSets{kAvx512, kAvx2, kNeon, kPortable};

enum class Path : std::uint8_t {
  blocked,  ///< Converts both inputs into panels that stay in the caches.
  stream,   ///< Reads the weights where they lie, and converts them in registers.
  turned,   ///< Computes the transpose of D, so that the few tokens are transposed and not the many weights.
  amx,      ///< Copies both inputs into panels of squares for the matrix unit.
  vnni,     ///< Multiplies the same panels with AVX-512's dot products.
};

inline constexpr std::array kPaths{Path::blocked, Path::stream, Path::turned, Path::amx, Path::vnni};

constexpr std::string_view name_of(Path path) {
  return std::array{"blocked", "stream", "turned", "amx", "vnni"}[static_cast<std::size_t>(path)];
}

constexpr bool uses_squares(Path path) { return path == Path::amx || path == Path::vnni; }

constexpr bool has_path(const InstructionSet& isa, Path path, DType input) {
  if (path == Path::vnni)
    return input == DType::i8 ? isa.has_int8_dots : input == DType::bf16 && isa.has_bf16_dots;
  return path != Path::amx || isa.has_amx;
}

/// Whether a column of B is one run in memory. Packing keeps the narrow types so, which convert fastest that
/// way.
constexpr bool lies_along_k(const Matrix& b) {
  return b.order == Order::col_major || (b.order == Order::packed && bits_of(b.type) <= 8);
}

/// Weights that lie along K are streamed through dot products; all else goes through outer products.
constexpr bool uses_dots(const Problem& problem, Path path) {
  return path == Path::stream && lies_along_k(problem.b);
}

/// Why a path cannot run a problem; empty if it can.
constexpr std::string_view objection_to(const Problem& problem, Path path) {
  if (path == Path::turned && !lies_along_k(problem.b))
    return "it needs weights that lie along K, as those stored [N,K] do";
  // Outer products sum in the order of K whatever the settings. Dot products do not, which only integers
  // hide.
  if (problem.numerics.batch_invariant && uses_dots(problem, path) && problem.a.type != DType::i8)
    return "streaming weights that lie along K is not batch-invariant";
  if (!uses_squares(path)) return {};
  if (problem.a.type != problem.b.type || (problem.a.type != DType::bf16 && problem.a.type != DType::i8))
    return "it multiplies only bf16 by bf16, and INT8 by INT8";
  if (problem.numerics.batch_invariant && problem.a.type != DType::i8)
    return "it adds in another order than the batch-invariant kernels";
  return {};
}

/// Vectors that one load of this type yields. AVX2 converts the narrowest types in bulk.
constexpr int vectors_per_load(const InstructionSet& isa, DType type) {
  if (isa.name != kAvx2.name) return 1;
  if (is_4bit(type)) return 4;
  return is_fp8(type) && type != DType::e5m2_fnuz ? 2 : 1;
}

/// Vectors of sums across a register tile of outer products, or 0 if none has this height. Up to three
/// quarters of the registers hold sums.
constexpr int outer_tile_vectors(const InstructionSet& isa, int rows) {
  const int sums = isa.registers * 3 / 4;
  if (rows < 1 || rows * 2 > sums || rows == 10 || (rows > 1 && rows % 2 != 0)) return 0;
  return std::min(static_cast<int>(std::bit_floor(static_cast<unsigned>(sums / rows))),
                  std::min(8, static_cast<int>(kStrip) / isa.lanes));
}

/// Columns of a register tile of dot products, or 0 if none has this height.
constexpr int dot_tile_columns(const InstructionSet& isa, DType type, int rows) {
  if (rows < 1 || (rows > 4 && rows != 8)) return 0;
  int columns = std::min(isa.registers * 3 / 4 / rows, rows == 3 ? 3 : 4);
  // Conversion in bulk needs half of the registers.
  if (vectors_per_load(isa, type) > 1) columns = std::min(8 / rows, 8 / vectors_per_load(isa, type));
  return columns > 1 ? columns : 0;
}

constexpr bool has_tile(const InstructionSet& isa, const Problem& problem, Path path, int rows) {
  if (uses_squares(path)) return false;
  return (uses_dots(problem, path) ? dot_tile_columns(isa, problem.b.type, rows)
                                   : outer_tile_vectors(isa, rows)) > 0;
}

/// Bytes of one sum, which is also the size of the words that panels are made of.
constexpr int word_bytes(DType input) { return input == DType::f64 ? 8 : 4; }

/// Elements along K in a square.
constexpr std::int64_t square_depth(DType type) { return type == DType::i8 ? 64 : 32; }

/// Block sizes are upper limits, so one Config serves any M.
struct Config {
  Path path = Path::blocked;
  int mr = 0;            ///< Rows of the register tile; 0 with squares, which have only one.
  int mc = 0;            ///< Rows of the tile that a thread takes.
  int nc = 0;            ///< Its columns.
  int kc = 0;            ///< The part of K over which A is converted at a time.
  int nb = 0;            ///< Columns of a block of B, which stays in the cache while all rows pass over it.
  int ks = 0;            ///< The block's part of K, for squares and for weights stored [K,N]; 0 for `kc`.
  int threads = 0;       ///< At most this many; 0 for all.
  bool split_m = false;  ///< Where threads lack tiles, M is cut further in preference to N.

  [[nodiscard]] constexpr int block_depth() const { return ks == 0 ? kc : std::min(ks, kc); }

  auto operator<=>(const Config&) const = default;
};

/// The hardware prefetches better than we do for a single streaming pass, provided that it reads several runs
/// side by side. A tall tile on packed weights reads just one.
constexpr bool prefetches(const Problem& problem, const Config& config, std::int64_t rows) {
  const bool one_run = problem.b.order == Order::packed && !lies_along_k(problem.b) && rows > 2;
  return config.path != Path::stream || rows > config.mr || one_run;
}

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;

  [[nodiscard]] constexpr std::int64_t end() const { return first + count; }
};

/// The piece of `range` that starts at `first` and is at most `size` long.
constexpr Range piece_at(std::int64_t first, std::int64_t size, Range range) {
  return {first, std::min(size, range.end() - first)};
}

template <typename Body>
void for_pieces(Range range, std::int64_t size, const Body& body) {
  for (std::int64_t first = range.first; first < range.end(); first += size)
    body(piece_at(first, size, range));
}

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

constexpr int threads_of(const Config& config, int available) {
  return config.threads == 0 ? available : std::min(config.threads, available);
}

Grid make_grid(const Problem& problem, const Config& config, int available_threads);

/// One tile that holds any of `make_grid` for at most the problem's rows.
Grid largest_tile(const Problem& problem, const Config& config);

}  // namespace gemmsmith::cpu
