// The Hopper search space, its names and its schedules, without a GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <set>
#include <tuple>
#include <utility>

#include "backends/cuda/candidates.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/pack.hpp"
#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/bounds.hpp"
#include "model/hopper/cost.hpp"
#include "model/hopper/divisions.hpp"
#include "model/hopper/space.hpp"
#include "model/profile.hpp"

namespace gemmsmith::model::hopper {
namespace {

const Figures& figures(const Problem& problem) { return default_hopper_figures().of(problem); }

const Device& h100() {
  static const Device device = load_profile("h100").device;
  return device;
}

/// Aligned problems of every main loop, from a single element to many waves.
std::vector<Problem> random_problems(int count) {
  constexpr std::array kPrecisions = {
      Precision::bf16,         Precision::fp8_tensor,   Precision::fp8_block,
      Precision::int8,         Precision::mxfp4_weight, Precision::int4_weight,
      Precision::nvfp4_weight, Precision::fp8_weight,   Precision::w4a8};
  std::mt19937 random(3);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose
  const auto size = [&](int bits) {
    return static_cast<std::int64_t>(1 + random() % (1U << random() % bits));
  };
  std::vector<Problem> problems;
  for (int i = 0; i < count; ++i) {
    const Precision precision = kPrecisions.at(random() % kPrecisions.size());
    const Order order = is_4bit(scheme_of(precision).weights.type)   ? Order::packed
                        : i % 3 == 0 && precision == Precision::bf16 ? Order::row_major
                                                                     : Order::col_major;
    Problem problem = make_problem(size(13), 128 * size(8), 32 * size(10), precision, order);
    problem.batch = i % 7 == 0 ? 3 : 1;
    if (i % 4 == 0) problem.epilogue.activation = Activation::swiglu;
    problem.numerics.fast_accum = precision == Precision::fp8_tensor && i % 2 == 0;
    problem.numerics.batch_invariant = i % 11 == 0;
    problem.constant_weights = i % 13 < 5;
    problems.push_back(with_dense_strides(problem));
  }
  return problems;
}

TEST(Hopper, EveryProblemHasConfigurationsAndEveryKernelIsOffered) {
  std::set<std::size_t> offered;
  for (const Problem& problem : random_problems(500)) {
    const std::vector<Config> configs = search_space(problem, h100());
    ASSERT_FALSE(configs.empty()) << to_string(problem);
    for (const Config& config : configs) {
      offered.insert(config.instance + config.tile().trim / 8);
      const double us = predict(problem, config, h100(), figures(problem)).us;
      ASSERT_TRUE(std::isfinite(us) && us > 0) << to_string(problem) << ' ' << to_solution(config).name();
    }
  }
  EXPECT_EQ(offered.size(), kKernels.size());
}

TEST(Hopper, SchedulesCoverEachStepOnceHoweverFewClustersFit) {
  for (const Problem& problem : random_problems(40)) {
    for (const Config& config : search_space(problem, h100())) {
      for (const std::uint32_t places :
           {1U, 7U, count_active_clusters(h100(), config.tuning.cluster_blocks())}) {
        const stages::Dealer dealer(stages::make_schedule(problem, config.tile(), config.tuning, places));
        ASSERT_TRUE(dealer.valid());
        std::vector<std::uint32_t> next_step(dealer.tiles());
        for (std::uint32_t worker = 0; worker < dealer.workers; ++worker) {
          stages::WorkQueue queue(dealer, worker);
          ASSERT_FALSE(queue.empty()) << "the loaders expect a job";
          while (!queue.empty()) {
            const stages::Work work = queue.pop();
            ASSERT_EQ(std::exchange(next_step.at(work.tile), work.k_end), work.k_begin);
          }
        }
        ASSERT_EQ(std::ranges::count(next_step, dealer.k_steps), dealer.tiles());
        ASSERT_GE(std::int64_t{dealer.k_steps} * config.tuning.panels * config.tile().panel_k(), problem.k);
        ASSERT_LE(dealer.shared_tiles * config.tuning.sharing_blocks() * config.tile().warps() * 4,
                  stages::kCounterBytes);
      }
    }
  }
}

TEST(Hopper, TheBestIsTheFirstCandidate) {
  for (Problem problem : random_problems(500)) {
    if (problem.m % 3 == 0 && problem.b.order != Order::packed) problem.b.alignment = 8;
    EXPECT_EQ(cuda::own_best(problem, h100(), default_hopper_figures()),
              cuda::own_candidates(problem, h100(), default_hopper_figures()).at(0).solution)
        << to_string(problem);
  }
}

TEST(Hopper, OnlyRowsThatEndOnSixteenBytesAreAligned) {
  Problem problem = make_problem(63, 344, 256, Precision::f16);
  EXPECT_TRUE(stages::has_aligned_rows(problem));
  problem.n = 341;
  EXPECT_FALSE(stages::has_aligned_rows(problem));
  problem.n = 344;
  problem.epilogue.activation = Activation::swiglu;
  EXPECT_FALSE(stages::has_aligned_rows(problem));
}

TEST(Hopper, ATrimmedTileKeepsItsKernelsRegistersButTakesLessSharedMemory) {
  for (const Tile& tile : kTiles) {
    const Tile built = tile.built();
    ASSERT_EQ(std::ranges::count(kKernels, built), 1);
    EXPECT_EQ(std::ranges::count(kTiles, tile), 1);
    EXPECT_EQ(std::tuple(tile.sums_per_thread(), tile.window(), tile.most_panels(), tile.blocks_per_sm(),
                         tile.held_windows(), pipeline_offset(tile)),
              std::tuple(built.sums_per_thread(), built.window(), built.most_panels(), built.blocks_per_sm(),
                         built.held_windows(), pipeline_offset(built)));
    EXPECT_EQ(tile.panel_bytes(), built.panel_bytes() - tile.trim * stages::kPanelBytes);
  }
}

TEST(Hopper, TokensJustAboveAMultipleOfTheTileAreHardlyPadded) {
  for (const std::int64_t m : {262, 333, 390, 530, 650}) {
    const Problem problem = make_problem(m, 8192, 8192, Precision::bf16);
    const Tile tile = to_config(cuda::own_best(problem, h100(), default_hopper_figures())).value().tile();
    EXPECT_LT(stages::round_up<std::int64_t>(m, tile.m), m * 11 / 10) << m;
  }
}

TEST(Hopper, NamesParseBack) {
  for (const Problem& problem : random_problems(30)) {
    const std::vector<Candidate> all = cuda::own_candidates(problem, h100(), default_hopper_figures());
    std::set<std::string> names;
    for (const Candidate& candidate : all) {
      const std::string name = candidate.solution.name();
      ASSERT_TRUE(names.insert(name).second) << name;
      if (const std::optional<Config> config = to_config(Solution::parse(name))) {
        ASSERT_EQ(to_solution(*config).name(), name);
        ASSERT_EQ(config->row_major_scales, name.ends_with("_aqrm"));
      }
    }
  }
}

TEST(Hopper, NoBoundExceedsAPrediction) {
  Device small = h100();
  small.compute_units = 60;
  small.l1_bytes = std::int64_t{160} * 1024;
  for (const Device& device : {h100(), small}) {
    for (const Problem& problem : random_problems(500)) {
      for (const std::size_t instance : suitable_kernels(problem)) {
        const KernelCost kernel(ProblemCost(problem, device, figures(problem)), instance);
        Divider(problem, device).for_each(instance, [&](const Division& division) {
          const DivisionBound bound(kernel, division);
          Pipelines(problem, device, instance).for_each(division, [&](const Pipeline& pipeline) {
            const Config config = complete(division, pipeline);
            if (!is_legal(problem, device, config)) return;
            const double clocks =
                predict(problem, config, device, figures(problem)).us * kernel.clocks_per_us * (1 + 1e-12);
            EXPECT_TRUE(least_clocks(kernel) + bound.overhead() <= clocks &&
                        bound.may_take_at_most(pipeline, clocks))
                << to_string(problem) << ' ' << to_solution(config).name();
          });
        });
        if (HasFailure()) return;
      }
    }
  }
}

TEST(Hopper, UnknownKnobsAndImpossibleSettingsAreRefused) {
  for (const char* knobs : {"colour3", "stages", "evict2"}) {
    EXPECT_THROW((void)to_config(Solution::parse(std::string("cuda.tiled_128x256w2.") + knobs)), Unsupported)
        << knobs;
  }
  const Problem problem = make_problem(512, 512, 256, Precision::bf16);
  const auto reason = [&](const stages::Tuning& tuning) {
    return stages::why_not(problem, tiled(Math::half, 128, 256), tuning, static_cast<int>(h100().l1_bytes));
  };
  EXPECT_EQ(reason({}), nullptr);
  EXPECT_STREQ(reason({.stages = 5}), "its stages do not fit shared memory");
  EXPECT_STREQ(reason({.panels = 3}), "a knob is out of range");
  EXPECT_STREQ(reason({.cluster_k = 2, .stream_k = 1}), "K can be split in one way only");
  EXPECT_STREQ(reason({.cluster_k = 8}), "K is too short to split");
}

TEST(Hopper, TheModelChargesASplitThatLeavesTheResidualNoRoomInThePipeline) {
  const Profile h100 = load_profile("h100");
  const auto residual_us = [&](const char* name) {
    const Config config = to_config(Solution::parse(name)).value();
    Problem problem = with_packed_weights(make_problem(128, 5120, 8192, Precision::int4_weight));
    const double bare_us = predict(problem, config, h100.device, h100.hopper.in_layer).us;
    problem.epilogue.reads_c = true;
    return predict(with_dense_strides(problem), config, h100.device, h100.hopper.in_layer).us - bare_us;
  };
  EXPECT_GT(residual_us("cuda.streaming_int4_128x192w3.clusterk4"), 2);
  EXPECT_EQ(residual_us("cuda.streaming_int4_128x128w2.stages5_splitk3"), 0);
}

}  // namespace
}  // namespace gemmsmith::model::hopper
