// Every kernel of every instruction set, with blocks so small that little problems meet all their edges.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/kernels.hpp"
#include "conformance/weight_suites.hpp"
#include "core/operands.hpp"
#include "cpu/cliff.hpp"
#include "gemmsmith/buffer.hpp"
#include "gemmsmith/pack.hpp"
#include "reference/encoding.hpp"

namespace gemmsmith::cpu {
namespace {

using conformance::Case;

const Device& host() { return find_device("cpu"); }

measure::Testbed& testbed() {
  static measure::Testbed instance(host());
  return instance;
}

/// One solution for each instruction set, path and height of register tile that can run the problem.
std::vector<Solution> every_tile(const Problem& problem, std::mt19937& random) {
  const auto one_of = [&](std::initializer_list<int> choices) {
    return choices.begin()[random() % choices.size()];
  };
  std::vector<Solution> solutions;
  for (const Kernels& kernels : supported_kernels()) {
    for (const Path path : kPaths) {
      for (int mr = 1; mr <= kMaxTileRows; ++mr) {
        if (!objection_to(problem, path).empty() || !has_tile(kernels.isa, problem, path, mr)) continue;
        const bool any_width = path == Path::turned || uses_dots(problem, path);
        Solution solution{"cpu",
                          std::string(name_of(path)) + "_" + std::string(kernels.isa.name),
                          {{"mr", mr},
                           {"mc", one_of({12, 40, 96})},
                           {"nc", one_of({64, 192, 1024})},
                           {"kc", one_of({128, 384, 1024})},
                           {"nb", any_width ? one_of({1, 7, 12, 300}) : one_of({64, 128, 512})},
                           {"threads", 1}}};
        if (problem.b.order == Order::row_major && random() % 3 != 0)
          solution.knobs.push_back({"ks", one_of({4, 16, 256})});
        solutions.push_back(solution);
      }
    }
  }
  return solutions;
}

std::vector<Order> orders_of(Precision precision) {
  if (is_4bit(scheme_of(precision).weights.type)) return {Order::col_major, Order::packed};
  return {Order::col_major, Order::row_major, Order::packed};
}

void expect_every_tile_passes(const Case& test, std::mt19937& random) {
  measure::Fixture fixture(testbed(), test.problem, test.options);
  for (const Solution& solution : every_tile(test.problem, random)) {
    const measure::Verdict verdict = fixture.check(Plan(test.problem, host(), {.solution = solution}));
    ASSERT_TRUE(verdict.passed) << to_string(test) << "\n" << solution.name() << ": " << verdict.reason;
  }
}

void launch(const Problem& problem, const Solution& solution, const Operands& operands) {
  const Plan plan(problem, host(), {.solution = solution});
  plan.launch(operands, {}, testbed().workspace(plan.workspace_bytes()));
}

TEST(CpuKernels, ThePortableSetIsAlwaysThereAndTheBestComesFirst) {
  EXPECT_EQ(supported_kernels().front().isa.name, host().arch);
#ifdef __x86_64__
  EXPECT_EQ(supported_kernels().back().isa.name, kPortable.name);
#endif
}

TEST(CpuKernels, EveryTileOnEveryTypeAndOrder) {
  std::mt19937 random(1);
  for (const Precision precision : conformance::kPrecisions) {
    for (const Order order : orders_of(precision))
      expect_every_tile_passes(conformance::dense_case({19, 139, 299}, precision, order), random);
  }
}

TEST(CpuKernels, EveryTileOnEveryKindOfWeightOnlyScales) {
  std::mt19937 random(7);
  for (const Case& test : conformance::weight_only(false, 0)) {
    if (!test.problem.routed() && test.problem.prologue.empty() && test.problem.k < 1000)
      expect_every_tile_passes(test, random);
  }
}

TEST(CpuKernels, EveryTileOnRandomProblems) {
  std::mt19937 random(2);
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed) + 1);
  for (int i = 0; i < 40; ++i) expect_every_tile_passes(cases.ragged({45, 200, 400}), random);
}

