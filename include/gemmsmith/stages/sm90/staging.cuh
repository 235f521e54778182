// A window of 16-bit results passes through shared memory, where the pairs that a lane holds become whole
// rows.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/window.cuh"

namespace gemmsmith::stages {

template <Tile T>
using Pairs = std::array<std::uint32_t, Window<T>::kCount / 2>;

/// A staged window has a row for each token. In a swapped tile, the windows of four warps lie side by side.
template <Tile T>
struct Staging {
  static constexpr int kOctets = T.swapped ? 8 : T.window() / 8;
  static constexpr int kRowBytes = 16 * kOctets;

  /// Rows of 64 or 128 bytes permute their octets.
  GEMMSMITH_DEVICE static constexpr std::uint32_t swizzle(std::uint32_t token) {
    return kOctets % 4 == 0 ? token % 8 * kOctets / 8 : 0;
  }

  GEMMSMITH_DEVICE static std::uint32_t offset(const Block<T>& block, std::uint32_t token,
                                               std::uint32_t octet) {
    return block.params.shared.windows + (T.swapped ? block.warp & ~3U : block.warp) * kWindowBytes +
           token * kRowBytes + (octet ^ swizzle(token)) * 16;
  }

  /// Where a lane's row of its first matrix goes.
  GEMMSMITH_DEVICE static std::uint32_t first_row(const Block<T>& block, std::uint32_t lane) {
    if (T.swapped) return offset(block, lane / 16 * 8 + lane % 8, block.warp % 4 * 2 + lane / 8 % 2);
    return offset(block, lane % 16, lane / 16);
  }

  /// Afterwards the warp may read its window, or with `jointly` the warpgroup all four.
  GEMMSMITH_DEVICE static void write(const Block<T>& block, std::uint32_t row, const Pairs<T>& pairs,
                                     bool jointly) {
    const auto sync = [&] { jointly ? ptx::sync_warpgroup(block.warp / 4) : __syncwarp(); };
    sync();
#pragma unroll
    for (int i = 0; i < T.window() / 16; ++i) {
      const std::uint32_t to = T.swapped          ? row + 16 * i * kRowBytes
                               : kOctets % 4 == 0 ? row ^ 32 * i
                                                  : row + 32 * i;
      ptx::store_matrices<T.swapped>(block.address(to), &pairs[4 * i]);
    }
    sync();
  }

 private:
  static constexpr int kWindowBytes = T.window_bytes();
};

/// A thread's share in storing one job by `OutputPath::octets`. TMA would need a fence and a wait for each
/// window, which take longer than these stores, and it could not stop at the end of a group or of a trimmed
/// tile.
template <Tile T>
class OctetStore {
 public:
  OctetStore() = default;

  GEMMSMITH_DEVICE OctetStore(const Block<T>& block, const Job& job) {
    const std::uint32_t lane = block.lane_anew();
    std::uint32_t token = lane / kRowLanes;
    std::uint32_t octet = lane % kRowLanes;
    if constexpr (T.swapped) {
      token = joint(block) ? block.warp % 4 * 4 + lane / 8 : lane / 2;
      octet = joint(block) ? lane % 8 : block.warp % 4 * 2 + lane % 2;
    }
    write_to_ = Staging<T>::first_row(block, lane);
    read_from_ = Staging<T>::offset(block, token, octet % kOctets);

    const std::uint32_t row = token + (T.swapped ? 0 : block.first_row(0));
    const std::uint32_t line = 8 * octet + (T.swapped ? block.warp / 4 * 64 : 0);
    const OutputView& d = block.params.formula.d;
    first_ = static_cast<std::uint16_t*>(d.data) + d.index(job.work.batch, job.token + row, job.line + line);
    tokens_left_ = block.tokens_left(job, row);
    lines_left_ = octet < kOctets ? block.lines_left(job, line) : 0;
  }

  GEMMSMITH_DEVICE void store(const Block<T>& block, const Window<T>& window, const Pairs<T>& pairs) const {
    Staging<T>::write(block, write_to_, pairs, joint(block));
    uint4 octets[kPasses];
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      const std::uint32_t from = read_from_ ^ 16 * Staging<T>::swizzle(i * kPassTokens);
      octets[i] = *block.template pointer<uint4>(from + i * kPassTokens * Staging<T>::kRowBytes);
    }
    const int token = T.swapped ? window.column : window.slab_row;
    const int line = T.swapped ? window.slab_row : window.column;
    // The window before has stored the columns that the two share.
    const bool is_new = !Window<T>::kOverlaps || block.lane % kRowLanes >= -window.column / 8 % kOctets;
    const int tokens_left = line < lines_left_ && is_new ? tokens_left_ - token : 0;
    const auto row_bytes = static_cast<std::uint32_t>(2 * block.params.formula.d.ld);
    std::uint16_t* const first = ptx::skip_bytes(first_ + line, token, row_bytes);
#pragma unroll
    for (int i = 0; i < kPasses; ++i) {
      ptx::store(ptx::skip_bytes(first, i * kPassTokens, row_bytes), octets[i], block.params.d_policy,
                 i * kPassTokens < tokens_left);
    }
  }

 private:
  static constexpr int kOctets = Staging<T>::kOctets;
  static constexpr int kRowLanes = std::bit_ceil(unsigned{kOctets});
  static constexpr int kPassTokens = T.swapped ? 16 : 32 / kRowLanes;
  static constexpr int kPasses = ceil_div(T.swapped ? T.window() : 16, kPassTokens);

  /// A swapped warp has only 32 bytes of each token, and such pieces take a third longer than whole lines.
  GEMMSMITH_DEVICE static bool joint(const Block<T>& block) {
    return T.swapped && block.params.joint_windows;
  }

  std::uint32_t write_to_ = 0;
  std::uint32_t read_from_ = 0;
  // These count from the thread's first octet of the tile.
  std::uint16_t* first_ = nullptr;
  int tokens_left_ = 0;
  int lines_left_ = 0;
};

}  // namespace gemmsmith::stages
