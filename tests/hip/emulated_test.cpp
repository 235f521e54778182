// The kernels and their host code on the stand-in runtime, which ctest puts on the library path.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <list>
#include <numeric>
#include <set>

#include "backends/hip/config.hpp"
#include "backends/hip/hardware.hpp"
#include "backends/hip/hip_platform.hpp"
#include "backends/hip/runtime.hpp"
#include "backends/quantizer.hpp"
#include "conformance/runner.hpp"
#include "core/operands.hpp"
#include "hip/stand_in/names.hpp"
#include "runtime/scratch.hpp"
#include "support.hpp"

namespace gemmsmith::hip {
namespace {

using conformance::Case;
using conformance::dense_case;
using test::refuses;
using testing::HasSubstr;

/// Sets a variable of the stand-in for a scope.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) {
    if (const char* const old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ~Setting() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  const char* name_;
  std::optional<std::string> old_;
};

/// A copy that ends where the mapped memory does.
class Fenced {
 public:
  Fenced(const void* contents, std::size_t bytes)
      : size_(stages::round_up(bytes, kPage) + kPage),
        pages_(static_cast<std::byte*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        data_(pages_ + size_ - kPage - bytes) {
    mprotect(pages_, size_ - kPage, PROT_READ | PROT_WRITE);
    std::memcpy(data_, contents, bytes);
  }
  ~Fenced() { munmap(pages_, size_); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;

  [[nodiscard]] const void* data() const { return data_; }

 private:
  static constexpr std::size_t kPage = 65536;
  std::size_t size_;
  std::byte* pages_;
  std::byte* data_;
};

class EmulatedGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_emulated(device())) GTEST_SKIP() << "ctest runs this with the stand-in for the HIP runtime";
    testbed_.emplace(device());
  }

  static const Device& device() { return find_device(); }

  /// With no kernel loaded or approved yet.
  static std::vector<std::unique_ptr<Platform>> open_again() {
    std::string why_none;
    return open_platforms(why_none);
  }

  static std::unique_ptr<const Launcher> bind(const Platform& platform, const Problem& problem,
                                              std::string_view solution = "hip.tiled_16x64.splitk2") {
    return platform.backends().front()->bind(problem, Solution::parse(solution), platform.device());
  }

  measure::Fixture fixture_for(const Case& test) { return {*testbed_, test.problem, test.options}; }

  void expect_right(measure::Fixture& fixture, const Config& config) {
    const Solution solution = to_solution(config);
    EXPECT_EQ(fixture.check(Plan(fixture.problem(), device(), {.solution = solution})).reason, "")
        << solution.name() << " on " << to_string(fixture.problem());
  }

