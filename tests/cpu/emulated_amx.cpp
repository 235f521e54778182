#include "cpu/emulated_amx.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <cfloat>
#include <cmath>

#include "backends/cpu/units/amx_tile.hpp"

namespace gemmsmith::cpu::amx {
namespace {

using Row = std::array<std::uint32_t, kGroup>;
using Register = std::array<Row, kGroup>;

thread_local TileConfig config;
thread_local std::array<Register, kTileRegisters> registers;
std::atomic<int> holders = 0;

int rows_of(int tile) { return config.rows[tile]; }
int words_of(int tile) { return config.row_bytes[tile] / 4; }

Register& usable(int tile) {
  EXPECT_TRUE(config.palette == 1 && rows_of(tile) > 0 && config.row_bytes[tile] % 4 == 0)
      << "tile register " << tile << " is not configured on this thread";
  return registers.at(tile);
}

bool is_valid(const TileConfig& wanted) {
  for (std::size_t tile = 0; tile < wanted.rows.size(); ++tile) {
    const bool exists = tile < kTileRegisters;
    if (wanted.rows[tile] > (exists ? kGroup : 0) || wanted.row_bytes[tile] > (exists ? kCacheLine : 0) ||
        (wanted.rows[tile] == 0) != (wanted.row_bytes[tile] == 0)) {
      return false;
    }
  }
  return wanted.palette == 1 && wanted.start_row == 0 && wanted.reserved == TileConfig().reserved;
}

float flushed(float value) { return std::abs(value) < FLT_MIN ? std::copysign(0.0F, value) : value; }

/// The even or the odd bf16 of a word.
float element(std::uint32_t word, int half) { return flushed(std::bit_cast<float>(word >> 16 * half << 16)); }

/// The even and the odd products have a sum each, which starts from zero. Subnormals are zero, in and out.
void add_bf16(Row& sums, const Row& left, const Register& right, int depth, int columns) {
  std::array<std::array<float, kGroup>, 2> parts{};
  for (int half = 0; half < 2; ++half) {
    for (int k = 0; k < depth; ++k) {
      // The product is exact in f64, which makes this a fused multiply-add.
      const double factor = element(left[k], half);
      for (int n = 0; n < kGroup; ++n)
        parts[half][n] = flushed(static_cast<float>(parts[half][n] + factor * element(right[k][n], half)));
    }
  }
  for (int n = 0; n < columns; ++n) {
    const float sum = flushed(std::bit_cast<float>(sums[n])) + flushed(parts[0][n] + parts[1][n]);
    sums[n] = std::bit_cast<std::uint32_t>(flushed(sum));
  }
}

void add_int8(Row& sums, const Row& left, const Register& right, int depth, int columns) {
  for (int k = 0; k < depth; ++k) {
    for (int n = 0; n < columns; ++n) {
      for (int shift = 0; shift < 32; shift += 8)
        sums[n] +=
            static_cast<std::int8_t>(left[k] >> shift) * static_cast<std::int8_t>(right[k][n] >> shift);
    }
  }
}

[[gnu::noinline]] void dot_tiles(DType type, int sums, int left, int right) {
  EXPECT_TRUE(sums != left && sums != right && left != right && rows_of(sums) == rows_of(left) &&
              words_of(sums) == words_of(right) && words_of(left) == rows_of(right))
      << "the tile registers " << sums << ", " << left << " and " << right << " do not fit together";
  const auto add = type == DType::bf16 ? add_bf16 : add_int8;
  for (int m = 0; m < rows_of(sums); ++m)
    add(usable(sums)[m], usable(left)[m], usable(right), rows_of(right), words_of(sums));
}

[[gnu::noinline]] void load_tile(int tile, const void* from, std::int64_t stride) {
  Register& rows = usable(tile) = {};
  for (int row = 0; row < rows_of(tile); ++row)
    std::memcpy(rows[row].data(), static_cast<const std::byte*>(from) + row * stride, config.row_bytes[tile]);
}

[[gnu::noinline]] void store_tile(int tile, void* to, std::int64_t stride) {
  for (int row = 0; row < rows_of(tile); ++row)
    std::memcpy(static_cast<std::byte*>(to) + row * stride, usable(tile)[row].data(), config.row_bytes[tile]);
}

[[gnu::noinline]] void zero_tile(int tile) { usable(tile) = {}; }

struct Emulation {
  static void configure(const TileConfig& wanted) {
    EXPECT_TRUE(is_valid(wanted));
    if (config.palette == 0) ++holders;
    config = wanted;
    registers = {};
  }
  static void release() {
    if (config.palette != 0) --holders;
    config = {};
  }

  template <int kTile>
  static void zero() {
    zero_tile(kTile);
  }
  template <int kTile>
  static void load(const void* from, std::int64_t stride) {
    load_tile(kTile, from, stride);
  }
  template <int kTile>
  static void load_once(const void* from, std::int64_t stride) {
    load_tile(kTile, from, stride);
  }
  template <int kTile>
  static void store(void* to, std::int64_t stride) {
    store_tile(kTile, to, stride);
  }
  template <DType kType, int kSums, int kLeft, int kRight>
  static void dot() {
    dot_tiles(kType, kSums, kLeft, kRight);
  }
};

}  // namespace

const Access& emulated_access() {
  static const Access access{&kUnit<Emulation>};
  return access;
}

int threads_holding_tiles() { return holders; }

}  // namespace gemmsmith::cpu::amx
