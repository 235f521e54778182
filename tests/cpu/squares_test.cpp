// The paths of squares: AMX in emulation everywhere, and AMX and VNNI where the processor has them.
#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <random>

#include "backends/cpu/cpu_backend.hpp"
#include "conformance/cases.hpp"
#include "core/operands.hpp"
#include "core/prologue.hpp"
#include "cpu/cliff.hpp"
#include "cpu/emulated_amx.hpp"
#include "gemmsmith/pack.hpp"
#include "model/cpu/search.hpp"
#include "reference/encoding.hpp"
#include "support.hpp"

namespace gemmsmith::cpu {
namespace {

using conformance::Case;
using test::refuses;
using testing::StartsWith;

constexpr std::array kOrders{Order::col_major, Order::row_major, Order::packed};

const Backend& emulated() {
  static const auto instance = make_backend(amx::emulated_access);
  return *instance;
}

const InstructionSet& best_set() { return supported_kernels().front().isa; }

Solution solution_for(Path path, const std::string& knobs) {
  return Solution::parse("cpu." + std::string(name_of(path)) + "_" + std::string(best_set().name) + "." +
                         knobs);
}

Device server() {
  Device device{.compute_units = 16, .clock_ghz = 3, .l1_bytes = 48 << 10, .l2_bytes = 2 << 20};
  estimate_rates(device, best_set(), device.compute_units);
  return device;
}

enum class Unit : std::uint8_t { emulated_amx, amx, vnni };
constexpr std::array kUnitNames{"EmulatedAmx", "Amx", "Vnni"};

class CpuSquares : public testing::TestWithParam<Unit> {
 protected:
  void SetUp() override {
    if (GetParam() == Unit::amx && amx::request_access().unit == nullptr)
      GTEST_SKIP() << amx::request_access().why_none;
    if (precisions().empty()) GTEST_SKIP() << "this CPU has no VNNI";
  }
  void TearDown() override { EXPECT_EQ(amx::threads_holding_tiles(), 0); }

  static const Backend& tested() { return GetParam() == Unit::emulated_amx ? emulated() : backend(); }
  static Path path() { return GetParam() == Unit::vnni ? Path::vnni : Path::amx; }
  static bool takes(DType type) { return path() == Path::amx || has_path(best_set(), Path::vnni, type); }

  static std::vector<Precision> precisions() {
    std::vector<Precision> taken;
    if (takes(DType::bf16)) taken.push_back(Precision::bf16);
    if (takes(DType::i8)) taken.push_back(Precision::int8);
    return taken;
  }

  static measure::Testbed& testbed() {
    static measure::Testbed instance(find_device("cpu"));
    return instance;
  }

  /// With blocks so small that little problems meet all their edges.
  Solution any_solution() {
    const auto one_of = [&](std::initializer_list<const char*> choices) {
      return std::string(choices.begin()[random_() % choices.size()]);
    };
    return solution_for(path(), one_of({"mc32", "mc70", "mc256"}) + one_of({"_nc64", "_nc192", "_nc1024"}) +
                                    one_of({"_kc128", "_kc384", "_kc2048"}) + one_of({"_nb32", "_nb96"}) +
                                    one_of({"", "_ks64", "_ks192"}) +
                                    one_of({"_threads1", "_threads1", "_threads2"}));
  }

  static void launch(const Backend& on, const Problem& problem, const Solution& solution,
                     const Operands& operands, const Scalars& scalars = {}) {
    const auto launcher = on.bind(problem, solution, testbed().device());
    launcher->launch(operands, scalars, testbed().poisoned_workspace(launcher->workspace_bytes()), nullptr);
    EXPECT_EQ(testbed().find_workspace_fault(launcher->workspace_bytes()), std::nullopt) << solution.name();
  }

  /// Returns the bytes of D.
  static std::string check(const Backend& on, measure::Fixture& fixture, const Solution& solution) {
    fixture.reset_output();
    launch(on, fixture.problem(), solution, fixture.operands(), fixture.scalars());
    EXPECT_EQ(fixture.judge().reason, "") << to_string(fixture.problem()) << "\n" << solution.name();
    return fixture.output();
  }

