// The host's side of Hopper's grouped kernels: their schedule, their names and their model.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <vector>

#include "backends/cuda/grouped/candidates.hpp"
#include "backends/cuda/grouped/strips.hpp"
#include "core/prologue.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/pack.hpp"
#include "model/profile.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

std::vector<Candidate> on_h100(const Problem& problem) {
  static const model::Profile profile = model::load_profile("h100");
  return candidates(after_prologue(problem), profile.device, profile.hopper.grouped);
}

Config first_choice(const Problem& problem) {
  return to_config(on_h100(problem).at(0).solution).value_or(Config{});
}

TEST(GroupedSchedule, GivesEachRowOfEachTileToOneBlock) {
  std::mt19937 random(1);
  const auto draw = [&](std::uint32_t least, std::uint32_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int trial = 0; trial < 200; ++trial) {
    const Tile& tile = kTiles.at(trial % kTiles.size());
    const std::uint32_t cluster = draw(1, 2);
    const Tiling tiling{.table = {.height = stages::Divisor(tile.m * cluster)},
                        .tiles_n = stages::Divisor(draw(1, 5)),
                        .cluster = cluster,
                        .row_step = static_cast<std::uint32_t>(row_step(tile))};
    std::vector<Strip> strips;
    std::vector<std::uint32_t> group_of_row;
    for (std::uint32_t group = 0; group < 4; ++group) {
      const std::uint32_t rows = draw(0, 1) == 0 ? draw(0, 3) : draw(0, 20 * tile.m);
      for (std::uint32_t index = 0; index < tiling.table.strips_of(rows); ++index)
        strips.push_back({group, static_cast<std::uint32_t>(group_of_row.size()), rows, index});
      group_of_row.insert(group_of_row.end(), rows, group);
    }
    const std::uint32_t tiles_n = tiling.tiles_n.value();
    std::vector<int> visits(group_of_row.size() * tiles_n);
    for (std::uint32_t number = 0; number < strips.size() * tiles_n * cluster; ++number) {
      const Strip& strip = strips[number / cluster / tiles_n];
      const Place place = tiling.place(number / cluster, strip, number % cluster);
      ASSERT_LE(place.rows, static_cast<std::uint32_t>(tile.m));
      ASSERT_LT(place.tile_n, tiles_n);
      for (std::size_t row = place.first_row; row < place.first_row + place.rows; ++row) {
        ASSERT_EQ(group_of_row.at(row), strip.group);
        ++visits[row * tiles_n + place.tile_n];
      }
    }
    ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits)) << "trial " << trial;
  }
}

TEST(GroupedSchedule, DealsEachTileToAsManyNeighboursAsItHasParts) {
  for (const std::uint32_t workers : {1, 7, 132}) {
    for (const std::uint32_t most_parts : {1, 3, 8}) {
      for (std::uint32_t tiles = 0; tiles < 300; ++tiles) {
        std::vector<std::uint32_t> shares(tiles);
        for (std::uint32_t worker = 0; worker < workers; ++worker) {
          const Deal deal(tiles, stages::Divisor(workers), worker, most_parts);
          for (std::uint32_t job = 0; job < deal.jobs(); ++job) {
            const std::uint32_t parts = deal.parts_of(job);
            ASSERT_LE(parts, most_parts);
            ASSERT_TRUE(parts == 1 || deal.tile_of(job, workers) == worker / parts);
            // Every number of parts up to 8 divides 840.
            shares.at(deal.tile_of(job, workers)) += 840 / parts;
          }
        }
        ASSERT_EQ(std::ranges::count(shares, 840U), tiles)
            << workers << " workers, " << most_parts << " parts";
      }
    }
  }
}

TEST(GroupedNames, ReadBackAndRefuseUnknownKnobs) {
  for (const Precision precision :
       {Precision::bf16, Precision::fp8_block, Precision::int8, Precision::mxfp4_weight}) {
    for (const std::int64_t tokens : {1, 3000}) {
      const std::vector<Candidate> all =
          on_h100(with_packed_weights(make_experts(tokens, {16, 4, 2048, 1024}, precision)));
      ASSERT_FALSE(all.empty());
      for (const Candidate& candidate : all)
        EXPECT_EQ(to_solution(to_config(Solution::parse(candidate.solution.name())).value_or(Config{})),
                  candidate.solution);
    }
  }
  EXPECT_FALSE(to_config(Solution::parse("cuda.tiled_128x256w2")).has_value());
  EXPECT_THROW(to_config(Solution::parse("cuda.grouped_16x128w1.downstages4")), Unsupported);
  EXPECT_THROW(to_config(Solution::parse("cuda.experts_16x128w1_16x128w1.unsorted2")), Unsupported);
}

TEST(GroupedModel, FollowsTheRowsThatAnExpertCanExpect) {
  const ExpertSizes sizes{64, 6, 3072, 1024};
  const Config one = first_choice(make_experts(1, sizes, Precision::bf16));
  EXPECT_TRUE(one.unsorted);
  EXPECT_LE(one.first.tile().m, 16);
  const Config many = first_choice(make_experts(8000, sizes, Precision::bf16));
  EXPECT_FALSE(many.unsorted);
  EXPECT_GE(many.first.tile().m, 128);
  // Under expert parallelism most slots go to other GPUs.
  Problem shard = make_experts(8000, sizes, Precision::bf16);
  shard.experts.mapped_ids = 4096;
  EXPECT_LE(first_choice(shard).first.tile().m, 64);
}

TEST(GroupedModel, SplitsNothingThatMustBeBatchInvariant) {
  Problem layer = make_experts(1, {64, 2, 8192, 256}, Precision::bf16);
  EXPECT_GT(first_choice(layer).first.tuning.split_k, 1);
  layer.numerics.batch_invariant = true;
  const std::vector<Candidate> all = on_h100(layer);
  ASSERT_FALSE(all.empty());
  for (const Candidate& candidate : all)
    EXPECT_THAT(candidate.solution.name(), testing::Not(testing::HasSubstr("splitk")));
}

}  // namespace
}  // namespace gemmsmith::cuda::grouped