TEST(CpuKernels, OuterProductsGiveTheSameBitsWhateverTheSettings) {
  std::mt19937 random(3);
  for (const Precision precision :
       {Precision::f32, Precision::bf16, Precision::fp8_block, Precision::nvfp4}) {
    Case test = conformance::dense_case({21, 130, 450}, precision);
    test.problem.d.type = DType::f32;
    test.problem.numerics.batch_invariant = true;
    std::set<std::string> outputs;
    for (const Problem& problem : {test.problem, with_packed_weights(test.problem)}) {
      measure::Fixture fixture(testbed(), problem, test.options);
      for (Solution solution : every_tile(problem, random)) {
        if (solution.kernel.ends_with(kPortable.name) && host().arch != kPortable.name) continue;
        std::ranges::find(solution.knobs, "threads", &Knob::name)->value = static_cast<int>(1 + random() % 2);
        fixture.run(Plan(problem, host(), {.solution = solution}));
        outputs.insert(fixture.output());
      }
    }
    EXPECT_EQ(outputs.size(), 1U) << name_of(precision);
  }
}

TEST(CpuKernels, EveryTileOnRandomGroupsAndLayers) {
  std::mt19937 random(7);
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed) + 2);
  for (int i = 0; i < 12; ++i) {
    expect_every_tile_passes(cases.grouped({90, 150, 300}, false), random);
    expect_every_tile_passes(cases.layer({20, 100, 150}, false), random);
  }
}

TEST(CpuKernels, AnUpProjectionStartsItsOwnBlocksOfScales) {
  std::mt19937 random(8);
  for (const Order order : orders_of(Precision::fp8_block)) {
    Case test = conformance::layer_case(9, {2, 2, 70, 150}, Precision::fp8_block);
    test.problem.b.order = test.problem.experts.down.order = order;
    test.problem = with_dense_strides(test.problem);
    expect_every_tile_passes(test, random);
  }
}

TEST(CpuKernels, ThreadsChangeNoBitOfALayer) {
  Case test = conformance::layer_case(90, {24, 3, 700, 200}, Precision::f32, measure::Routing::skewed);
  measure::Fixture fixture(testbed(), test.problem, test.options);
  const Solution solution = Plan(test.problem, host()).solution();
  std::set<std::string> outputs;
  for (const int threads : {1, 3, 16}) {
    Device device = host();
    device.compute_units = threads;
    const auto launcher = backend().bind(test.problem, solution, device);
    fixture.reset_output();
    launcher->launch(fixture.operands(), fixture.scalars(),
                     testbed().poisoned_workspace(launcher->workspace_bytes()), nullptr);
    outputs.insert(fixture.output());
  }
  EXPECT_EQ(fixture.judge().reason, "");
  EXPECT_EQ(outputs.size(), 1U);
}

// Dot products add in another order than outer products, so the bits tell which kernel ran.
TEST(CpuKernels, ALoneRowAmongLargeGroupsIsStreamed) {
  if (supported_kernels().front().isa.lanes == 1) GTEST_SKIP() << "scalar code has one order of sums";
  Problem problem = make_problem(200, 256, 1024, Precision::f32);
  problem.batch = 2;
  problem.grouping = Grouping::offsets;
  measure::Fixture fixture(testbed(), with_dense_strides(problem));
  const auto first_row = [&](std::int32_t first_group) {
    const std::array<std::int32_t, 2> ends{first_group, 200};
    Operands operands = fixture.operands();
    operands.groups = ends.data();
    launch(fixture.problem(), Plan(fixture.problem(), host()).solution(), operands);
    return fixture.output().substr(0, problem.n * sizeof(float));
  };
  EXPECT_TRUE(first_row(100) == first_row(40));
  EXPECT_TRUE(first_row(100) != first_row(1));
}