  /// `draw` gives cases of any type, most of which the unit cannot take.
  void check_drawn(int count, const std::function<Case()>& draw) {
    while (count > 0) {
      const Case test = draw();
      const Problem problem = after_prologue(test.problem);
      if (problem.empty() || !objection_to(problem, path()).empty() || !takes(problem.a.type)) continue;
      measure::Fixture fixture(testbed(), problem, test.options);
      check(tested(), fixture, any_solution());
      --count;
    }
  }

  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(, CpuSquares, testing::Values(Unit::emulated_amx, Unit::amx, Unit::vnni),
                         [](const auto& unit) { return kUnitNames[unit.index]; });

TEST_P(CpuSquares, OrdersSettingsAndEmulationChangeNoBit) {
  for (const Precision precision : precisions()) {
    for (const Order tokens : {Order::row_major, Order::col_major}) {
      for (const Order weights : {Order::col_major, Order::row_major}) {
        Case test = conformance::dense_case({37, 75, 1107}, precision, weights);
        test.problem.a.order = tokens;
        test.problem.d.type = DType::f32;
        const Problem plain = with_dense_strides(test.problem);
        measure::Fixture fixture(testbed(), plain, test.options);
        const std::string expected = check(emulated(), fixture, any_solution());
        EXPECT_TRUE(check(tested(), fixture, any_solution()) == expected) << to_string(plain);

        Operands operands = fixture.operands();
        Buffer packed(testbed().device(), packed_bytes(plain, testbed().device()));
        pack(plain, std::exchange(operands.b, packed.data()), packed.data(), testbed().device());
        fixture.reset_output();
        launch(tested(), with_packed_weights(plain), any_solution(), operands, fixture.scalars());
        EXPECT_TRUE(fixture.output() == expected) << to_string(plain) << ", packed";
      }
    }
  }
}

TEST_P(CpuSquares, RandomProductsGroupsAndLayers) {
  const int scale = GetParam() == Unit::emulated_amx ? 1 : 4;
  conformance::CaseMaker cases(GTEST_FLAG_GET(random_seed) + 3);
  check_drawn(60 * scale, [&] { return cases.ragged({70, 200, 400}); });
  check_drawn(15 * scale, [&] { return cases.grouped({90, 150, 300}, false); });
  check_drawn(15 * scale, [&] { return cases.layer({40, 100, 150}, false); });
}

TEST_P(CpuSquares, EveryCandidateThatUsesItIsRight) {
  for (const Precision precision : precisions()) {
    for (const Order order : kOrders) {
      Case test = conformance::dense_case({40, 170, 600}, precision, order);
      test.problem.epilogue.activation = Activation::swiglu;
      test.problem.d.type = DType::f32;
      measure::Fixture fixture(testbed(), with_dense_strides(test.problem), test.options);
      int checked = 0;
      for (const Candidate& candidate : tested().candidates(fixture.problem(), testbed().device())) {
        if (!candidate.solution.kernel.starts_with(name_of(path()))) continue;
        check(tested(), fixture, candidate.solution);
        ++checked;
      }
      EXPECT_GT(checked, 0);
    }
  }
}

TEST_P(CpuSquares, SubnormalInputsKeepTheirValue) {
  if (!takes(DType::bf16)) GTEST_SKIP() << "this CPU multiplies bf16 as f32";
  constexpr int kRows = 19;
  constexpr int kColumns = 70;
  constexpr int kDepth = 150;
  // Each line holds one number, at a depth where every line has it. The rest are zero.
  const std::array values{0x1p-133, -0x1.fcp-127, 0x1p-126, 0.0, 1.5, 0x1p40, -0x1.8p126, double{INFINITY}};
  const auto code_of = [&](int line) {
    return static_cast<std::uint16_t>(reference::encode(DType::bf16, values[line % values.size()]));
  };
  for (const Order tokens : {Order::row_major, Order::col_major}) {
    for (const Order weights : {Order::col_major, Order::row_major}) {
      // Either input has subnormals alone, and then both have.
      for (const auto& [first_a, first_b, k] : {std::array{0, 2, 7}, {2, 0, 148}, {0, 0, 33}}) {
        const auto value_index = [&](int first, int line) { return first + line % (8 - first); };
        std::vector<std::uint16_t> a(kRows * kDepth);
        std::vector<std::uint16_t> b(kColumns * kDepth);
        for (int m = 0; m < kRows; ++m)
          a[tokens == Order::row_major ? m * kDepth + k : k * kRows + m] = code_of(value_index(first_a, m));
        for (int n = 0; n < kColumns; ++n)
          b[weights == Order::col_major ? n * kDepth + k : k * kColumns + n] =
              code_of(value_index(first_b, n));
        const Problem problem = with_dense_strides({.m = kRows,
                                                    .n = kColumns,
                                                    .k = kDepth,
                                                    .a = {DType::bf16, tokens},
                                                    .b = {DType::bf16, weights}});
        std::vector<float> d(kRows * kColumns, -1);
        launch(tested(), problem, any_solution(), {.a = a.data(), .b = b.data(), .d = d.data()});
        for (int i = 0; i < kRows * kColumns; ++i) {
          const auto wanted = static_cast<float>(values[value_index(first_a, i / kColumns)] *
                                                 values[value_index(first_b, i % kColumns)]);
          ASSERT_TRUE(std::isnan(wanted) ? std::isnan(d[i]) : d[i] == wanted)
              << to_string(problem) << ", element " << i << ": " << d[i] << " for " << wanted;
        }
      }
    }
  }
}

TEST_P(CpuSquares, NothingIsReadBeyondAnOperand) {
  for (const Precision precision : precisions()) {
    for (const Order order : kOrders) {
      for (const conformance::Shape shape : {conformance::Shape{3, 67, 67}, {17, 64, 128}}) {
        AtCliffs zeros(shape, precision, order);
        const auto launcher = tested().bind(zeros.problem, any_solution(), testbed().device());
        zeros.poison_output();
        const Cliff workspace(stages::round_up<std::size_t>(launcher->workspace_bytes(), 256));
        launcher->launch(zeros.operands, {}, workspace.data(), nullptr);
        EXPECT_EQ(zeros.last_output(), 0U);
      }
    }
  }
}

TEST(CpuAmxChoice, ItIsTheDefaultFromSixteenTokensOn) {
  const auto kernel_for = [](const Problem& problem) { return emulated().best(problem, server()).kernel; };
  for (const Precision precision : {Precision::bf16, Precision::int8}) {
    for (const Order order : kOrders) {
      for (const std::int64_t m : {16, 128, 4096})
        EXPECT_THAT(kernel_for(make_problem(m, 4096, 4096, precision, order)), StartsWith("amx")) << m;
    }
    EXPECT_THAT(kernel_for(make_problem(1, 4096, 4096, precision)), StartsWith("stream"));
    EXPECT_THAT(kernel_for(after_prologue(make_experts(256, {8, 2, 2048, 1024}, precision))),
                StartsWith("amx"));
  }
}

TEST(CpuAmxChoice, ItsScratchIsBoundedWhateverTheSizes) {
  Device device = server();
  device.compute_units = 1;
  device.l2_bytes = 16 << 20;
  for (const Order order : kOrders) {
    for (const std::int64_t m : {16, 200, 1 << 20}) {
      Problem problem = make_problem(m, 1 << 20, 1 << 20, Precision::bf16, order);
      problem.epilogue.activation = Activation::swiglu;
      problem = with_dense_strides(problem);
      for (const Candidate& candidate : emulated().candidates(problem, device))
        EXPECT_LT(emulated().bind(problem, candidate.solution, device)->workspace_bytes(), 32'000'000U);
    }
  }
}

TEST(CpuAmxChoice, WrongProblemsAndKnobsAreRefusedWithTheRule) {
  const auto binding = [](const std::string& knobs, Precision precision = Precision::bf16,
                          bool invariant = false) {
    return [=] {
      Problem problem = make_problem(64, 256, 256, precision);
      problem.numerics.batch_invariant = invariant;
      static_cast<void>(emulated().bind(problem, solution_for(Path::amx, knobs), server()));
    };
  };
  const std::string good = "mc32_nc64_kc128_nb32";
  EXPECT_NO_THROW(binding(good, Precision::int8, true)());
  EXPECT_TRUE(refuses<Unsupported>(binding(good, Precision::bf16, true), "batch-invariant"));
  EXPECT_TRUE(refuses<Unsupported>(binding(good, Precision::f16), "only bf16 by bf16"));
  EXPECT_TRUE(refuses<Unsupported>(binding(good, Precision::int8_weight), "only bf16 by bf16"));
  EXPECT_TRUE(refuses<Unsupported>(binding("mr6_" + good), "mr is 6, but must be left out"));
  EXPECT_TRUE(refuses<Unsupported>(binding("mc16_nc64_kc128_nb32"), "mc is 16"));
  EXPECT_TRUE(refuses<Unsupported>(binding("mc32_nc64_kc128_nb16"), "nb is 16"));
  EXPECT_TRUE(refuses<Unsupported>(binding(good + "_ks32"), "ks is 32"));
}

TEST(CpuAmxChoice, OnlyProblemsThatCanUseItAskAndARefusalLeavesTheVectors) {
  static int requests;
  requests = 0;
  const auto refused = make_backend([]() -> const amx::Access& {
    static const amx::Access none{.why_none = "the sandbox forbids it"};
    ++requests;
    return none;
  });
  const Problem floats = make_problem(256, 1024, 1024, Precision::f32);
  EXPECT_NE(refused->bind(floats, refused->best(floats, server()), server()), nullptr);
  EXPECT_EQ(requests, 0);
  const Problem halves = make_problem(256, 1024, 1024, Precision::bf16);
  for (const Candidate& candidate : refused->candidates(halves, server()))
    EXPECT_FALSE(candidate.solution.kernel.starts_with("amx"));
  EXPECT_TRUE(refuses<Unsupported>(
      [&] {
        static_cast<void>(refused->bind(halves, solution_for(Path::amx, "mc32_nc64_kc128_nb32"), server()));
      },
      "AMX cannot be used: the sandbox forbids it"));
}

TEST(CpuVnniChoice, ItIsTheDefaultForManyTokensOfTheTypesThatTheProcessorHasItFor) {
  InstructionSet isa = kAvx512;
  const auto path_for = [&](std::int64_t m, Precision precision) {
    Device device = server();
    estimate_rates(device, isa, device.compute_units);
    return fastest_config(make_problem(m, 4096, 4096, precision), device, isa).config.path;
  };
  EXPECT_NE(path_for(256, Precision::int8), Path::vnni);
  isa.has_int8_dots = true;
  EXPECT_EQ(path_for(256, Precision::int8), Path::vnni);
  EXPECT_NE(path_for(256, Precision::bf16), Path::vnni);
  isa.has_bf16_dots = true;
  EXPECT_EQ(path_for(256, Precision::bf16), Path::vnni);
  EXPECT_EQ(path_for(1, Precision::bf16), Path::stream);
}

// Linux answers once for each process, so this needs a new one.
TEST(CpuAmxChoiceDeathTest, ASmallSignalStackIsAReasonToDoWithout) {
  if (!amx::is_present()) GTEST_SKIP() << "there is no AMX";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto plan_on_small_stack = [] {
    static std::array<std::byte, 8192> memory;
    const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
    const bool installed = sigaltstack(&stack, nullptr) == 0;
    const Plan plan(make_problem(256, 1024, 1024, Precision::bf16), find_device("cpu"));
    std::_Exit(installed && !plan.solution().kernel.starts_with("amx") ? 0 : 1);
  };
  EXPECT_EXIT(plan_on_small_stack(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace gemmsmith::cpu
