// examples/c covers plans and packing from C itself.
#include <gmock/gmock.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <thread>

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/gemmsmith.hpp"
#include "runtime/c_structures.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using testing::HasSubstr;

#define SAME_PLACE(c_type, Type, field)                             \
  static_assert(offsetof(c_type, field) == offsetof(Type, field) && \
                sizeof(c_type::field) == sizeof(Type::field))
SAME_PLACE(gemmsmith_operands, Operands, a);
SAME_PLACE(gemmsmith_operands, Operands, b);
SAME_PLACE(gemmsmith_operands, Operands, d);
SAME_PLACE(gemmsmith_operands, Operands, c);
SAME_PLACE(gemmsmith_operands, Operands, bias);
SAME_PLACE(gemmsmith_operands, Operands, a_scales);
SAME_PLACE(gemmsmith_operands, Operands, b_scales);
SAME_PLACE(gemmsmith_operands, Operands, a_global_scale);
SAME_PLACE(gemmsmith_operands, Operands, b_global_scale);
SAME_PLACE(gemmsmith_operands, Operands, d_scale);
SAME_PLACE(gemmsmith_operands, Operands, gain);
SAME_PLACE(gemmsmith_operands, Operands, static_scale);
SAME_PLACE(gemmsmith_operands, Operands, groups);
SAME_PLACE(gemmsmith_operands, Operands, router_weights);
SAME_PLACE(gemmsmith_operands, Operands, expert_map);
SAME_PLACE(gemmsmith_operands, Operands, down);
SAME_PLACE(gemmsmith_operands, Operands, down_scales);
SAME_PLACE(gemmsmith_operands, Operands, down_bias);
SAME_PLACE(gemmsmith_operands, Operands, hidden_scale);
SAME_PLACE(gemmsmith_operands, Operands, b_zero_points);
SAME_PLACE(gemmsmith_operands, Operands, down_zero_points);
SAME_PLACE(gemmsmith_operands, Operands, down_global_scale);
static_assert(GEMMSMITH_ABI_VERSION == 2 && offsetof(gemmsmith_problem, constant_weights) == 235 &&
                  offsetof(gemmsmith_problem, experts) == 248 && offsetof(gemmsmith_scalars, clamp_max) == 20,
              "compiled callers rely on these places");

template <typename Enum>
std::string names_of(std::initializer_list<int> constants) {
  std::string names;
  for (const int constant : constants) names.append(name_of(static_cast<Enum>(constant))).append(" ");
  return names;
}

const gemmsmith_device* cpu() {
  const gemmsmith_device* device = nullptr;
  EXPECT_EQ(gemmsmith_find_device("cpu", &device), GEMMSMITH_OK);
  return device;
}

gemmsmith_problem small(const char* precision = "f32") {
  gemmsmith_problem problem{};
  EXPECT_EQ(gemmsmith_make_problem(1, 2, 2, precision, GEMMSMITH_COL_MAJOR, &problem), GEMMSMITH_OK);
  return problem;
}

TEST(CAbi, QuantisesAndMultipliesInt4WeightsWithZeroPoints) {
  gemmsmith_problem problem = small("int4_weight");
  EXPECT_EQ(problem.weight_scale_type, GEMMSMITH_SCALES_BF16);
  problem.a.type = problem.d.type = GEMMSMITH_F32;
  problem.has_zero_points = true;
  const std::array<float, 4> weights{-3, 12, 30, 4};
  const gemmsmith_matrix layout{GEMMSMITH_F32, GEMMSMITH_COL_MAJOR, 2, 0, 4};
  std::array<std::uint8_t, 2> codes{};
  std::array<std::uint16_t, 2> scales{};
  std::array<std::uint8_t, 2> zero_points{};
  ASSERT_EQ(gemmsmith_quantize_with_zero_points(&problem, weights.data(), &layout, codes.data(),
                                                scales.data(), zero_points.data(), cpu(), nullptr),
            GEMMSMITH_OK);
  EXPECT_EQ(codes, (std::array<std::uint8_t, 2>{0xF0, 0x2F}));
  EXPECT_EQ(zero_points, (std::array<std::uint8_t, 2>{3, 0}));

  const std::array<float, 2> tokens{1, 10};
  std::array<float, 2> result{};
  gemmsmith_operands operands{};
  operands.a = tokens.data();
  operands.b = codes.data();
  operands.d = result.data();
  operands.b_scales = scales.data();
  EXPECT_EQ(gemmsmith_matmul(&problem, &operands, nullptr, cpu(), nullptr), GEMMSMITH_BAD_INPUT);
  operands.b_zero_points = zero_points.data();
  ASSERT_EQ(gemmsmith_matmul(&problem, &operands, nullptr, cpu(), nullptr), GEMMSMITH_OK);
  EXPECT_EQ(result, (std::array<float, 2>{117, 70}));
}

