#include "gemmsmith/stages/common/e2m1.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "reference/encoding.hpp"

namespace gemmsmith::stages {
namespace {

TEST(PackedE2m1, EveryPairBecomesF16WhateverItsNeighbours) {
  std::mt19937 random(1);
  for (std::uint32_t round = 0; round < 1024; ++round) {
    std::array<std::uint32_t, 4> bytes{};
    std::uint32_t word = 0;
    for (std::uint32_t pair = 0; pair < 4; ++pair) {
      bytes[pair] = pair == round / 256 ? round % 256 : random() % 256;
      word |= stow_tiny_pair(to_tiny_pair(bytes[pair]), pair);
    }
    for (int i = 0; i < 8; ++i) {
      const std::uint32_t half = tiny_f16_pair(word, i / 2) >> (i % 2 * 16) & 0xFFFF;
      ASSERT_EQ(reference::decode(DType::f16, half) * 0x1p14,
                reference::decode(DType::e2m1, bytes[i / 2] >> (i % 2 * 4) & 15));
    }
  }
}

TEST(PackedE2m1, OnlyScalesThatKeepEveryWeightExactSuitF16) {
  const auto is_exact = [](double value) { return reference::round_to(DType::f16, value) == value; };
  for (std::uint32_t code = 0; code < 256; ++code) {
    const double scale = reference::decode(DType::e8m0, code);
    const bool suits = is_exact(scale / 2) && is_exact(scale * 1.5) && scale < 2;
    for (const std::uint32_t neighbours : {0x68686868U, 0x7F7F7F7FU}) {
      for (int shift = 0; shift < 32; shift += 8) {
        const std::uint32_t word = (neighbours & ~(0xFFU << shift)) | code << shift;
        ASSERT_EQ((misfits<Dequantization::quick_f16>(word) & 0x80808080) == 0, suits) << code;
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::stages