/// Column n of D must hold `expected[n]` in both rows.
void expect_columns(const Problem& problem, Operands operands, const std::vector<double>& expected) {
  std::mt19937 random(4);
  for (const Solution& solution : every_tile(problem, random)) {
    std::vector<float> d(2 * expected.size(), -1);
    operands.d = d.data();
    launch(problem, solution, operands);
    for (std::size_t i = 0; i < d.size(); ++i) {
      const auto wanted = static_cast<float>(expected[i % expected.size()]);
      ASSERT_TRUE(d[i] == wanted || (std::isnan(d[i]) && std::isnan(wanted)))
          << solution.name() << ", " << name_of(problem.b.type) << " column " << i << ": " << d[i] << " for "
          << wanted;
    }
  }
}

TEST(CpuKernels, EveryFp8CodeHasItsValue) {
  constexpr std::int64_t kDepth = 64;
  const std::vector<std::uint8_t> ones(2 * kDepth, 0x38);
  for (const DType type : {DType::e4m3, DType::e5m2, DType::e4m3_fnuz, DType::e5m2_fnuz}) {
    for (const Order order : {Order::col_major, Order::row_major}) {
      const Problem problem =
          with_dense_strides({.m = 2, .n = 256, .k = kDepth, .a = {DType::e4m3}, .b = {type, order}});
      std::vector<std::uint8_t> b(256 * kDepth);
      std::vector<double> expected;
      for (int code = 0; code < 256; ++code) {
        const std::int64_t k = code % kDepth;
        b[order == Order::col_major ? code * kDepth + k : k * 256 + code] = static_cast<std::uint8_t>(code);
        expected.push_back(reference::decode(type, code));
      }
      expect_columns(problem, {.a = ones.data(), .b = b.data()}, expected);
    }
  }
}

TEST(CpuKernels, EveryFp4CodeHasItsValueUnderEveryScale) {
  constexpr std::int64_t kDepth = 64;
  constexpr std::int64_t kColumns = 16 * 256;
  const std::vector<std::uint16_t> ones(2 * kDepth, 0x3F80);
  for (const Scaling scaling : {Scaling::mx, Scaling::nv}) {
    Problem problem = make_problem(2, kColumns, kDepth, Precision::mxfp4_weight);
    problem.d.type = DType::f32;
    problem.b_scales.kind = scaling;
    std::vector<std::uint8_t> b(kColumns * kDepth / 2);
    std::vector<std::uint8_t> scales;
    std::vector<double> expected;
    for (int column = 0; column < kColumns; ++column) {
      const int code = column % 16;
      const int scale = column / 16;
      const std::int64_t k = (column + scale) % kDepth;
      b[(column * kDepth + k) / 2] = static_cast<std::uint8_t>(code << (k % 2 * 4));
      scales.insert(scales.end(), kDepth / scale_block_k(scaling), static_cast<std::uint8_t>(scale));
      expected.push_back(reference::decode(DType::e2m1, code) *
                         reference::decode(scale_type(scaling), scale));
    }
    expect_columns(with_dense_strides(problem), {.a = ones.data(), .b = b.data(), .b_scales = scales.data()},
                   expected);
  }
}

TEST(CpuKernels, EveryInt4CodeHasItsValueUnderEveryZeroPointAndAtEveryDepth) {
  constexpr std::int64_t kDepth = 128;
  constexpr std::int64_t kColumns = 16 * 16 * 4;
  Problem problem = make_problem(2, kColumns, kDepth, Precision::int4_weight);
  problem.a.type = problem.d.type = DType::f32;
  problem.b_scales.type = ScaleType::standard;
  problem.b_scales.has_zero_points = true;
  std::vector<float> tokens(2 * kDepth);
  for (std::int64_t i = 0; i < 2 * kDepth; ++i) tokens[i] = static_cast<float>(1 + i % kDepth);
  const std::vector<float> scales(kColumns, 0.5);
  std::vector<std::uint8_t> b;
  std::vector<std::uint8_t> zero_points;
  std::vector<double> expected;
  for (int column = 0; column < kColumns; ++column) {
    const int code = column % 16;
    const int zero_point = column / 16 % 16;
    const std::int64_t k = (column + column / 256) % kDepth;
    b.insert(b.end(), kDepth / 2, static_cast<std::uint8_t>(zero_point * 0x11));
    b[(column * kDepth + k) / 2] ^= static_cast<std::uint8_t>((code ^ zero_point) << (k % 2 * 4));
    zero_points.push_back(static_cast<std::uint8_t>(zero_point));
    expected.push_back(0.5 * (code - zero_point) * tokens[k]);
  }
  Operands operands{.a = tokens.data(), .b = b.data(), .b_scales = scales.data()};
  operands.b_zero_points = zero_points.data();
  expect_columns(with_dense_strides(problem), operands, expected);
}