TEST(CAbi, ConstantsMeanWhatTheyAreCalled) {
  EXPECT_EQ(names_of<DType>({GEMMSMITH_F64, GEMMSMITH_F32, GEMMSMITH_F16, GEMMSMITH_BF16, GEMMSMITH_E4M3,
                             GEMMSMITH_E5M2, GEMMSMITH_E4M3_FNUZ, GEMMSMITH_E5M2_FNUZ, GEMMSMITH_I8,
                             GEMMSMITH_I32, GEMMSMITH_E2M1, GEMMSMITH_E8M0, GEMMSMITH_U4}),
            "f64 f32 f16 bf16 e4m3 e5m2 e4m3_fnuz e5m2_fnuz i8 i32 e2m1 e8m0 u4 ");
  EXPECT_EQ(names_of<Order>({GEMMSMITH_ROW_MAJOR, GEMMSMITH_COL_MAJOR, GEMMSMITH_PACKED}),
            "row_major col_major packed ");
  EXPECT_EQ(
      names_of<Scaling>({GEMMSMITH_SCALING_NONE, GEMMSMITH_SCALING_TENSOR, GEMMSMITH_SCALING_ROWWISE,
                         GEMMSMITH_SCALING_BLOCK, GEMMSMITH_SCALING_MX, GEMMSMITH_SCALING_NV,
                         GEMMSMITH_SCALING_GROUP32, GEMMSMITH_SCALING_GROUP64, GEMMSMITH_SCALING_GROUP128}),
      "none tensor rowwise block mx nv group32 group64 group128 ");
  EXPECT_EQ(names_of<ScaleType>({GEMMSMITH_SCALES_STANDARD, GEMMSMITH_SCALES_F16, GEMMSMITH_SCALES_BF16}),
            "standard f16 bf16 ");
  EXPECT_EQ(names_of<Activation>({GEMMSMITH_NO_ACTIVATION, GEMMSMITH_RELU, GEMMSMITH_GELU, GEMMSMITH_SWISH,
                                  GEMMSMITH_CLAMP, GEMMSMITH_SIGMOID, GEMMSMITH_SWIGLU}),
            "none relu gelu swish clamp sigmoid swiglu ");
  EXPECT_EQ(names_of<Source>({GEMMSMITH_SOURCE_FORCED, GEMMSMITH_SOURCE_TABLE, GEMMSMITH_SOURCE_MODEL}),
            "forced table model ");
}

TEST(CAbi, RefusesAFieldOfALaterRelease) {
  gemmsmith_problem problem;
  std::memset(&problem, 0xFF, sizeof problem);
  ASSERT_EQ(gemmsmith_make_problem(1, 2, 2, "f32", GEMMSMITH_COL_MAJOR, &problem), GEMMSMITH_OK);
  EXPECT_EQ(gemmsmith_validate(&problem), GEMMSMITH_OK);
  std::end(problem.reserved)[-1] = 1;
  EXPECT_EQ(gemmsmith_validate(&problem), GEMMSMITH_BAD_INPUT);
  EXPECT_THAT(gemmsmith_last_error(), HasSubstr("problem.reserved"));
}

