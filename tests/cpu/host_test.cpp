// What the machine offers: its share of the processors, and other libraries.
#include "backends/cpu/host.hpp"

#include "backends/cpu/peers.hpp"
#include "bench/bench.hpp"
#include "conformance/cases.hpp"
#include "support.hpp"

namespace gemmsmith::cpu {
namespace {

using Files = std::initializer_list<std::pair<std::string, std::string>>;

GroupLimits limits_of(Files files) {
  const test::Scratch root;
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    write_file(root / name, contents);
  }
  return group_limits(root.path());
}

TEST(CpuHost, TheTightestGroupOfVersion2Counts) {
  const GroupLimits limits = limits_of({{"proc/self/cgroup", "0::/jobs/one\n"},
                                        {"sys/fs/cgroup/jobs/cpu.max", "250000 100000\n"},
                                        {"sys/fs/cgroup/jobs/memory.max", "max\n"},
                                        {"sys/fs/cgroup/jobs/one/cpu.max", "800000 100000\n"},
                                        {"sys/fs/cgroup/jobs/one/memory.max", "1073741824\n"}});
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.memory_bytes, 1 << 30);
}

TEST(CpuHost, AContainerOfVersion1SeesItsGroupAsTheRoot) {
  const GroupLimits limits =
      limits_of({{"proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n"},
                 {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                 {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.cpus, 1);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

TEST(CpuHost, NoQuotaIsNoLimit) {
  EXPECT_EQ(limits_of({}).cpus, std::nullopt);
  EXPECT_EQ(limits_of({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}).cpus,
            std::nullopt);
  EXPECT_EQ(limits_of({{"proc/self/cgroup", "1:cpu:/\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}})
                .cpus,
            std::nullopt);
}

class CpuPeer : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override {
    try {
      (void)plan_for(make_problem(1, 1, 1, Precision::f32), {std::string(GetParam()), "sgemm"});
    } catch (const Unsupported& error) {
      GTEST_SKIP() << error.what();
    }
  }

  [[nodiscard]] Plan plan_for(const Problem& problem, const Solution& solution) const {
    return {problem, testbed_.device(), {.solution = solution}};
  }

  measure::Testbed testbed_{find_device("cpu")};
};

INSTANTIATE_TEST_SUITE_P(, CpuPeer, testing::Values(kOpenBlas, kOneDnn),
                         [](const auto& peer) { return std::string(peer.param); });

TEST_P(CpuPeer, ComputesTheSameProductInEveryOrder) {
  for (const std::int64_t m : {1, 9}) {
    for (const Order a : {Order::row_major, Order::col_major}) {
      for (const Order b : {Order::row_major, Order::col_major}) {
        Problem problem =
            with_dense_strides({.m = m, .n = 21, .k = 35, .batch = 2, .a = {.order = a}, .b = {.order = b}});
        problem.a.ld += 3;
        problem.a.batch_stride += 200;
        measure::Fixture fixture(testbed_, problem);
        for (const Solution& solution : peer_solutions(m)) {
          if (solution.backend == GetParam()) {
            EXPECT_EQ(fixture.check(plan_for(problem, solution)).reason, "") << solution.name();
          }
        }
      }
    }
  }
}

TEST_P(CpuPeer, IsTimedByBenchButNeverACandidate) {
  const Problem problem = make_problem(2, 64, 64, Precision::int8);
  const bench::BenchResult result = bench::bench(testbed_, problem, {.top = 1, .brief = true, .rounds = 1});
  const bench::Measurement* timed =
      result.find(GetParam() == kOpenBlas ? bench::Column::openblas : bench::Column::onednn);
  ASSERT_NE(timed, nullptr);
  EXPECT_EQ(timed->solution.backend, GetParam());
  EXPECT_LE(result.columns.at(bench::Column::peer_best).timing.us, timed->timing.us);
  EXPECT_TRUE(test::refuses<Unsupported>([&] { (void)plan_for(problem, timed->solution); },
                                         "it does not support inputs of i8"));
  for (const Candidate& candidate : candidates(make_problem(2, 64, 64, Precision::f32), testbed_.device()))
    EXPECT_EQ(candidate.solution.backend, "cpu");
}

}  // namespace
}  // namespace gemmsmith::cpu
