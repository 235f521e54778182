// The register tile of AMX, over a `Tiles` that is either the instructions or their emulation:
//
//     configure(config), release()
//     zero<tile>(), load<tile>(from, stride), load_once<tile>(from, stride), store<tile>(to, stride)
//     dot<type, sums, left, right>()
#pragma once

#include <utility>

#include "backends/cpu/amx.hpp"

namespace gemmsmith::cpu::amx {

inline constexpr int kTileRegisters = 8;

/// As `ldtilecfg` reads it.
struct alignas(kCacheLine) TileConfig {
  std::uint8_t palette = 0;
  std::uint8_t start_row = 0;
  std::array<std::uint8_t, 14> reserved{};
  std::array<std::uint16_t, 16> row_bytes{};
  std::array<std::uint8_t, 16> rows{};
};

/// Panels are padded to whole squares, so one configuration serves every problem.
inline constexpr TileConfig kWholeSquares = [] {
  TileConfig config{.palette = 1};
  std::fill_n(config.row_bytes.begin(), kTileRegisters, kCacheLine);
  std::fill_n(config.rows.begin(), kTileRegisters, kGroup);
  return config;
}();

/// Instructions hold the numbers of their registers, so `body` gets each as a template argument.
template <int kCount, typename Body>
[[gnu::always_inline]] inline void for_registers(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (body.template operator()<kIndex>(), ...);
  }(std::make_integer_sequence<int, kCount>());
}

/// Registers 0 to 3 hold sums, 4 and 5 tokens, and 6 and 7 weights. Each sum takes its squares in the order
/// of K and passes through memory unchanged, so its bits do not depend on the block sizes.
template <typename Tiles, DType kType, bool kTurned, int kTokenGroups, int kWeightGroups>
[[gnu::flatten]] void multiply_tile(const Panels& panels, std::int64_t token_group,
                                    std::int64_t weight_group) {
  constexpr int kSums = kTokenGroups * kWeightGroups;
  const Words tokens = panels.tokens.from(token_group, 0);
  const Words weights = panels.weights.from(weight_group, 0);
  const Words sums = panels.sums.from(token_group * kGroup, weight_group * kGroup);
  const std::int64_t sum_stride = sums.stride * std::int64_t{sizeof(float)};
  const auto sums_of = [&](int tile) {
    return sums.row<float>(tile / kWeightGroups * kGroup) + tile % kWeightGroups * kGroup;
  };
  for_registers<kSums>([&]<int kTile>() {
    if (panels.first) return Tiles::template zero<kTile>();
    Tiles::template load<kTile>(sums_of(kTile), sum_stride);
  });

  Prefetcher prefetcher = *panels.prefetcher;
  const std::int64_t prefetches = panels.prefetches;
  const std::int64_t words = panels.steps * kSquareWords;
  for (std::int64_t word = 0; word < words; word += kSquareWords) {
    // Tile registers are not renamed, so each is loaded as late as possible.
    for_registers<kSums>([&]<int kTile>() {
      constexpr int kRow = kTile / kWeightGroups;
      constexpr int kColumn = kTile % kWeightGroups;
      // The tokens stream from L2, and must not push the weights out of L1.
      if constexpr (kColumn == 0)
        Tiles::template load_once<4 + kRow>(tokens.row<float>(kRow) + word, kCacheLine);
      if constexpr (kRow == 0)
        Tiles::template load<6 + kColumn>(weights.row<float>(kColumn) + word, kCacheLine);
      Tiles::template dot<kType, kTile, kTurned ? 6 + kColumn : 4 + kRow, kTurned ? 4 + kRow : 6 + kColumn>();
    });
    prefetcher.advance_lines(prefetches);
  }
  *panels.prefetcher = prefetcher;

  for_registers<kSums>([&]<int kTile>() { Tiles::template store<kTile>(sums_of(kTile), sum_stride); });
}

template <typename Tiles, DType kType, bool kTurned>
void multiply_panels(const Panels& panels) {
  static constexpr std::array kTiles{
      multiply_tile<Tiles, kType, kTurned, 1, 1>, multiply_tile<Tiles, kType, kTurned, 1, 2>,
      multiply_tile<Tiles, kType, kTurned, 2, 1>, multiply_tile<Tiles, kType, kTurned, 2, 2>};
  for (std::int64_t row = 0; row < panels.token_groups; row += 2) {
    for (std::int64_t column = 0; column < panels.weight_groups; column += 2)
      kTiles[2 * (row + 1 < panels.token_groups) + (column + 1 < panels.weight_groups)](panels, row, column);
  }
}

template <typename Tiles, DType kType>
void multiply(const Panels& panels) {
  (panels.turned ? multiply_panels<Tiles, kType, true> : multiply_panels<Tiles, kType, false>)(panels);
}

template <typename Tiles>
inline constexpr Unit kUnit{[] { Tiles::configure(kWholeSquares); }, Tiles::release,
                            multiply<Tiles, DType::bf16>, multiply<Tiles, DType::i8>};

}  // namespace gemmsmith::cpu::amx
