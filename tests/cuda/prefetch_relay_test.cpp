// A captured product has the one before it fetch some of its weights.
#include <cstring>
#include <vector>

#include "cuda/gpu_platform.hpp"
#include "cuda/neighbours.hpp"
#include "gemmsmith/stages/cuda/capture.cuh"
#include "gemmsmith/stages/sm90/params.hpp"
#include "model/hopper/config.hpp"

namespace gemmsmith::cuda {
namespace {

class GpuPrefetchRelay : public GpuHopper {
 protected:
  static stages::Relay relay_of(cudaGraphNode_t node) {
    cudaKernelNodeParams kernel{};
    check(cudaGraphKernelNodeGetParams(node, &kernel), "asking for a kernel's arguments");
    stages::Params params;
    std::memcpy(&params, kernel.kernelParams[0], sizeof(params));
    return params.relay;
  }

  /// Replays `first`, `between` and a large product. Returns what the first was asked to fetch.
  stages::Relay run_pair(measure::Fixture& first, const Plan& plan, measure::Fixture& second,
                         const std::function<void(cudaStream_t)>& between = nullptr) {
    const Plan next(second.problem(), device(), {.vendor = false});
    EXPECT_EQ(first.check(plan).reason, "");
    EXPECT_EQ(second.check(next).reason, "");
    const std::array expected = {first.output(), second.output()};
    void* const workspace = testbed->workspace(std::max(plan.workspace_bytes(), next.workspace_bytes()));
    const OwnedStream stream = make_stream();
    stages::Relay relay;
    const Executable graph = capture(stream.get(), [&] {
      plan.launch(first.operands(), first.scalars(), workspace, stream.get());
      cudaGraphNode_t node = stages::capture_of(stream.get()).tail;
      if (between) between(stream.get());
      next.launch(second.operands(), second.scalars(), workspace, stream.get());
      relay = relay_of(node);
    });
    first.reset_output();
    second.reset_output();
    check(cudaGraphLaunch(graph.get(), stream.get()), "launching a graph");
    synchronize(device());
    EXPECT_TRUE(first.output() == expected[0]);
    EXPECT_TRUE(second.output() == expected[1]);
    return relay;
  }
};

TEST_F(GpuPrefetchRelay, EveryKindOfHopperKernelPassesItOnAndKeepsItsBits) {
  measure::Fixture second(*testbed, make_problem(16, 2048, 4096, Precision::bf16));
  for (const Precision precision :
       {Precision::bf16, Precision::fp8_block, Precision::int8, Precision::fp8_weight}) {
    for (const bool reads_c : {false, true}) {
      Problem problem = make_problem(reads_c ? 40 : 200, 1536, 2048, precision);
      problem.epilogue.reads_c = reads_c;
      measure::Fixture first(*testbed, with_dense_strides(problem));
      std::vector<Candidate> all = candidates(first.problem(), device(), {.vendor = false});
      std::erase_if(all, [](const Candidate& each) { return !model::hopper::to_config(each.solution); });
      ASSERT_FALSE(all.empty());
      for (std::size_t i = 0; i < all.size(); i += 1 + all.size() / 40) {
        SCOPED_TRACE(to_string(problem) + ' ' + all[i].solution.name());
        const stages::Relay relay =
            run_pair(first, Plan(first.problem(), device(), {.solution = all[i].solution}), second);
        EXPECT_EQ(relay.first, second.operands().b);
        EXPECT_GT(relay.chunks, 0U);
      }
    }
  }
}

TEST_F(GpuPrefetchRelay, DoesNotReachPastAnotherKernelOrIntoAnotherGraph) {
  measure::Fixture first(*testbed, make_problem(64, 2048, 2048, Precision::bf16));
  measure::Fixture second(*testbed, make_problem(16, 2048, 4096, Precision::bf16));
  const Plan plan(first.problem(), device(), {.vendor = false});
  const auto other = [](cudaStream_t stream) { launch_late_copy(nullptr, nullptr, 0, 32'768, stream); };
  EXPECT_EQ(run_pair(first, plan, second, other).chunks, 0U);

  // The new graph's node may well lie where the last product's did.
  const Plan next(second.problem(), device(), {.vendor = false});
  const std::string expected = second.output();
  const OwnedStream stream = make_stream();
  const Executable graph = capture(stream.get(), [&] {
    other(stream.get());
    next.launch(second.operands(), second.scalars(), testbed->workspace(next.workspace_bytes()),
                stream.get());
  });
  second.reset_output();
  check(cudaGraphLaunch(graph.get(), stream.get()), "launching a graph");
  synchronize(device());
  EXPECT_TRUE(second.output() == expected);
}

}  // namespace
}  // namespace gemmsmith::cuda
