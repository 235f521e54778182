#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/grouped/scan.cuh"
#include "backends/cuda/grouped/small_kernels.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

constexpr int kMostThreads = 1024;

/// Each of the numbers is an item. With offsets or row ids, an item has the rows from the furthest end before
/// it to its own.
struct Groups {
  const std::int32_t* numbers;
  Grouping grouping;
  std::uint32_t items;
  std::int32_t rows;
  std::uint32_t groups;

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t end_of(std::uint32_t item) const {
    if (grouping != Grouping::row_ids) return min(max(numbers[item], 0), rows);
    return item + 1 == items || numbers[item] != numbers[item + 1] ? item + 1 : 0;
  }

  /// `first` is the furthest end before the share.
  template <typename Visit>
  GEMMSMITH_DEVICE void for_each(Share share, std::uint32_t first, Visit visit) const {
    for (std::uint32_t item = share.begin; item < share.end; ++item) {
      if (grouping == Grouping::counts) first = 0;
      const std::uint32_t end = max(first, end_of(item));
      const std::uint32_t group = grouping == Grouping::row_ids ? numbers[item] : item;
      if (group < groups) visit(Strip{group, first, end - first});
      first = end;
    }
  }
};

__global__ void __launch_bounds__(kMostThreads, 1) cut(const Groups groups, const StripTable table) {
  admit_next_and_await_previous();
  const Share share(groups.items);
  std::uint32_t first[1] = {};
  for (std::uint32_t item = share.begin; item < share.end; ++item)
    first[0] = max(first[0], groups.end_of(item));
  scan_block(first, [](std::uint32_t a, std::uint32_t b) { return max(a, b); });
  std::uint32_t place[1] = {};
  groups.for_each(share, first[0], [&](const Strip& strip) { place[0] += table.strips_of(strip.rows); });
  scan_block(place, [](std::uint32_t a, std::uint32_t b) { return a + b; });
  groups.for_each(share, first[0], [&](const Strip& strip) {
    write_strips(table, place[0], strip);
    place[0] += table.strips_of(strip.rows);
  });
  if (threadIdx.x == blockDim.x - 1) *table.count = place[0];
}

}  // namespace

void cut_strips(const Problem& problem, const void* groups, const StripTable& table, cudaStream_t stream) {
  const std::int64_t items = problem.grouping == Grouping::row_ids ? problem.m : problem.batch;
  const auto threads =
      static_cast<int>(std::min<std::int64_t>(kMostThreads, stages::round_up<std::int64_t>(items, 32)));
  launch_overlapped(
      cut, 1, threads, stream,
      {static_cast<const std::int32_t*>(groups), problem.grouping, static_cast<std::uint32_t>(items),
       static_cast<std::int32_t>(problem.m), static_cast<std::uint32_t>(problem.batch)},
      table);
}

}  // namespace gemmsmith::cuda::grouped
