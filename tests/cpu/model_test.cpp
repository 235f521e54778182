// Choosing settings, checking them, and sharing the tiles among threads.
#include <gmock/gmock.h>

#include <random>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/launcher.hpp"
#include "conformance/cases.hpp"
#include "model/cpu/search.hpp"
#include "support.hpp"

namespace gemmsmith::cpu {
namespace {

using test::refuses;

Device server(const InstructionSet& isa, int cores, std::int64_t l1_bytes = 32768,
              std::int64_t l2_bytes = 524288) {
  Device device{.compute_units = cores, .clock_ghz = 3, .l1_bytes = l1_bytes, .l2_bytes = l2_bytes};
  estimate_rates(device, isa, cores);
  return device;
}

Config pick(const Problem& problem, const Device& device, const InstructionSet& isa = kAvx2) {
  std::vector<RatedConfig> all;
  for (const Path path : kPaths)
    std::ranges::copy(rate_configs(problem, device, isa, path), std::back_inserter(all));
  return std::ranges::min(all, {}, [](const RatedConfig& rated) { return rated.prediction.us; }).config;
}

TEST(CpuModel, StreamsForOneTokenTurnsForDozensAndBlocksForThousands) {
  for (const InstructionSet& isa : {kAvx2, kAvx512}) {
    for (const Precision precision :
         {Precision::f32, Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight}) {
      const auto path_for = [&](std::int64_t m) {
        return pick(make_problem(m, 5120, 5120, precision), server(isa, 4), isa).path;
      };
      EXPECT_EQ(path_for(1), Path::stream) << isa.name << ' ' << name_of(precision);
      EXPECT_EQ(path_for(32), Path::turned) << isa.name << ' ' << name_of(precision);
    }
    EXPECT_EQ(pick(make_problem(8192, 5120, 5120, Precision::f32), server(isa, 32), isa).path, Path::blocked);
  }
}

TEST(CpuModel, BlocksGrowWithTheCaches) {
  const Problem problem = make_problem(2048, 4096, 4096, Precision::f32);
  const Config small = pick(problem, server(kAvx2, 1, 16384, 131072));
  const Config large = pick(problem, server(kAvx2, 1, 65536, 2097152));
  EXPECT_LT(small.kc, large.kc);
  EXPECT_LE(small.kc * small.nb * 4, 131072);
}

TEST(CpuModel, TinyProblemsWakeNoThreadsAndLargeOnesAll) {
  const Device device = server(kAvx2, 64);
  const auto threads_for = [&](const Problem& problem) {
    return make_grid(problem, pick(problem, device), 64).threads;
  };
  EXPECT_EQ(threads_for(make_problem(2, 256, 16, Precision::f32)), 1);
  EXPECT_EQ(threads_for(make_problem(1, 8192, 8192, Precision::bf16)), 64);
  EXPECT_EQ(threads_for(make_problem(8192, 64, 8192, Precision::bf16)), 64);
}

TEST(CpuModel, TilesCoverTheOutputExactlyOnce) {
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    const auto up_to = [&](int most) { return static_cast<int>(1 + random() % most); };
    Problem problem = make_problem(up_to(900), up_to(9000), 64, Precision::f32);
    problem.batch = up_to(3);
    const Config config{.path = kPaths.at(random() % 3),
                        .mr = 6,
                        .mc = 32 + up_to(500),
                        .nc = 64 * up_to(40),
                        .split_m = random() % 2 == 0};
    const int threads = up_to(200);
    const Grid grid = make_grid(problem, config, threads);
    ASSERT_LE(grid.threads, threads);
    for (const auto& [cut, length, limit] :
         {std::tuple(grid.rows, problem.m, config.mc), {grid.columns, problem.n, config.nc}}) {
      std::int64_t next = 0;
      for (std::int64_t index = 0; index < cut.parts; ++index) {
        const Range part = cut.part(index);
        ASSERT_TRUE(part.first == next && part.count > 0 &&
                    part.count <= std::min<std::int64_t>(limit, cut.longest()))
            << i;
        next = part.end();
      }
      ASSERT_EQ(next, length);
    }
  }
}

TEST(CpuModel, TheBestIsTheFirstCandidateAndNamesAreDistinct) {
  conformance::CaseMaker cases(1);
  for (int i = 0; i < 200; ++i) {
    const Problem problem = cases.ragged({i % 2 == 0 ? 40 : 5000, 9000, 9000}).problem;
    const Device device = server(supported_kernels().front().isa, 1 << (i % 7));
    std::vector<Candidate> all = backend().candidates(problem, device);
    ASSERT_EQ(backend().best(problem, device).name(), all.at(0).solution.name()) << to_string(problem);
    ASSERT_TRUE(std::ranges::is_sorted(all, {}, &Candidate::predicted_us) && all[0].predicted_us > 0);
    std::ranges::sort(all, {}, &Candidate::solution);
    ASSERT_EQ(std::ranges::adjacent_find(all, {}, &Candidate::solution), all.end());
  }
}

TEST(CpuModel, ScratchIsBoundedWhateverTheSizes) {
  const Device device = server(supported_kernels().front().isa, 1, 131072, 16777216);
  for (const Precision precision : conformance::kPrecisions) {
    for (const std::int64_t m : {1, 8, 96, 1536, 1 << 20}) {
      for (const Activation activation : {Activation::none, Activation::swiglu}) {
        for (const Order order : {Order::col_major, Order::row_major, Order::packed}) {
          Problem problem = make_problem(m, 1 << 20, 1 << 20, precision);
          if (!is_4bit(problem.b.type)) problem.b.order = order;
          problem.epilogue.activation = activation;
          problem = with_dense_strides(problem);
          for (const Candidate& candidate : backend().candidates(problem, device))
            ASSERT_LT(backend().bind(problem, candidate.solution, device)->workspace_bytes(), 32'000'000U);
        }
      }
    }
  }
}

TEST(CpuSolutions, WrongKernelsAndKnobsAreRefusedWithTheRule) {
  const std::string isa(supported_kernels().back().isa.name);
  const auto binding = [&](const std::string& path, const std::string& knobs, Order order = Order::col_major,
                           bool invariant = false) {
    return [=] {
      Problem problem = make_problem(1 << 16, 1 << 16, 4096, Precision::bf16, order);
      problem.numerics.batch_invariant = invariant;
      Plan(problem, find_device("cpu"),
           {.solution = Solution::parse("cpu." + path + "_" + isa + "." + knobs)});
    };
  };
  const std::string good = "mr4_mc96_nc64_kc128_nb64";
  EXPECT_NO_THROW(binding("blocked", good)());
  EXPECT_TRUE(refuses<Unsupported>(binding("fast", good), "it has blocked_"));
  EXPECT_TRUE(refuses<Unsupported>(binding("blocked", good + "_stages3"), "the knob 'stages' is not one of"));
  EXPECT_TRUE(refuses<Unsupported>(binding("blocked", "mr5_mc96_nc64_kc128_nb64"),
                                   "mr is 5, but must be one of 1 2 4 6"));
  EXPECT_TRUE(refuses<Unsupported>(binding("blocked", "mr4_mc96_nc64_nb64"), "kc is missing"));
  EXPECT_TRUE(refuses<Unsupported>(binding("blocked", "mr4_mc96_nc64_kc128_nb65"), "nb is 65"));
  EXPECT_TRUE(refuses<Unsupported>(binding("blocked", good + "_ks8"), "unless the weights are stored [K,N]"));
  EXPECT_TRUE(refuses<Unsupported>(binding("blocked", "mr4_mc65536_nc65536_kc128_nb64"), "bytes a thread"));
  EXPECT_TRUE(refuses<Unsupported>(binding("turned", good, Order::row_major), "lie along K"));
  EXPECT_TRUE(refuses<Unsupported>(binding("stream", good, Order::col_major, true), "not batch-invariant"));
}

}  // namespace
}  // namespace gemmsmith::cpu