TEST(CAbi, EachFieldOfAProblemIsItsNamesake) {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define EXPECT_SAME(field, value)                              \
  {                                                            \
    gemmsmith_problem ours = small();                          \
    Problem theirs = make_problem(1, 2, 2, Precision::f32);    \
    ours.field = value;                                        \
    theirs.field = static_cast<decltype(theirs.field)>(value); \
    EXPECT_TRUE(from_c(ours) == theirs) << #field;             \
  }
#define EXPECT_SAME_MATRIX(x) \
  EXPECT_SAME(x.type, 3)      \
  EXPECT_SAME(x.order, 2) EXPECT_SAME(x.ld, 9) EXPECT_SAME(x.batch_stride, 9) EXPECT_SAME(x.alignment, 4)
#define EXPECT_SAME_SCALES(x) \
  EXPECT_SAME(x.kind, 3) EXPECT_SAME(x.order, 1) EXPECT_SAME(x.ld, 9) EXPECT_SAME(x.batch_stride, 9)
  // NOLINTEND(bugprone-macro-parentheses)
  EXPECT_SAME(m, 9);
  EXPECT_SAME(n, 9);
  EXPECT_SAME(k, 9);
  EXPECT_SAME(batch, 9);
  EXPECT_SAME_MATRIX(a);
  EXPECT_SAME_MATRIX(b);
  EXPECT_SAME_MATRIX(c);
  EXPECT_SAME_MATRIX(d);
  EXPECT_SAME_SCALES(a_scales);
  EXPECT_SAME_SCALES(b_scales);
  EXPECT_SAME(epilogue.reads_c, true);
  EXPECT_SAME(epilogue.has_bias, true);
  EXPECT_SAME(epilogue.bias_type, 3);
  EXPECT_SAME(epilogue.bias_batch_stride, 9);
  EXPECT_SAME(epilogue.activation, 2);
  EXPECT_SAME(epilogue.scales_d, true);
  EXPECT_SAME(numerics.fast_accum, true);
  EXPECT_SAME(numerics.tf32, true);
  EXPECT_SAME(numerics.batch_invariant, true);
  EXPECT_SAME(constant_weights, true);
  EXPECT_SAME(epilogue.c_is_residual, true);
  EXPECT_SAME(prologue.normalizes, true);
  EXPECT_SAME(prologue.gain_type, 3);
  EXPECT_SAME(prologue.quantize_to.type, 4);
  EXPECT_SAME(prologue.quantize_to.scaling, 2);
  EXPECT_SAME(prologue.static_scale, true);
}

TEST(CAbi, ProblemsBecomeTextAndBack) {
  gemmsmith_problem problem{};
  const char* text = nullptr;
  ASSERT_EQ(gemmsmith_parse_problem("m=3 n=4 k=5 a=f16 b=f16 d=f32 a_ld=8", &problem), GEMMSMITH_OK);
  EXPECT_EQ(problem.a.ld, 8);
  ASSERT_EQ(gemmsmith_set_dense_strides(&problem), GEMMSMITH_OK);
  ASSERT_EQ(gemmsmith_problem_text(&problem, &text), GEMMSMITH_OK);
  EXPECT_STREQ(text, "m=3 n=4 k=5 a=f16 b=f16 d=f32");
}

TEST(CAbi, QuantisesMultipliesAndGates) {
  gemmsmith_problem problem = small("int8");
  problem.d.type = problem.c.type = GEMMSMITH_F32;
  problem.epilogue.reads_c = true;
  const std::array<float, 2> x{254, -2}, c{1, 2};
  const std::array<float, 4> weights{127, 0, 1, 127};
  const gemmsmith_matrix by_rows{GEMMSMITH_F32, GEMMSMITH_ROW_MAJOR, 2, 0, 4};
  const gemmsmith_matrix by_columns{GEMMSMITH_F32, GEMMSMITH_COL_MAJOR, 2, 0, 4};
  std::array<std::int8_t, 4> a{}, b{};
  std::array<float, 2> a_scales{}, b_scales{}, d{};
  ASSERT_EQ(gemmsmith_quantize(&problem, GEMMSMITH_INPUT_A, x.data(), &by_rows, a.data(), a_scales.data(),
                               nullptr, cpu(), nullptr),
            GEMMSMITH_OK);
  ASSERT_EQ(gemmsmith_quantize(&problem, GEMMSMITH_INPUT_B, weights.data(), &by_columns, b.data(),
                               b_scales.data(), nullptr, cpu(), nullptr),
            GEMMSMITH_OK);
  const gemmsmith_operands operands{.a = a.data(),
                                    .b = b.data(),
                                    .d = d.data(),
                                    .c = c.data(),
                                    .a_scales = a_scales.data(),
                                    .b_scales = b_scales.data()};
  const gemmsmith_scalars scalars{.alpha = 0.5, .beta = 3};
  ASSERT_EQ(gemmsmith_matmul(&problem, &operands, &scalars, cpu(), nullptr), GEMMSMITH_OK);
  ASSERT_EQ(gemmsmith_synchronize(cpu()), GEMMSMITH_OK);
  EXPECT_EQ(d, (std::array<float, 2>{127 * 127 + 3, 6}));

  float gated = 0;
  ASSERT_EQ(gemmsmith_silu_and_mul(GEMMSMITH_F32, 1, 1, d.data(), 2, &gated, 1, cpu(), nullptr),
            GEMMSMITH_OK);
  EXPECT_FLOAT_EQ(gated, d[0] * d[1]);
}

