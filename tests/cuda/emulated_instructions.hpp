// The instructions of the generic kernels, as the PTX manual defines them.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <vector>

#include "backends/cuda/generic/kernels.hpp"
#include "cuda/simt.hpp"

namespace gemmsmith::cuda::generic {

inline constexpr int kPoison = 0xFF;

struct Copy {
  Chunk* to;
  Chunk value;
};

/// A thread's copies on their way. The last group is still open.
inline std::deque<std::vector<Copy>>& copy_groups() {
  static std::array<std::deque<std::vector<Copy>>, fibers::kMostThreads> groups;
  if (groups[threadIdx.x].empty()) groups[threadIdx.x].emplace_back();
  return groups[threadIdx.x];
}

/// Spoils the chunk at once and fills it at the last moment, so that a wait missing on either side shows.
inline void copy_async(Chunk* to, const void* from, int bytes) {
  ASSERT_EQ(reinterpret_cast<std::uintptr_t>(from) % kChunkBytes, 0U);
  Copy& copy = copy_groups().back().emplace_back(Copy{to, {}});
  if (bytes > 0) std::memcpy(&copy.value, from, bytes);
  std::memset(to, kPoison, kChunkBytes);
}

inline void commit_copies() { copy_groups().emplace_back(); }

template <int kStillPending>
void await_copies() {
  for (auto& groups = copy_groups(); groups.size() > kStillPending + 1; groups.pop_front()) {
    for (const Copy& copy : groups.front()) *copy.to = copy.value;
  }
}

inline void load_matrices(std::uint32_t (&words)[4], const Chunk* row) {
  const auto* const rows = simt::share_with_warp(std::bit_cast<std::array<std::uint32_t, 4>>(*row));
  const unsigned lane = threadIdx.x % simt::kWarpSize;
  for (int matrix = 0; matrix < 4; ++matrix) words[matrix] = rows[8 * matrix + lane / 4][lane % 4];
}

inline void load_matrices_transposed(std::uint32_t (&words)[4], const Chunk* row) {
  const auto* const rows = simt::share_with_warp(std::bit_cast<std::array<std::uint16_t, 8>>(*row));
  const unsigned lane = threadIdx.x % simt::kWarpSize;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto* const pair = rows + 8 * matrix + lane % 4 * 2;
    words[matrix] = pair[0][lane / 4] | std::uint32_t{pair[1][lane / 4]} << 16;
  }
}

/// Lane 4g + t holds word t of each half of K: of A's rows g and g + 8, and of B's column g. It gets the sums
/// of those rows in columns 2t and 2t + 1.
template <Arithmetic kArithmetic, typename Sum>
void mma(Sum (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b_low, std::uint32_t b_high) {
  constexpr DType kType = operand_type(kArithmetic);
  constexpr int kPerWord = 32 / bits_of(kType);
  constexpr std::uint32_t kBitsRead = kArithmetic == Arithmetic::tf32 ? 0xFFFFE000 : 0xFFFFFFFF;
  struct Fragments {
    Sum words[6][kPerWord];
  } own{};
  const std::uint32_t words[] = {a[0], a[1], a[2], a[3], b_low, b_high};
  for (int word = 0; word < 6; ++word) {
    const std::uint32_t bits = words[word] & kBitsRead;
    for (int i = 0; i < kPerWord; ++i) own.words[word][i] = stages::load_element<Sum>(&bits, kType, i);
  }
  const Fragments* const lanes = simt::share_with_warp(own);
  const unsigned lane = threadIdx.x % simt::kWarpSize;
  for (int place = 0; place < 4; ++place) {
    const Fragments* const row = lanes + lane / 4 * 4;
    const Fragments* const column = lanes + (lane % 4 * 2 + place % 2) * 4;
    for (int half = 0; half < 2; ++half) {
      for (int t = 0; t < 4; ++t) {
        for (int i = 0; i < kPerWord; ++i)
          sums[place] += row[t].words[2 * half + place / 2][i] * column[t].words[4 + half][i];
      }
    }
  }
}

}  // namespace gemmsmith::cuda::generic