 private:
  std::optional<measure::Testbed> testbed_;
};

const Problem kSmallProblem = make_problem(3, 40, 256, Precision::bf16);

/// A problem for the instance with several tiles each way, the last ones ragged, and a ragged last step.
Problem problem_for(const Instance& instance, Target target) {
  constexpr std::array kPrecisions{Precision::bf16,      Precision::f16,          Precision::int8,
                                   Precision::fp8_block, Precision::mxfp4_weight, Precision::nvfp4,
                                   Precision::f64};
  Problem problem = make_problem(instance.m + 5, instance.n + 36, 2 * instance.step_length() + 21,
                                 kPrecisions.at(static_cast<int>(instance.arithmetic)));
  if (is_fp8(problem.a.type) && target == Target::gfx942) problem.b.type = DType::e4m3_fnuz;
  problem.epilogue = {.has_bias = true, .bias_type = problem.d.type};
  return problem;
}

TEST_F(EmulatedGpu, EveryInstanceRunsWholeTilesSplitKAndStreamK) {
  for (const Instance& instance : kInstances) {
    measure::Fixture fixture = fixture_for(dense_case(problem_for(instance, target_of(device()))));
    expect_right(fixture, {.instance = instance, .group = 2, .chiplets = 3});
    expect_right(fixture, {.instance = instance, .split_k = 2});
    expect_right(fixture, {.instance = instance, .stream_k = true, .chiplets = 8});
  }
}

TEST_F(EmulatedGpu, EveryInstanceTakesSwigluAndOtherOrders) {
  for (const Instance& instance : kInstances) {
    Problem problem = problem_for(instance, target_of(device()));
    problem.n = instance.n + 48;
    problem.epilogue.activation = Activation::swiglu;
    problem.b.order = problem.b.type == DType::e2m1 ? Order::packed : Order::row_major;
    if (problem.a.type != DType::e2m1) problem.a.order = Order::col_major;
    if (varies_along_k(problem.a_scales.kind)) problem.a_scales.order = Order::col_major;
    measure::Fixture fixture = fixture_for(dense_case(problem));
    expect_right(fixture, {instance});
  }
}

TEST_F(EmulatedGpu, EveryInstanceRunsGroups) {
  constexpr std::array kGroupings{Grouping::offsets, Grouping::row_ids, Grouping::counts};
  std::size_t turn = 0;
  for (const Instance& instance : kInstances) {
    Problem problem = problem_for(instance, target_of(device()));
    problem.n = 24;
    problem.k = 40;
    problem.batch = 3;
    problem.grouping = kGroupings.at(turn++ % kGroupings.size());
    Case test = dense_case(problem);
    test.options.routing = measure::Routing::hostile;
    measure::Fixture fixture = fixture_for(test);
    expect_right(fixture, {.instance = instance, .group = 2});
  }
}

TEST_F(EmulatedGpu, AnUpProjectionStartsItsOwnBlocksOfScales) {
  for (const auto& [hidden, kernel] : {std::pair{136, "tiled"}, {132, "generic"}}) {
    measure::Fixture fixture =
        fixture_for(conformance::layer_case(3, {2, 2, 40, hidden}, Precision::fp8_block));
    const Plan plan(fixture.problem(), device());
    EXPECT_THAT(plan.solution().kernel, HasSubstr(kernel));
    EXPECT_EQ(fixture.check(plan).reason, "");
  }
}

TEST_F(EmulatedGpu, BlocksTakeManyTilesInTurn) {
  for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::f32}) {
    Problem problem = make_problem(70, 64 * (device().compute_units + 1), 200, precision);
    measure::Fixture fixture = fixture_for(dense_case(problem));
    const Instance instance =
        to_config({kBackendName, precision == Precision::f32 ? "generic_16x64" : "tiled_16x64"}, problem,
                  device())
            .instance;
    expect_right(fixture, {.instance = instance, .persistent = true, .group = 4, .chiplets = 4});
    expect_right(fixture, {.instance = instance, .stream_k = true, .group = 2, .chiplets = 3});
  }
}

// Guard zones show only the stray reads whose values are used, but on a GPU any of them may fault.
TEST_F(EmulatedGpu, NoLoadLeavesItsOperand) {
  for (const Instance& instance : kInstances) {
    for (const bool transposed : {false, true}) {
      Problem problem = problem_for(instance, target_of(device()));
      problem.m = 5;
      if (transposed && problem.a.type != DType::e2m1) problem.a.order = Order::col_major;
      if (transposed && problem.b.type != DType::e2m1) problem.b.order = Order::row_major;
      for (Matrix* matrix : {&problem.a, &problem.b}) matrix->alignment = bytes_of(matrix->type, 1);
      measure::Fixture fixture = fixture_for(dense_case(problem));
      const Plan plan(fixture.problem(), device(), {.solution = to_solution({instance})});
      Operands operands = fixture.operands();
      std::list<Fenced> fenced;
      for (const auto& [pointer, operand] : {std::pair{&operands.a, Operand::a},
                                             {&operands.b, Operand::b},
                                             {&operands.bias, Operand::bias},
                                             {&operands.a_scales, Operand::a_scales},
                                             {&operands.b_scales, Operand::b_scales}}) {
        if (*pointer != nullptr)
          *pointer = fenced.emplace_back(*pointer, extent_of(fixture.problem(), operand).bytes()).data();
      }
      plan.launch(operands, fixture.scalars());
      EXPECT_EQ(fixture.judge().reason, "") << symbol_of(instance);
    }
  }
}

