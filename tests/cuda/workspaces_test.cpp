// The memory that a launch borrows, and the counters that the platform keeps.
#include <algorithm>
#include <array>
#include <vector>

#include "cuda/gpu_platform.hpp"

namespace gemmsmith::cuda {
namespace {

class GpuWorkspaces : public GpuPlatform {
 protected:
  [[nodiscard]] Plan split_plan(const measure::Fixture& fixture) const {
    return {fixture.problem(), device(), {.solution = Solution::parse("cuda.generic_32x64.splitk4")}};
  }

  static Problem long_product() { return make_problem(24, 200, 4096, Precision::bf16); }
};

TEST_F(GpuWorkspaces, EachStreamAndEachCaptureHasCountersOfItsOwn) {
  const std::array streams{make_stream(), make_stream()};
  const std::array scratch{Buffer(device(), kWorkspaceCounterBytes), Buffer(device(), kWorkspaceCounterBytes),
                           Buffer(device(), kWorkspaceCounterBytes),
                           Buffer(device(), kWorkspaceCounterBytes)};
  std::vector<void*> counters;
  const auto ask = [&](const OwnedStream& stream) {
    void* const memory = scratch.at(counters.size()).data();
    counters.push_back(platform().counters_for(stream.get(), memory));
    EXPECT_EQ(platform().counters_for(stream.get(), memory), counters.back());
  };
  for (const OwnedStream& stream : streams) ask(stream);
  const std::array graphs{capture(streams[0].get(), [&] { ask(streams[0]); }),
                          capture(streams[0].get(), [&] { ask(streams[0]); })};
  for (const Executable& graph : graphs)
    check(cudaGraphLaunch(graph.get(), streams[0].get()), "launching a graph");
  synchronize(device());
  for (void* const set : counters) {
    EXPECT_EQ(std::ranges::count(counters, set), 1);
    EXPECT_TRUE(
        measure::holds_only(platform(), static_cast<std::byte*>(set), kWorkspaceCounterBytes, std::byte{0}));
  }
}

TEST_F(GpuWorkspaces, GraphsKeepTheirWorkspacesWhileOthersGrowAndGo) {
  const OwnedStream stream = make_stream();
  const OwnedStream beside = make_stream();
  std::array products{restaged_product(520), restaged_product(2100, 1), restaged_product(1030, 2)};
  // The second product outgrows the workspace of the first, and both plans are made during the capture.
  const Executable graph = capture(stream.get(), [&] {
    multiply(products[0], stream.get());
    multiply(products[1], stream.get());
  });
  for (int round = 0; round < 3; ++round) {
    for (measure::Fixture& product : products) product.reset_output();
    const Executable brief = capture(stream.get(), [&] { multiply(products[2], stream.get()); });
    check(cudaGraphLaunch(graph.get(), beside.get()), "launching a graph");
    if (round == 1) {
      multiply(products[2], stream.get());
    } else {
      check(cudaGraphLaunch(brief.get(), stream.get()), "launching a graph");
    }
    synchronize(device());
    for (measure::Fixture& product : products) EXPECT_EQ(product.judge().reason, "") << "round " << round;
  }
}

// There are more of them than sets of counters, so the later ones count in the scratch memory.
TEST_F(GpuWorkspaces, ScratchMayHoldAnythingOnAnyNumberOfStreamsAndGraphs) {
  measure::Fixture fixture(*testbed, long_product());
  const Plan plan = split_plan(fixture);
  const measure::GuardedBuffer scratch(platform(), plan.workspace_bytes(), std::byte{0xFF});
  std::vector<Executable> graphs;
  for (int round = 0; round < 420; ++round) {
    const OwnedStream stream = make_stream();
    const auto launch = [&] {
      plan.launch_on_scratch(fixture.operands(), fixture.scalars(), scratch.data(), stream.get());
    };
    fixture.reset_output();
    platform().fill(scratch.data(), std::byte{0xFF}, scratch.bytes());
    if (round % 4 == 0) {
      launch();
    } else {
      graphs.push_back(capture(stream.get(), launch));
      check(cudaGraphLaunch(graphs.back().get(), stream.get()), "launching a graph");
    }
    synchronize(device());
    ASSERT_EQ(fixture.judge().reason, "") << "round " << round;
  }
  EXPECT_TRUE(scratch.guards_are_intact());
}

// Together they pass the budget, so the later ones allocate as they run.
TEST_F(GpuWorkspaces, ManyGraphsMayRunAtOnce) {
  std::vector<measure::Fixture> products;
  std::vector<OwnedStream> streams;
  std::vector<Executable> graphs;
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    products.push_back(restaged_product(1030, seed));
    streams.push_back(make_stream());
    graphs.push_back(capture(streams[0].get(), [&] { multiply(products.back(), streams[0].get()); }));
    products.back().reset_output();
  }
  for (int replay = 0; replay < 3; ++replay) {
    for (std::size_t i = 0; i < graphs.size(); ++i)
      check(cudaGraphLaunch(graphs[i].get(), streams[i].get()), "launching a graph");
  }
  synchronize(device());
  for (measure::Fixture& product : products) EXPECT_EQ(product.judge().reason, "");
}

}  // namespace
}  // namespace gemmsmith::cuda
