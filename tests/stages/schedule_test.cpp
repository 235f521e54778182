#include "gemmsmith/stages/common/schedule.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <set>
#include <tuple>
#include <vector>

#include "gemmsmith/stages/common/schedulers.hpp"

namespace gemmsmith::stages {
namespace {

using TileId = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;

std::map<TileId, std::vector<Work>> runs_by_tile(const Schedule& schedule) {
  std::map<TileId, std::vector<Work>> runs;
  const Dealer dealer(schedule);
  for (std::uint32_t worker = 0; worker < schedule.workers; ++worker) {
    for (WorkQueue queue(dealer, worker); !queue.empty();) {
      const Work work = queue.pop();
      runs[{work.batch, work.tile_m, work.tile_n}].push_back(work);
    }
  }
  return runs;
}

void expect_exact_cover(const Schedule& schedule) {
  const auto runs = runs_by_tile(schedule);
  ASSERT_EQ(runs.size(), schedule.tiles());
  std::set<std::uint32_t> slots;
  for (const auto& [id, parts] : runs) {
    std::uint32_t step = 0;
    for (std::uint32_t part = 0; part < parts.size(); ++part) {
      const Work& work = parts[part];
      ASSERT_TRUE(work.batch < schedule.batches && work.tile_m < schedule.tiles_m &&
                  work.tile_n < schedule.tiles_n);
      ASSERT_EQ(work.k_begin, step);
      ASSERT_GT(work.k_end, step);
      ASSERT_EQ(work.part, part);
      ASSERT_EQ(work.parts, parts.size());
      ASSERT_EQ(work.slot, parts[0].slot);
      if (work.parts > 1) {
        ASSERT_LT(work.slot + part, schedule.slots());
        ASSERT_TRUE(slots.insert(work.slot + part).second);
      }
      step = work.k_end;
    }
    ASSERT_EQ(step, schedule.k_steps);
  }
}

TEST(Schedule, AMaskLeavesOutJustTheTilesBeyondTheCounts) {
  constexpr std::uint32_t kTileTokens = 16;
  constexpr std::array<std::int32_t, 6> kCounts = {17, 0, INT32_MAX, -5, 16, 1};
  constexpr std::array<std::uint32_t, 6> kTilesKept = {2, 0, 3, 0, 1, 1};
  const Dealer dealer({.tiles_m = 3,
                       .tiles_n = 2,
                       .batches = 6,
                       .k_steps = 5,
                       .workers = 7,
                       .shared_tiles = 8,
                       .sharers = 7});
  std::map<TileId, std::uint32_t> steps;
  for (std::uint32_t worker = 0; worker < dealer.workers; ++worker) {
    for (auto queue = MaskedScheduler{kCounts.data()}.queue(dealer, worker, kTileTokens); !queue.empty();) {
      const Work work = queue.pop();
      EXPECT_LT(work.tile_m, kTilesKept.at(work.batch));
      steps[{work.batch, work.tile_m, work.tile_n}] += work.k_end - work.k_begin;
    }
  }
  EXPECT_EQ(steps.size(), 7U * dealer.tiles_n);
  for (const auto& [tile, count] : steps) EXPECT_EQ(count, dealer.k_steps);
}

TEST(Schedule, CoversEveryTileAndStepOnce) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose
  const auto pick = [&](std::uint32_t low, std::uint32_t high) {
    return std::uniform_int_distribution<std::uint32_t>(low, high)(random);
  };
  for (int trial = 0; trial < 2000; ++trial) {
    Schedule schedule{pick(1, 12),  pick(1, 12), pick(1, 3),     pick(1, 40),
                      pick(1, 140), pick(1, 16), pick(0, 1) == 1};
    if (trial % 4 != 0) {
      schedule.shared_tiles = pick(1, schedule.tiles());
      schedule.sharers = pick(1, std::min(schedule.workers, schedule.shared_steps()));
    }
    ASSERT_TRUE(schedule.valid());
    ASSERT_NO_FATAL_FAILURE(expect_exact_cover(schedule)) << "trial " << trial;
  }
}

TEST(Schedule, SplitKGivesEachWorkerOnePartOfOneTile) {
  for (std::uint32_t split = 2; split <= 8; ++split) {
    const Schedule schedule{
        .tiles_n = 21, .k_steps = 50, .workers = 21 * split, .shared_tiles = 21, .sharers = 21 * split};
    for (std::uint32_t worker = 0; worker < schedule.workers; ++worker) {
      const Dealer dealer(schedule);
      WorkQueue queue(dealer, worker);
      const Work work = queue.pop();
      EXPECT_EQ(work.tile, worker / split);
      EXPECT_EQ(work.part, worker % split);
      EXPECT_EQ(work.parts, split);
      EXPECT_TRUE(queue.empty());
    }
  }
}

TEST(Schedule, SlicesOfAClusterCoverEachStepOnce) {
  for (std::uint32_t count = 1; count <= 8; ++count) {
    for (std::uint32_t steps = count; steps < 100; ++steps) {
      std::uint32_t step = 0;
      for (std::uint32_t index = 0; index < count; ++index) {
        const Work slice = slice_of({.k_end = steps}, index, Divisor(count));
        ASSERT_EQ(slice.k_begin, step);
        ASSERT_GT(slice.k_end, step);
        step = slice.k_end;
      }
      ASSERT_EQ(step, steps);
    }
  }
}

TEST(Divisor, AgreesWithDivisionAroundEveryKindOfMultiple) {
  std::mt19937 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose
  for (int trial = 0; trial < 20000; ++trial) {
    const std::uint32_t value = std::max<std::uint32_t>(1, random() >> (1 + trial % 31));
    const std::uint32_t top = INT32_MAX / value * value;
    const auto any = static_cast<std::uint32_t>(random() >> 1);
    for (const std::uint32_t dividend : {0U, value - 1, value, top - 1, top, std::uint32_t{INT32_MAX}, any}) {
      ASSERT_EQ(dividend / Divisor(value), dividend / value) << dividend << " / " << value;
    }
  }
}

TEST(Schedule, RefusesWhatOverflowsOrStarvesASharer) {
  EXPECT_FALSE((Schedule{.tiles_m = 1U << 16, .tiles_n = 1U << 16}.valid()));
  EXPECT_FALSE((Schedule{.k_steps = 3, .workers = 4, .shared_tiles = 1, .sharers = 4}.valid()));
  EXPECT_FALSE((Schedule{.k_steps = 1U << 30, .workers = 8, .shared_tiles = 1, .sharers = 8}.valid()));
}

}  // namespace
}  // namespace gemmsmith::stages