TEST_F(EmulatedGpu, OffsetsPassThirtyTwoBits) {
  // Only the pages that are touched take memory.
  constexpr std::size_t kBytes = std::size_t{1} << 35;
  void* const space =
      mmap(nullptr, 3 * kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(space, MAP_FAILED);
  const std::shared_ptr<std::byte> a(static_cast<std::byte*>(space),
                                     [](void* all) { munmap(all, 3 * kBytes); });
  std::byte* const b = a.get() + kBytes;
  std::byte* const d = b + kBytes;

  Problem problem = make_problem(3, 64, 200, Precision::bf16, Order::row_major);
  problem.a.ld = problem.d.ld = (std::int64_t{1} << 31) + 8;
  problem.b.ld = std::int64_t{1} << 26;
  // Row i of A picks the row of B at these depths, which lie in the first, a middle and the ragged last step.
  constexpr std::array kDepths{1, 130, 199};
  for (int row = 0; row < problem.m; ++row) {
    stages::store_element(a.get(), DType::bf16, row * problem.a.ld + kDepths.at(row), 1.0F);
    for (int column = 0; column < problem.n; ++column)
      stages::store_element(b, DType::bf16, kDepths.at(row) * problem.b.ld + column,
                            1.0F + 64 * row + column);
  }
  float alpha = 1;
  for (const char* const kernel : {"tiled_16x64", "generic_16x64"}) {
    alpha *= 2;
    Plan(problem, device(), {.solution = Solution{kBackendName, kernel}}).launch({a.get(), b, d}, {alpha});
    for (int i = 0; i < problem.m * problem.n; ++i)
      ASSERT_EQ(stages::load_float(d, DType::bf16, i / 64 * problem.d.ld + i % 64), alpha * (1 + i))
          << kernel;
  }
}

TEST_F(EmulatedGpu, EveryE4m3CodeKeepsItsValue) {
  Problem problem = make_problem(256, 1, 1, Precision::fp8_tensor);
  problem.a_scales = problem.b_scales = {};
  problem.d.type = DType::f32;
  std::array<std::uint8_t, 256> codes{};
  std::iota(codes.begin(), codes.end(), 0);
  const std::uint8_t one = 0x38;
  std::array<float, 256> values{};
  problem.a.alignment = problem.b.alignment = 1;
  problem.d.alignment = 4;
  Plan(problem, device(), {.solution = Solution{kBackendName, "tiled_64x128"}})
      .launch({.a = codes.data(), .b = &one, .d = values.data()});
  for (const std::uint8_t code : codes)
    EXPECT_THAT(values.at(code), testing::NanSensitiveFloatEq(reference::decode(DType::e4m3, code))) << +code;
}

TEST_F(EmulatedGpu, AKernelThatFailsItsFirstCheckIsRefusedForGood) {
  const auto platforms = open_again();
  {
    const Setting fault(kFaultVariable, "lanes");
    EXPECT_TRUE(refuses<Error>([&] { bind(*platforms[0], kSmallProblem); }, "gemm_bf16_16x64 for"));
    EXPECT_NE(bind(*platforms[0], kSmallProblem, "hip.generic_16x64"), nullptr);
  }
  EXPECT_TRUE(
      refuses<Error>([&] { bind(*platforms[0], kSmallProblem); }, "failed its first check on Emulated"));
  EXPECT_NE(bind(*open_again()[0], kSmallProblem), nullptr);
}

TEST_F(EmulatedGpu, TheSmallKernelsAreCheckedToo) {
  const auto platforms = open_again();
  Platform& platform = *platforms[0];
  const Setting fault(kFaultVariable, "idle");
  EXPECT_TRUE(
      refuses<Error>([&] { platform.pack(kSmallProblem, nullptr, nullptr, nullptr); }, "do not unpack"));
  EXPECT_TRUE(
      refuses<Error>([&] { platform.silu_and_mul(DType::f16, 1, 1, nullptr, 2, nullptr, 1, nullptr); },
                     "silu_and_mul for f16 failed its first check"));
  EXPECT_TRUE(refuses<Error>([&] { platform.quantize({.kind = Scaling::rowwise}, nullptr); },
                             "differ from the CPU's"));
  const Problem layer = make_experts(3, {4, 2, 64, 64}, Precision::bf16);
  EXPECT_TRUE(refuses<Error>([&] { bind(platform, layer, "hip.tiled_16x64"); }, "grouping=routed"));
}

TEST_F(EmulatedGpu, AFailedCallIsNamedAndLeavesNoErrorBehind) {
  for (const auto& [call, message] : {std::pair{"hipModuleLoadData", "loading the kernels for gfx"},
                                      {"hipModuleGetFunction", "finding gemm_bf16_16x64"},
                                      {"hipModuleLaunchKernel", "launching a kernel"},
                                      {"hipMalloc", "allocating 4194304 bytes"},
                                      {"hipStreamSynchronize", "copying memory"}}) {
    const auto platforms = open_again();
    {
      const Setting fault(kFaultVariable, call);
      EXPECT_TRUE(refuses<Error>([&] { bind(*platforms[0], kSmallProblem); }, message));
    }
    EXPECT_EQ(runtime().GetLastError(), kSuccess);
    EXPECT_NE(bind(*platforms[0], kSmallProblem), nullptr) << "after " << call;
  }
}

TEST_F(EmulatedGpu, EachGpuGetsItsOwnCodeAndTheCurrentOneStays) {
  const Setting gpus(kGpusVariable, "gfx1100,gfx1201,gfx950,gfx942");
  measure::Fixture fixture = fixture_for(dense_case(kSmallProblem));
  std::string ids;
  for (const auto& platform : open_again()) {
    ids += id_of(platform->device()) + " " + platform->device().arch + " ";
    const auto launcher = bind(*platform, kSmallProblem);
    fixture.reset_output();
    launch_on_scratch(*platform, *launcher, fixture.operands(), fixture.scalars(), nullptr, nullptr);
    EXPECT_EQ(fixture.judge().reason, "");
    int current = -1;
    runtime().GetDevice(&current);
    EXPECT_EQ(current, 0);
  }
  EXPECT_EQ(ids, "hip:1 gfx1201 hip:2 gfx950 hip:3 gfx942 ");
}

TEST_F(EmulatedGpu, SaysWhyThereIsNoDevice) {
  for (const auto& [list, reason] :
       {std::pair{"", "reports no GPU"},
        {"gfx1100", "is a gfx110x, but there are kernels only for gfx942, gfx950, gfx1201"},
        {"gfx1200/16", "is a gfx120x"}}) {
    const Setting gpus(kGpusVariable, list);
    std::string why_none;
    EXPECT_TRUE(open_platforms(why_none).empty());
    EXPECT_THAT(why_none, HasSubstr(reason));
  }
}

TEST_F(EmulatedGpu, DescribesCardsOnARuntimeThatDoesNotCountChiplets) {
  const Setting version(kVersionVariable, "6");
  const Setting gpus(kGpusVariable, "gfx942/304,gfx942/228,gfx942/38,gfx942/80,gfx950/256,gfx1201/32");
  std::vector<std::pair<int, int>> units_and_chiplets;
  for (const auto& platform : open_again())
    units_and_chiplets.emplace_back(platform->device().compute_units, platform->device().chiplets);
  EXPECT_EQ(units_and_chiplets,
            (decltype(units_and_chiplets){{304, 8}, {228, 6}, {38, 1}, {80, 4}, {256, 8}, {64, 1}}));
  EXPECT_EQ(describe_device(0).l2_bytes, 32 << 20);
  EXPECT_NEAR(describe_device(2).tflops_16bit, 1307.44 / 8, 0.01);
}

TEST_F(EmulatedGpu, TheFirstCallMayComeDuringACapture) {
  constexpr int kCaptureModeGlobal = 0;
  const auto platforms = open_again();
  Platform& platform = *platforms[0];
  measure::Fixture fixture = fixture_for(dense_case(kSmallProblem));
  const Owned stream = make_stream();
  const std::size_t free_bytes = platform.free_bytes();
  for (int capture = 0; capture < 2; ++capture) {
    check(runtime().StreamBeginCapture(stream.get(), kCaptureModeGlobal), "starting");
    const auto launcher = bind(platform, kSmallProblem);
    ASSERT_TRUE(launcher->uses_counters());
    launch_on_scratch(platform, *launcher, fixture.operands(), fixture.scalars(), nullptr, stream.get());
    EXPECT_FALSE(platform.await(stream.get()));
    Handle graph = nullptr;
    check(runtime().StreamEndCapture(stream.get(), &graph), "ending");
    const Owned owned(graph, runtime().GraphDestroy);

    fixture.reset_output();
    check(runtime().GraphLaunch(graph, stream.get()), "replaying");
    EXPECT_EQ(fixture.judge().reason, "");
  }
  EXPECT_EQ(platform.free_bytes(), free_bytes) << "a workspace was not given back";
}

}  // namespace
}  // namespace gemmsmith::hip