TEST(CAbi, UnpackingRestoresTheWeights) {
  const gemmsmith_problem problem = small();
  alignas(16) const std::array<float, 4> weights{1, 2, 3, 4};
  alignas(16) std::array<float, 4> restored{};
  std::size_t bytes = 0;
  ASSERT_EQ(gemmsmith_packed_bytes(&problem, cpu(), &bytes), GEMMSMITH_OK);
  const Buffer packed(find_device("cpu"), bytes);
  ASSERT_EQ(gemmsmith_pack(&problem, weights.data(), packed.data(), cpu(), nullptr), GEMMSMITH_OK);
  ASSERT_EQ(gemmsmith_unpack(&problem, packed.data(), restored.data(), cpu(), nullptr), GEMMSMITH_OK);
  EXPECT_EQ(restored, weights);
}

TEST(CAbi, PlansTakeATableOrAName) {
  const gemmsmith_problem problem = small();
  const auto same = from_c(problem);
  const std::string last = candidates(same, find_device("cpu"), {.vendor = false}).back().solution.name();
  const test::Scratch scratch;
  Table rows;
  rows.add({.device = gemmsmith_device_name(cpu()), .key = table_key(same), .m = 1, .solution = last});
  rows.save(scratch / "table.json");
  gemmsmith_table* table = nullptr;
  ASSERT_EQ(gemmsmith_table_load((scratch / "table.json").c_str(), &table), GEMMSMITH_OK);

  for (const gemmsmith_plan_options& options :
       {gemmsmith_plan_options{.table = table}, {.solution = last.c_str()}}) {
    gemmsmith_plan* plan = nullptr;
    gemmsmith_plan_info info{};
    ASSERT_EQ(gemmsmith_plan_create(&problem, cpu(), &options, &plan), GEMMSMITH_OK);
    ASSERT_EQ(gemmsmith_plan_describe(plan, &info), GEMMSMITH_OK);
    EXPECT_EQ(info.solution, last);
    EXPECT_EQ(info.source, options.table != nullptr ? GEMMSMITH_SOURCE_TABLE : GEMMSMITH_SOURCE_FORCED);
    gemmsmith_plan_destroy(plan);
  }
  gemmsmith_table_destroy(table);
}

TEST(CAbi, FailuresGiveAStatusAndAMessageForTheirThread) {
  const auto expect = [](gemmsmith_status status, gemmsmith_status expected, const char* part) {
    EXPECT_EQ(status, expected) << part;
    EXPECT_THAT(gemmsmith_last_error(), HasSubstr(part));
  };
  gemmsmith_problem problem = small();
  gemmsmith_plan* plan = nullptr;
  gemmsmith_buffer* buffer = nullptr;
  gemmsmith_table* table = nullptr;
  const gemmsmith_operands none{};
  const gemmsmith_plan_options gone{.solution = "cpu.gone"}, odd{.vendor = 7};
  expect(gemmsmith_plan_create(&problem, cpu(), &gone, &plan), GEMMSMITH_UNSUPPORTED, "gone");
  expect(gemmsmith_plan_create(&problem, cpu(), &odd, &plan), GEMMSMITH_BAD_INPUT, "options.vendor is 7");
  expect(gemmsmith_plan_create(&problem, nullptr, nullptr, &plan), GEMMSMITH_BAD_INPUT, "device is NULL");
  expect(gemmsmith_plan_launch(nullptr, &none, nullptr, nullptr, nullptr), GEMMSMITH_BAD_INPUT,
         "plan is NULL");
  expect(gemmsmith_matmul(&problem, &none, nullptr, cpu(), nullptr), GEMMSMITH_BAD_INPUT,
         "operands.a is null");
  expect(gemmsmith_buffer_create(cpu(), SIZE_MAX / 2, &buffer), GEMMSMITH_FAILED, "out of memory");
  expect(gemmsmith_table_load("absent.json", &table), GEMMSMITH_BAD_INPUT, "absent.json");
  expect(gemmsmith_make_problem(1, 1, 1, "f13", 0, &problem), GEMMSMITH_BAD_INPUT, "unknown precision 'f13'");
  EXPECT_TRUE(plan == nullptr && buffer == nullptr && table == nullptr && problem.n == 2);
  problem.a.type = 200;
  expect(gemmsmith_validate(&problem), GEMMSMITH_BAD_INPUT, "200 is not a value");
  std::thread([] { EXPECT_STREQ(gemmsmith_last_error(), ""); }).join();
}

}  // namespace
}  // namespace gemmsmith
