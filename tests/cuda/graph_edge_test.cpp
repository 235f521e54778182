// How a captured product follows the kernel before it.
#include <set>

#include "cuda/gpu_platform.hpp"
#include "cuda/neighbours.hpp"

namespace gemmsmith::cuda {
namespace {

class GpuGraphEdge : public GpuHopper {
 protected:
  static cudaGraphNode_t last_node(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* tail = nullptr;
    std::size_t count = 0;
    check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &tail, nullptr, &count),
          "asking for the last node");
    return *tail;
  }

  /// Of the edge that leads to the last of the launches.
  static int last_port(const std::function<void(cudaStream_t)>& launches, int priority = 0) {
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking, priority), "creating a stream");
    const OwnedStream stream(made);
    cudaGraphEdgeData edge{};
    capture(stream.get(), [&] {
      launches(stream.get());
      std::size_t count = 1;
      cudaGraphNode_t previous = nullptr;
      check(cudaGraphNodeGetDependencies(last_node(stream.get()), &previous, &edge, &count),
            "asking for its edge");
      EXPECT_EQ(count, 1U);
    });
    return edge.from_port;
  }
};

TEST_F(GpuGraphEdge, DependsOnTheKernelBefore) {
  const measure::Fixture fixture(*testbed, make_problem(4, 512, 1024, Precision::bf16));
  const auto port_after = [&](const char* solution, int shared_bytes, int products) {
    const Plan plan(fixture.problem(), device(), {.solution = Solution::parse(solution)});
    return last_port([&](cudaStream_t stream) {
      for (int i = 0; i < 2; ++i) launch_late_copy(nullptr, nullptr, 0, shared_bytes, stream);
      for (int i = 0; i < products; ++i) plan.launch(fixture.operands(), {}, nullptr, stream);
    });
  };
  const char* const direct = "cuda.direct_8x16w2d2";
  EXPECT_EQ(port_after(direct, 0, 1), cudaGraphKernelNodePortLaunchCompletion);
  EXPECT_EQ(port_after(direct, 0, 2), cudaGraphKernelNodePortProgrammatic);
  EXPECT_EQ(port_after(direct, 32'768, 1), cudaGraphKernelNodePortDefault);
  EXPECT_EQ(port_after(direct, 32'768, 2), cudaGraphKernelNodePortProgrammatic);
  EXPECT_EQ(port_after("cuda.streaming_8x64w1.stages8_panels2", 0, 1),
            cudaGraphKernelNodePortLaunchCompletion);
  EXPECT_EQ(port_after("cuda.streaming_8x64w1.stages8", 0, 1), cudaGraphKernelNodePortDefault);
  EXPECT_EQ(port_after("cuda.streaming_8x64w1.stages8_panels2_serial", 0, 1), cudaGraphKernelNodePortDefault);
}

TEST_F(GpuGraphEdge, StaysPlainAfterAKernelOfLowerPriority) {
  const measure::Fixture fixture(*testbed, make_problem(4, 512, 1024, Precision::bf16));
  const Plan plan(fixture.problem(), device(), {.solution = Solution::parse("cuda.direct_8x16w2d2")});
  const auto port_at = [&](int priority_before, int priority) {
    return last_port(
        [&](cudaStream_t stream) {
          for (int i = 0; i < 2; ++i) launch_late_copy(nullptr, nullptr, 0, 0, stream);
          const cudaLaunchAttributeValue value{.priority = priority_before};
          check(cudaGraphKernelNodeSetAttribute(last_node(stream), cudaLaunchAttributePriority, &value),
                "setting a kernel's priority");
          plan.launch(fixture.operands(), {}, nullptr, stream);
        },
        priority);
  };
  EXPECT_EQ(port_at(0, -1), cudaGraphKernelNodePortDefault);
  EXPECT_EQ(port_at(-1, -1), cudaGraphKernelNodePortLaunchCompletion);
  EXPECT_EQ(port_at(-1, 0), cudaGraphKernelNodePortLaunchCompletion);
}

TEST_F(GpuGraphEdge, AKernelThatAdmitsTheProductMayWriteTheScalesOfPackedWeights) {
  const OwnedStream stream = make_stream();
  measure::Fixture fixture(*testbed, make_problem(4, 1024, 2048, Precision::mxfp4_weight, Order::packed));
  constexpr std::size_t kBytes = 1024 * 2048 / 32;
  void* const scales = const_cast<void*>(fixture.operands().b_scales);
  const Buffer saved(device(), kBytes);
  platform().copy(saved.data(), scales, kBytes);
  std::set<std::string> kernels;
  for (const Candidate& each : candidates(fixture.problem(), device(), {.vendor = false})) {
    if (!kernels.insert(each.solution.kernel).second) continue;
    const Plan plan(fixture.problem(), device(), {.solution = each.solution});
    ASSERT_EQ(fixture.check(plan).reason, "") << each.solution.name();
    const Buffer workspace(device(), plan.workspace_bytes());
    fixture.reset_output();
    platform().fill(scales, std::byte{0}, kBytes);
    launch_admitting_copy(scales, saved.data(), kBytes, stream.get());
    plan.launch(fixture.operands(), fixture.scalars(), workspace.data(), stream.get());
    synchronize(device());
    EXPECT_EQ(fixture.judge().reason, "") << each.solution.name();
  }
}

TEST_F(GpuGraphEdge, AnOrdinaryKernelMayWriteEvenFixedWeights) {
  const OwnedStream stream = make_stream();
  for (const Precision precision :
       {Precision::bf16, Precision::f32, Precision::fp8_block, Precision::mxfp4_weight}) {
    for (const bool packed : {false, true}) {
      Problem plain = make_problem(4, 1024, 2048, precision);
      plain.constant_weights = true;
      measure::Fixture fixture(*testbed, packed ? with_packed_weights(plain) : plain);
      const auto bytes = static_cast<std::size_t>(bytes_of(plain.b.type, plain.n * plain.k));
      void* const weights = const_cast<void*>(fixture.operands().b);
      const Buffer saved(device(), bytes);
      const Buffer zeros(device(), bytes);
      launch_late_copy(saved.data(), weights, bytes, 0, nullptr);
      std::set<std::string> kernels;
      for (const Candidate& each : candidates(fixture.problem(), device(), {.vendor = false})) {
        if (!kernels.insert(each.solution.kernel).second) continue;
        const Plan plan(fixture.problem(), device(), {.solution = each.solution});
        ASSERT_EQ(fixture.check(plan).reason, "") << each.solution.name();
        const std::string expected = fixture.output();
        const Buffer workspace(device(), plan.workspace_bytes());
        // A second product reads its weights before the first has ended.
        for (const int products : {1, 2}) {
          const Executable graph = capture(stream.get(), [&] {
            launch_late_copy(weights, zeros.data(), bytes, 0, stream.get());
            launch_late_copy(weights, saved.data(), bytes, 0, stream.get());
            for (int i = 0; i < products; ++i)
              plan.launch(fixture.operands(), fixture.scalars(), workspace.data(), stream.get());
          });
          fixture.reset_output();
          synchronize(device());
          check(cudaGraphLaunch(graph.get(), stream.get()), "launching a graph");
          synchronize(device());
          EXPECT_TRUE(fixture.output() == expected) << each.solution.name() << ", " << products;
        }
      }
      EXPECT_GE(kernels.size(), 2U);
    }
  }
}

}  // namespace
}  // namespace gemmsmith::cuda
