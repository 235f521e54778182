// Products that share a GPU with other work must end, and give the bits that they give alone.
#include <algorithm>
#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "cuda/gpu_platform.hpp"
#include "cuda/neighbours.hpp"

namespace gemmsmith::cuda {
namespace {

class GpuConcurrency : public GpuPlatform {
 protected:
  [[nodiscard]] Plan stream_k_plan(const Problem& problem) const {
    return {problem, device(), {.stream_k = true, .vendor = false}};
  }

  /// Leaves the output poisoned.
  static std::string output_alone(measure::Fixture& fixture, const Plan& plan) {
    EXPECT_EQ(fixture.check(plan).reason, "") << plan.solution().name();
    std::string output = fixture.output();
    fixture.reset_output();
    return output;
  }

  static void start(const Plan& plan, const measure::Fixture& fixture, const OwnedStream& stream) {
    launch(plan, fixture.operands(), fixture.scalars(), stream.get());
  }
};

TEST_F(GpuConcurrency, EightThreadsOnEightStreams) {
  std::vector<measure::Fixture> fixtures;
  std::vector<Plan> plans;
  std::vector<std::string> expected;
  for (const Precision precision : {Precision::bf16, Precision::fp8_block}) {
    for (const auto& [m, n, k] :
         {std::array{4, 2320, 8192}, {520, 4400, 2048}, {40, 4096, 4096}, {136, 1296, 8192}}) {
      const Problem problem = make_problem(m, n, k, precision);
      plans.push_back(m == 40 ? Plan(problem, device()) : stream_k_plan(problem));
      expected.push_back(output_alone(fixtures.emplace_back(*testbed, problem), plans.back()));
    }
  }
  for (int round = 0; round < 10; ++round) {
    std::vector<std::future<void>> threads;
    for (std::size_t i = 0; i < plans.size(); ++i) {
      threads.push_back(std::async(std::launch::async, [&, i] {
        const OwnedStream stream = make_stream();
        for (int repeat = 0; repeat < 300; ++repeat) start(plans[i], fixtures[i], stream);
        check(cudaStreamSynchronize(stream.get()), "waiting for a stream");
      }));
    }
    for (std::future<void>& thread : threads) thread.get();
    for (std::size_t i = 0; i < plans.size(); ++i) {
      ASSERT_TRUE(fixtures[i].output() == expected[i]) << plans[i].solution().name() << ", round " << round;
      fixtures[i].reset_output();
    }
  }
}

TEST_F(GpuConcurrency, AGraphOutlivesAnotherOfItsStream) {
  const OwnedStream stream = make_stream();
  const Problem problem = make_problem(520, 4400, 2048, Precision::bf16);
  const Plan plan = stream_k_plan(problem);
  measure::Fixture kept(*testbed, problem);
  measure::Fixture other(*testbed, problem, {.seed = 1});
  const std::string expected = output_alone(kept, plan);
  Executable doomed = capture(stream.get(), [&] { start(plan, other, stream); });
  const Executable survivor = capture(stream.get(), [&] { start(plan, kept, stream); });
  const OwnedStream beside = make_stream();
  for (int round = 0; round < 20; ++round) {
    check(cudaGraphLaunch(doomed.get(), beside.get()), "launching a graph");
    doomed.reset();
    check(cudaGraphLaunch(survivor.get(), stream.get()), "launching a graph");
    synchronize(device());
    ASSERT_TRUE(kept.output() == expected) << "round " << round;
    kept.reset_output();
    doomed = capture(stream.get(), [&] { start(plan, other, stream); });
  }
}

TEST_F(GpuConcurrency, StreamKEndsWhileAnotherKernelHoldsMostMultiprocessors) {
  HogSignals* signals = nullptr;
  check(cudaMallocHost(reinterpret_cast<void**>(&signals), sizeof(HogSignals)), "pinning memory");
  const Owned<HogSignals*, cudaFreeHost> pinned(signals);
  const int held = device().compute_units * 7 / 8;
  const auto all_are_held = [&] {
    return std::all_of(signals->holding, signals->holding + held,
                       [](std::uint32_t& flag) { return std::atomic_ref(flag).load() != 0; });
  };
  const OwnedStream stream = make_stream();
  const OwnedStream hogs_stream = make_stream();
  std::size_t ran = 0;
  for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::int8}) {
    measure::Fixture fixture(*testbed, make_problem(520, 4400, 4096, precision));
    std::set<std::string> kernels;
    for (const Candidate& each :
         candidates(fixture.problem(), device(), {.stream_k = true, .vendor = false})) {
      // The hog may leave no two neighbours for a cluster.
      const bool has_cluster = each.solution.name().find("cluster") != std::string::npos;
      if (has_cluster || !kernels.insert(each.solution.kernel).second) continue;
      const Plan plan(fixture.problem(), device(), {.solution = each.solution});
      // The first launch allocates, which would wait for the hog.
      start(plan, fixture, stream);
      synchronize(device());
      const std::string expected = output_alone(fixture, plan);

      *signals = {};
      launch_hog(signals, held, static_cast<int>(device().l1_bytes), hogs_stream.get());
      while (!all_are_held() && cudaStreamQuery(hogs_stream.get()) == cudaErrorNotReady)
        std::this_thread::yield();
      for (int repeat = 0; repeat < 3; ++repeat) start(plan, fixture, stream);
      check(cudaStreamSynchronize(stream.get()), "waiting for a stream");
      const bool ended_first = all_are_held();
      std::atomic_ref(signals->release) = 1;
      synchronize(device());
      ASSERT_TRUE(ended_first) << each.solution.name();
      EXPECT_TRUE(fixture.output() == expected) << each.solution.name();
      ++ran;
    }
  }
  EXPECT_GE(ran, 3U);
}

}  // namespace
}  // namespace gemmsmith::cuda
