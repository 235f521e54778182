// Adding up the parts of a tile whose K was split. Each warp settles its own rows, always in the same order.
#pragma once

#include <bit>
#include <cstdint>

#include "gemmsmith/stages/ptx/convert.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/sums.cuh"

namespace gemmsmith::stages {

/// A vector access pins its words to registers, and so to banks. Promoted sums change places with their
/// neighbours, which puts each in the other bank from the product that is added to it.
template <Tile T>
GEMMSMITH_DEVICE constexpr int sum_of_word(int word) {
  return T.loop().promotes ? word ^ 1 : word;
}

/// Partial sums travel in their register layout, 16 bytes a lane, so every access is a full line.
template <Tile T, typename Store>
GEMMSMITH_DEVICE void send_sums(Sums<T>& sums, Store store) {
  const auto word = [&](int i) { return ptx::bits_of_sum(sums[sum_of_word<T>(i)]); };
#pragma unroll
  for (int i = 0; i < Sums<T>::kCount; i += 4)
    store(8 * i, uint4{word(i), word(i + 1), word(i + 2), word(i + 3)});
}

/// `load(part, index)` reads what `send_sums` wrote. It takes as many sums at a time as there are spare
/// registers, since ptxas would start all loads at once.
template <Tile T, int PartsInFlight, typename Load>
GEMMSMITH_DEVICE void add_parts(Sums<T>& sums, std::uint32_t first, std::uint32_t end, Load load) {
  using Value = typename Sums<T>::Value;
  constexpr int kCount = Sums<T>::kCount;
  constexpr int kRounds = ceil_div(kCount, T.consumer_registers() - kCount - 24);
  constexpr int kBatch = round_up(ceil_div(kCount, kRounds), 4);
#pragma unroll
  for (int batch = 0; batch < kCount; batch += kBatch) {
#pragma unroll PartsInFlight
    for (std::uint32_t part = first; part < end; ++part) {
#pragma unroll
      for (int i = batch; i < batch + kBatch && i < kCount; i += 4) {
        const uint4 words = load(part, 8 * i);
        sums[sum_of_word<T>(i)] += std::bit_cast<Value>(words.x);
        sums[sum_of_word<T>(i + 1)] += std::bit_cast<Value>(words.y);
        sums[sum_of_word<T>(i + 2)] += std::bit_cast<Value>(words.z);
        sums[sum_of_word<T>(i + 3)] += std::bit_cast<Value>(words.w);
      }
    }
  }
}

/// The blocks along K take turns to own a warp's rows, and the others write theirs into its shared memory.
template <Tile T>
GEMMSMITH_DEVICE bool reduce_in_cluster(const Block<T>& block, Sums<T>& sums) {
  constexpr std::uint32_t kBytes = T.sum_bytes_per_warp();
  const Params& params = block.params;
  const std::uint32_t parts = params.tuning.cluster_k;
  const std::uint32_t part = block.in_cluster.z;
  const std::uint32_t turn = block.warp / params.cluster_k;
  const std::uint32_t owner = block.warp - turn * parts;
  const std::uint32_t inbox = params.shared.exchange + turn * (parts - 1) * kBytes + 16 * block.lane;
  const std::uint32_t barrier = block.exchanged(block.warp);
  if (params.shared.exchange == params.shared.pipeline) {
    ptx::cluster_arrive();
    ptx::cluster_wait();
  }

  if (part != owner) {
    const std::uint32_t rank = block.rank + (owner - part) * params.tuning.sharing_blocks();
    const std::uint32_t slot = part < owner ? part : part - 1;
    const std::uint32_t to = ptx::address_in_block(block.address(inbox + slot * kBytes), rank);
    const std::uint32_t counted_on = ptx::address_in_block(barrier, rank);
    send_sums(sums, [&](int index, uint4 words) { ptx::store_remote(to + 16 * index, words, counted_on); });
    return false;
  }
  if (block.lane == 0) ptx::arrive_expecting(barrier, (parts - 1) * kBytes);
  ptx::wait(barrier, 0);
  add_parts<T, 1>(sums, 0, parts - 1, [&](std::uint32_t slot, int index) {
    return block.template pointer<const uint4>(inbox + slot * kBytes)[index];
  });
  return true;
}

/// Nobody waits, so it does not matter which blocks are resident: each part leaves its sums in the workspace,
/// and whoever comes last adds them up.
template <Tile T>
GEMMSMITH_DEVICE bool reduce_in_workspace(const Block<T>& block, const Work& work, Sums<T>& sums) {
  constexpr std::uint32_t kQuads = T.sum_bytes_per_warp() / 16;
  const Params& params = block.params;
  const std::uint32_t warps = params.tuning.sharing_blocks() * T.warps();
  const std::uint32_t warp = block.rank * T.warps() + block.warp;
  std::uint32_t* counter = params.counters + work.tile * warps + warp;
  const auto slot = [&](std::uint32_t part) {
    return static_cast<uint4*>(params.partial_sums) +
           (((work.slot + part) * warps + warp) * kQuads + block.lane);
  };

  // Part 0 usually ends last, and then its sums never leave their registers.
  std::uint32_t next = 1;
  if (work.part != 0 || !__all_sync(~0U, ptx::load_acquire(counter) == work.parts - 1)) {
    uint4* to = slot(work.part);
    send_sums(sums, [&](int index, uint4 words) { __stcg(to + index, words); });
    __syncwarp();
    const bool last = block.lane == 0 && ptx::count_arrival(counter) == work.parts - 1;
    if (!__any_sync(~0U, last)) return false;
    __syncwarp();
    if (work.part != 0) {
      sums.clear();
      next = 0;
    }
  }
  if (block.lane == 0) *counter = 0;
  constexpr int kPartsInFlight = Sums<T>::kCount <= 16 ? 4 : 1;
  add_parts<T, kPartsInFlight>(sums, next, work.parts,
                               [&](std::uint32_t part, int index) { return __ldcg(slot(part) + index); });
  return true;
}

/// True if this warp now holds the finished sums of its rows.
template <Tile T>
GEMMSMITH_DEVICE bool reduce(const Block<T>& block, const Job& job, Sums<T>& sums) {
  if (block.params.tuning.cluster_k > 1) return reduce_in_cluster(block, sums);
  return job.work.parts == 1 || reduce_in_workspace(block, job.work, sums);
}

}  // namespace gemmsmith::stages