TEST(CpuKernels, SiluAndMulOnEveryType) {
  constexpr std::int64_t kCount = 83;
  for (const auto& [type, bound] :
       {std::pair(DType::f32, 0x1p-20), {DType::f16, 0x1p-10}, {DType::bf16, 0x1p-7}}) {
    std::vector<std::byte> in(bytes_of(type, 2 * kCount));
    const auto value_in = [stored = type](const std::vector<std::byte>& data, std::int64_t i) {
      return reference::decode(stored, reference::load_code(stored, data.data(), i));
    };
    for (int i = 0; i < 2 * kCount; ++i)
      reference::store_code(type, in.data(), i, reference::encode(type, 5 * std::sin(i + 1)));
    for (const Kernels& kernels : supported_kernels()) {
      std::vector<std::byte> out(bytes_of(type, kCount + 1), std::byte{0xFF});
      kernels.silu_and_mul(type, in.data(), in.data() + in.size() / 2, out.data(), kCount);
      for (int i = 0; i < kCount; ++i) {
        const double exact = value_in(in, i) / (1 + std::exp(-value_in(in, i))) * value_in(in, kCount + i);
        ASSERT_NEAR(value_in(out, i), exact, bound * std::abs(exact) + 0x1p-24)
            << kernels.isa.name << ' ' << name_of(type);
      }
      EXPECT_TRUE(std::isnan(value_in(out, kCount)));
    }
  }
}

TEST(CpuKernels, UnpackingRestoresTheWeightsAndLeavesThePaddingAlone) {
  std::mt19937 random(6);
  for (const Precision precision : conformance::kPrecisions) {
    for (const Order order : orders_of(precision)) {
      if (order == Order::packed) continue;
      Problem problem = make_problem(1, 37, 133, precision, order);
      problem.batch = 2;
      problem.b.ld += 6;
      problem.b.batch_stride = 8000;
      problem.d.batch_stride = problem.n;
      const Extent extent = extent_of(problem, Operand::b);
      std::vector<std::byte> plain(extent.bytes(), std::byte{0xA5});
      std::vector<std::byte> restored = plain;
      for (std::int64_t run = 0; run < 2 * extent.runs(); ++run) {
        const std::int64_t first =
            run / extent.runs() * extent.batch_stride + run % extent.runs() * extent.ld;
        for (std::int64_t i = 0; i < extent.run_length(); ++i)
          reference::store_code(extent.type, plain.data(), first + i,
                                random() % (1U << std::min(bits_of(extent.type), 31)));
      }
      Buffer packed(host(), packed_bytes(problem, host()));
      pack(problem, plain.data(), packed.data(), host());
      unpack(problem, packed.data(), restored.data(), host());
      EXPECT_TRUE(restored == plain) << to_string(problem);
    }
  }
}

TEST(CpuKernels, NothingIsReadBeyondAnOperand) {
  std::mt19937 random(5);
  for (const Precision precision : conformance::kPrecisions) {
    for (const Order order : orders_of(precision)) {
      for (const conformance::Shape shape : {conformance::Shape{3, 67, 67}, {17, 64, 96}, {1, 5, 128}}) {
        const AtCliffs zeros(shape, precision, order);
        for (const Solution& solution : every_tile(zeros.problem, random)) {
          const Plan plan(zeros.problem, host(), {.solution = solution});
          zeros.poison_output();
          plan.launch(zeros.operands, {},
                      Cliff(stages::round_up<std::size_t>(plan.workspace_bytes(), 256)).data());
          ASSERT_EQ(zeros.last_output(), 0U) << solution.name();
        }
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::cpu
