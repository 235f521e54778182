// One warp brings the weights by TMA. That cannot gather, so two more copy the tokens row by row.
#pragma once

#include <cstdint>

#include "backends/cuda/grouped/queue.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"

namespace gemmsmith::cuda::grouped {

template <Tile T>
GEMMSMITH_DEVICE void load_weights(const Block<T>& block) {
  constexpr std::uint32_t kHalfBytes = T.n / 2 * T.weight_line_bytes();
  const Params& params = params_of(block);
  const stages::Tuning& tuning = params.tuning;
  const bool shares = tuning.cluster_m > 1;
  // The first product admits the second only after this wait, so the second finds the strips complete.
  if (!params.follows_product) ptx::wait_for_previous_kernel();
  const Scheduler<T> scheduler(block);
  scheduler.write_page(0);
  stages::Cursor cursor;
  for (Queue<T> queue; !queue.empty();) {
    if (queue.next() % JobList::kPage == 0 && queue.next() != 0) scheduler.write_page(queue.next());
    const Job job = queue.pop();
    const std::uint32_t left_at_trigger = queue.empty() ? tuning.lead + 1 : 0;
    const std::uint32_t first = job.work.k_begin * tuning.panels;
    uint4 at = {first * params.b.next.x, job.line, first * params.b.next.z,
                params.b.batched ? job.work.batch : 0};
    const auto load_steps = [&](auto load_panel) {
#pragma unroll 1
      for (std::uint32_t left = job.work.k_end - job.work.k_begin; left != 0; --left) {
        const std::uint32_t full = block.full(cursor.place);
        std::uint32_t to = block.address(block.weights_of(cursor.place * tuning.panels));
        const std::uint32_t end = to + tuning.panels * 2 * kHalfBytes;
        ptx::wait(block.empty(cursor.place), cursor.phase ^ 1);
        __syncwarp();
        const bool elected = ptx::elect_one();
        if (elected) ptx::arrive_expecting(full, tuning.panels * 2 * kHalfBytes);
#pragma unroll 1
        do {
          if (elected) load_panel(to, full);
          at.x += params.b.next.x;
          at.z += params.b.next.z;
          to += 2 * kHalfBytes;
        } while (T.most_panels() > 1 && to != end);
        cursor.advance(tuning.stages);
        if (left <= left_at_trigger) ptx::let_next_kernel_start();
      }
    };
    const auto box = [&](std::uint32_t half) {
      return uint4{at.x, at.y + half * params.halves.second_box, at.z, at.w};
    };
    if (shares) {
      // The two blocks of a cluster fetch one half each.
      load_steps([&, half = block.in_cluster.x](std::uint32_t to, std::uint32_t full) {
        ptx::multicast_box(to + half * kHalfBytes, &params.halves.maps[half], box(half), full,
                           params.b.policy, 0b11);
      });
    } else {
      load_steps([&](std::uint32_t to, std::uint32_t full) {
        ptx::load_box(to, &params.halves.maps[0], box(0), full, params.b.policy);
        ptx::load_box(to + kHalfBytes, &params.halves.maps[1], box(1), full, params.b.policy);
      });
    }
  }
  // A block must outlive its neighbour's arrivals on its barriers.
#pragma unroll 1
  for (int stage = 0; stage < tuning.stages && shares; ++stage) {
    ptx::wait(block.empty(cursor.place), cursor.phase ^ 1);
    cursor.advance(tuning.stages);
  }
}

/// Each of two warps brings half of a tile's tokens, if the job has any there.
template <Tile T>
GEMMSMITH_DEVICE void load_tokens(const Block<T>& block, std::uint32_t half) {
  constexpr std::uint32_t kPanelBytes = T.m * stages::kPanelBytes;
  static_assert(T.most_panels() == 1);
  const Params& params = params_of(block);
  stages::Cursor cursor;
  ptx::prefetch_map(&params.a_maps.whole);
  ptx::wait_for_previous_kernel();
  for (Queue<T> queue; !queue.empty();) {
    const Job job = queue.pop();
    const bool has_tokens = job.tokens > half * T.m / 2;
#pragma unroll 1
    for (std::uint32_t step = job.work.k_begin; step != job.work.k_end; ++step) {
      const std::uint32_t full = block.full(cursor.place);
      ptx::wait(block.empty(cursor.place), cursor.phase ^ 1);
      __syncwarp();
      if (ptx::elect_one()) {
        ptx::arrive_expecting(full, has_tokens ? T.token_panels() * kPanelBytes / 2 : 0);
#pragma unroll
        for (std::uint32_t panel = 0; panel < T.token_panels() && has_tokens; ++panel) {
          ptx::load_box(
              block.address(block.tokens_of(cursor.place)) + panel * kPanelBytes + half * kPanelBytes / 2,
              &params.a_maps.whole,
              {(step * T.token_panels() + panel) * params.a.next.x, job.token + half * T.m / 2, 0,
               params.a.batched ? job.work.batch : 0},
              full, stages::kEvictNormal);
        }
      }
      cursor.advance(params.tuning.stages);
    }
  }
}

/// `thread` is below 64, and takes the same 16 bytes of every eighth row. Rows beyond the job's keep whatever
/// they held, since their sums are never stored.
template <Tile T>
GEMMSMITH_DEVICE void gather_tokens(const Block<T>& block, std::uint32_t thread) {
  constexpr int kRows = T.m / 8;
  const Params& params = params_of(block);
  const std::uint32_t panels = params.tuning.panels * T.token_panels();
  const std::uint32_t row = thread / 8;
  // The swizzle permutes a line's 16-byte chunks by the line's number.
  const std::uint32_t first =
      block.address(block.tokens_of(0)) + row * stages::kPanelBytes + 16 * (thread % 8 ^ row);
  stages::Cursor cursor;
  ptx::wait_for_previous_kernel();
  for (Queue<T> queue; !queue.empty();) {
    const Job job = queue.pop();
    const int rows_left = static_cast<int>(job.tokens - row);
    std::uint32_t tokens[kRows];
    find_slots(params.sources, tokens, job.token + row, 8, rows_left);
#pragma unroll
    for (std::uint32_t& token : tokens) token = token / params.sources.top;
    std::uint32_t depth = job.work.k_begin * panels * stages::kPanelBytes + 16 * (thread % 8);
#pragma unroll 1
    for (std::uint32_t left = job.work.k_end - job.work.k_begin; left != 0; --left) {
      std::uint32_t to = first + cursor.place * panels * T.m * stages::kPanelBytes;
      ptx::wait(block.empty(cursor.place), cursor.phase ^ 1);
#pragma unroll 1
      for (std::uint32_t panel = 0; panel < panels; ++panel) {
        const bool beyond_k = depth >= params.k_bytes;
        const std::byte* const from =
            params.tokens + job.work.batch * params.token_batch_bytes + (beyond_k ? 0 : depth);
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          ptx::stream_16_bytes_async(to + 8 * i * stages::kPanelBytes,
                                     ptx::skip_bytes(from, tokens[i], params.token_line_bytes),
                                     8 * i < rows_left, beyond_k);
        }
        depth += stages::kPanelBytes;
        to += T.m * stages::kPanelBytes;
      }
      ptx::arrive_after_copies(block.full(cursor.place));
      cursor.advance(params.tuning.stages);
    }
  }
  // Copies that are still under way need their thread.
  ptx::wait_for_copies();
}

}  // namespace gemmsmith::cuda::grouped
