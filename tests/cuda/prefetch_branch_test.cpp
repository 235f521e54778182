// The side branch that fetches a captured product's weights.
#include <string_view>
#include <utility>
#include <vector>

#include "cuda/gpu_platform.hpp"
#include "cuda/neighbours.hpp"

namespace gemmsmith::cuda {
namespace {

class GpuPrefetchBranch : public GpuHopper {
 protected:
  /// Nodes beyond those that were launched, and nodes that none follows.
  using Shape = std::pair<std::size_t, int>;

  /// `steps` has an `l` for a light kernel, an `h` for a heavy one, and a `p` for a product.
  Shape shape_of(std::int64_t tokens, std::string_view steps) {
    const measure::Fixture fixture(*testbed, make_problem(tokens, 2048, 2048, Precision::bf16));
    const Plan plan(fixture.problem(), device(), {.stream_k = false, .vendor = false});
    const Buffer workspace(device(), plan.workspace_bytes());
    const OwnedStream stream = make_stream();
    Shape shape;
    capture(stream.get(), [&] {
      for (const char step : steps) {
        if (step == 'p') {
          plan.launch(fixture.operands(), {}, workspace.data(), stream.get());
        } else {
          launch_late_copy(nullptr, nullptr, 0, step == 'h' ? 32'768 : 0, stream.get());
        }
      }
      cudaStreamCaptureStatus status{};
      cudaGraph_t graph = nullptr;
      check(cudaStreamGetCaptureInfo(stream.get(), &status, nullptr, &graph), "asking for the graph");
      std::vector<cudaGraphNode_t> nodes(2 * steps.size());
      std::size_t count = nodes.size();
      check(cudaGraphGetNodes(graph, nodes.data(), &count), "asking for its nodes");
      nodes.resize(count);
      shape.first = count - steps.size();
      for (cudaGraphNode_t node : nodes) {
        check(cudaGraphNodeGetDependentNodes(node, nullptr, nullptr, &count), "asking for what follows");
        shape.second += count == 0 ? 1 : 0;
      }
    });
    return shape;
  }
};

TEST_F(GpuPrefetchBranch, ForksOnlyBeforeSeveralLightKernels) {
  const Shape straight = {0, 1};
  EXPECT_EQ(shape_of(4, "hllp"), Shape(1, 2));
  EXPECT_EQ(shape_of(4, "hllpp"), Shape(1, 2));
  EXPECT_EQ(shape_of(4, "hllplllpllp"), Shape(3, 2));
  EXPECT_EQ(shape_of(4, "p"), straight);
  EXPECT_EQ(shape_of(4, "hlplp"), straight);
  EXPECT_EQ(shape_of(4, "llllhp"), straight);
  EXPECT_EQ(shape_of(256, "hllp"), straight);
}

TEST_F(GpuPrefetchBranch, TheKernelsBesideItMayWriteTheWeights) {
  const OwnedStream stream = make_stream();
  for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight}) {
    for (const bool packed : {false, true}) {
      const Problem plain = make_problem(packed ? 32 : 4, 4096, 2048, precision);
      measure::Fixture fixture(*testbed, packed ? with_packed_weights(plain) : plain);
      const Plan plan(fixture.problem(), device(), {.vendor = false});
      ASSERT_EQ(fixture.check(plan).reason, "");
      const std::string expected = fixture.output();

      const auto bytes = static_cast<std::size_t>(bytes_of(plain.b.type, plain.n * plain.k));
      void* const weights = const_cast<void*>(fixture.operands().b);
      const Buffer saved(device(), bytes);
      const Buffer zeros(device(), bytes);
      const Buffer workspace(device(), plan.workspace_bytes());
      launch_late_copy(saved.data(), weights, bytes, 0, nullptr);
      // The branch forks after the first, and so fetches zeros.
      const Executable graph = capture(stream.get(), [&] {
        launch_late_copy(weights, zeros.data(), bytes, 0, stream.get());
        launch_late_copy(nullptr, nullptr, 0, 0, stream.get());
        launch_late_copy(weights, saved.data(), bytes, 0, stream.get());
        plan.launch(fixture.operands(), fixture.scalars(), workspace.data(), stream.get());
      });
      fixture.reset_output();
      synchronize(device());
      check(cudaGraphLaunch(graph.get(), stream.get()), "launching a graph");
      synchronize(device());
      EXPECT_TRUE(fixture.output() == expected) << to_string(fixture.problem());
    }
  }
}

TEST_F(GpuPrefetchBranch, TheGraphMayAllocateAndFreeTheWeights) {
  measure::Fixture fixture(*testbed, make_problem(4, 2048, 2048, Precision::bf16));
  const Plan plan(fixture.problem(), device(), {.vendor = false});
  ASSERT_EQ(fixture.check(plan).reason, "");
  const std::string expected = fixture.output();
  const Buffer workspace(device(), plan.workspace_bytes());
  const OwnedStream stream = make_stream();
  const Executable graph = capture(stream.get(), [&] {
    constexpr std::size_t kBytes = std::size_t{2} * 2048 * 2048;
    void* weights = nullptr;
    check(cudaMallocAsync(&weights, kBytes, stream.get()), "allocating in a graph");
    for (int i = 0; i < 2; ++i) launch_late_copy(weights, fixture.operands().b, kBytes, 0, stream.get());
    Operands operands = fixture.operands();
    operands.b = weights;
    plan.launch(operands, fixture.scalars(), workspace.data(), stream.get());
    check(cudaFreeAsync(weights, stream.get()), "freeing in a graph");
    std::size_t nodes = 0;
    check(cudaGraphGetNodes(capture_state(stream.get()).graph, nullptr, &nodes), "counting the nodes");
    EXPECT_EQ(nodes, 5U) << "a prefetch would not be ordered before the last";
  });
  for (int replay = 0; replay < 3; ++replay) {
    fixture.reset_output();
    synchronize(device());
    check(cudaGraphLaunch(graph.get(), stream.get()), "launching a graph");
    synchronize(device());
    EXPECT_TRUE(fixture.output() == expected);
  }
}

}  // namespace
}  // namespace gemmsmith::cuda
