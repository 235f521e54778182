#pragma once

#include <functional>
#include <optional>

#include "backends/cuda/common/runtime.hpp"
#include "gemmsmith/gemmsmith.hpp"
#include "measure/fixture.hpp"
#include "support.hpp"

namespace gemmsmith::cuda {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

class GpuPlatform : public testing::Test {
 protected:
  void SetUp() override {
    if (devices().size() == 1) GTEST_SKIP() << "there is no GPU";
    testbed.emplace(find_device("cuda"));
  }

  [[nodiscard]] const Device& device() const { return testbed->device(); }
  [[nodiscard]] Platform& platform() const { return testbed->platform(); }

  /// Unaligned, so that the inputs pass through the workspace.
  measure::Fixture restaged_product(std::int64_t m, std::uint64_t seed = 0) {
    const Problem problem = make_problem(m, 2055, 2051, Precision::bf16);
    EXPECT_GT(Plan(problem, device()).workspace_bytes(), kWorkspaceCounterBytes);
    return {*testbed, problem, {.seed = seed}};
  }

  void multiply(const measure::Fixture& fixture, cudaStream_t stream) const {
    matmul(fixture.problem(), fixture.operands(), fixture.scalars(), device(), stream);
  }

  /// In the strictest mode, which forbids allocating.
  static Executable capture(cudaStream_t stream, const std::function<void()>& launches) {
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "starting a capture");
    EXPECT_NO_THROW(launches());
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream, &graph), "ending a capture");
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, Graph(graph).get(), 0), "instantiating a graph");
    return Executable(executable);
  }

  std::optional<measure::Testbed> testbed;
};

class GpuHopper : public GpuPlatform {
 protected:
  void SetUp() override {
    GpuPlatform::SetUp();
    if (!IsSkipped() && device().arch != "sm_90") GTEST_SKIP() << "the GPU is no Hopper";
  }
};

}  // namespace gemmsmith::cuda
