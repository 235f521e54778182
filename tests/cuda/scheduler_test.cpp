#include <array>
#include <string>

#include "cuda/gpu_platform.hpp"
#include "cuda/masked_kernel.hpp"
#include "cuda/neighbours.hpp"
#include "gemmsmith/stages/common/schedulers.hpp"
#include "gemmsmith/stages/sm90/launch.cuh"

namespace gemmsmith::cuda {
namespace {

class GpuScheduler : public GpuHopper {};

TEST_F(GpuScheduler, ComputesJustTheTilesThatThePreviousKernelCounted) {
  constexpr std::array<std::int32_t, 4> kCounts = {33, 0, 1000, 1};
  Problem problem = make_problem(128, 2560, 1024, Precision::bf16);
  problem.batch = kCounts.size();
  problem.epilogue.has_bias = true;
  problem = with_dense_strides(problem);
  measure::Fixture fixture(*testbed, problem);
  Buffer source(device(), sizeof kCounts);
  const std::size_t row_bytes = bytes_of(problem.d.type, problem.n);

  for (const stages::Tuning& tuning : std::to_array<stages::Tuning>(
           {{}, {.cluster_m = 2}, {.cluster_k = 2}, {.split_k = 2}, {.stream_k = 1}})) {
    const stages::Launch launch(masked_kernel(), problem, Masked::kTile, tuning);
    Buffer workspace(device(), launch.workspace_bytes());
    Buffer counts(device(), sizeof kCounts);
    const auto run = [&](const std::array<std::int32_t, 4>& wanted) {
      source.copy_from(wanted.data(), sizeof wanted);
      fixture.reset_output();
      launch_admitting_copy(counts.data(), source.data(), sizeof wanted, nullptr);
      launch(fixture.operands(), {}, workspace.data(), nullptr,
             stages::MaskedScheduler{static_cast<const std::int32_t*>(counts.data())});
      platform().synchronize();
      return fixture.output();
    };
    const std::string poison = run({});
    const std::string masked = run(kCounts);
    const std::string whole = run({128, 128, 128, 128});
    const measure::Verdict verdict = fixture.judge();
    ASSERT_TRUE(verdict.passed) << verdict.reason;
    for (std::int64_t row = 0; row < problem.batch * problem.m; ++row) {
      const int tile_tokens = Masked::kTile.m * tuning.cluster_m;
      const bool counted = row % problem.m / tile_tokens * tile_tokens < kCounts.at(row / problem.m);
      const auto row_of = [&](const std::string& output) {
        return output.substr(row * row_bytes, row_bytes);
      };
      ASSERT_TRUE(row_of(masked) == row_of(counted ? whole : poison) && row_of(whole) != row_of(poison))
          << row;
    }
  }
}

}  // namespace
}  // namespace gemmsmith::cuda
