#include "gemmsmith/problem.hpp"

#include <random>
#include <set>

#include "core/operands.hpp"
#include "gemmsmith/scales.hpp"
#include "gemmsmith/solution.hpp"
#include "gemmsmith/table.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using test::refuses;

/// A problem of [3,256] by [256,130], with further words of a problem's text.
Problem problem_with(const std::string& words) { return parse_problem("m=3 n=130 k=256 " + words); }

const std::string kBf16 = "a=bf16 b=bf16 d=bf16 ";
const std::string kBlock = "a=e4m3 b=e4m3 d=bf16 a_scales=block b_scales=block ";
const std::string kMx = "a=e2m1 b=e2m1 d=bf16 a_scales=mx b_scales=mx ";

TEST(Validate, TakesEveryPrecisionAtOddAndEmptySizes) {
  for (int index = 0; index <= static_cast<int>(Precision::w4a8); ++index) {
    const auto precision = static_cast<Precision>(index);
    EXPECT_EQ(parse_precision(name_of(precision)), precision);
    for (const std::int64_t size : {0, 1, 129, precision == Precision::int8 ? 131071 : 1 << 24}) {
      EXPECT_NO_THROW(validate(make_problem(size, size + 1, size, precision))) << name_of(precision);
    }
  }
}

TEST(Validate, NamesTheArgumentItsValueAndTheRule) {
  const std::vector<std::pair<std::string, std::string>> faults = {
      {kBf16 + "batch=-1", "batch is -1, but must lie between 0 and 2^56"},
      {"a=bf16 b=i32 d=bf16", "b.type is i32, but must be f32, f16, bf16, an FP8 type, i8, u4 or e2m1"},
      {"a=bf16 b=i8 d=bf16", "b.type is i8, which needs scales when a.type is bf16"},
      {"a=bf16 b=u4 d=bf16 b_scales=tensor", "must be rowwise or group32 or group64 or group128"},
      {"a=bf16 b=u4 d=bf16 b_scales=group32 b_ld=257", "a byte holds two u4"},
      {"a=e5m2 b=u4 d=bf16 b_scales=group128", "must be an FP8 type when a.type is e5m2"},
      {"a=e4m3 b=u4 d=bf16 a_scales=block b_scales=group128", "must be none, tensor or rowwise"},
      {"a=bf16 b=i8 d=bf16 b_scales=rowwise b_zero_points=1", "b.type is i8, not u4"},
      {"a=i8 b=i8 d=bf16 b_scales=rowwise b_scales_type=f16", "b_scales.type is f16, but must be standard"},
      {"a=bf16 b=u4 d=bf16 b_scales=group32 quantize=u4 quantize_scales=group32", "only weights may be"},
      {"a=i32 b=i32 d=i32", "a.type is i32, but must be"},
      {"a=f64 b=f64 d=f32", "d.type is f32, but must be f64"},
      {"a=i8 b=i8 d=i32 a_scales=tensor", "(without scales) i32"},
      {kBf16 + "a_ld=255", "a.ld is 255, but must be at least 256"},
      {kBf16 + "b_order=row_major b_ld=129", "b.ld is 129, but must be at least 130"},
      {kBf16 + "a_alignment=1", "a.alignment is 1, but must be a power of two from 2 to 16"},
      {kBf16 + "d_alignment=12", "d.alignment is 12"},
      {kBf16 + "a_order=packed", "only B may be packed"},
      {kBf16 + "d_order=col_major", "d.order is col_major, but must be row_major"},
      {kBf16 + "b_order=packed b_ld=256", "must be 0 for packed weights"},
      {kBf16 + "batch=2 d_batch_stride=100", "the results of a batch must not overlap"},
      {kBf16 + "a_ld=72057594037927936", "a spans more than 2^56 elements"},
      {kBf16 + "reads_c=1 c=i8", "c.type is i8"},
      {kBf16 + "has_bias=1 bias=e4m3", "epilogue.bias_type is e4m3"},
      {kBf16 + "a_scales=rowwise", "a_scales.kind is rowwise, but must be none when a.type is bf16"},
      {"a=i8 b=i8 d=bf16 a_scales=block b_scales=block", "must be none or tensor or rowwise"},
      {"a=e4m3 b=e4m3 d=bf16 a_scales=rowwise b_scales=block", "both must be block if one is"},
      {"a=bf16 b=e2m1 d=bf16", "must be mx (an e8m0 scale for 32 elements) or nv"},
      {kBlock + "a_scales_ld=1",
       "a_scales.ld is 1, but must be at least 2: a row_major matrix [3, 2] of f32"},
      {kMx + "b_scales_order=col_major b_scales_ld=8", "a col_major matrix [130, 8] of e8m0 is expected"},
      {kMx + "a_ld=257", "both must be even"},
      {kMx + "b_order=row_major", "4-bit elements must lie along K"},
  };
  for (const auto& fault : faults) {
    EXPECT_TRUE(refuses([&] { validate(problem_with(fault.first)); }, fault.second));
  }
  EXPECT_TRUE(
      refuses([] { validate(parse_problem("m=1 n=3 k=1 activation=swiglu " + kBf16)); }, "an even n"));
  EXPECT_TRUE(refuses([] { validate(make_problem(INT64_MAX, INT64_MAX, 2, Precision::nvfp4)); }, "m is"));
}

TEST(Validate, TakesBatchesSideBySideWithinTheRowsOfD) {
  EXPECT_NO_THROW(validate(problem_with(kBf16 + "batch=2 d_batch_stride=130 d_ld=260")));
}

TEST(ProblemText, ReadsBackEveryFieldExactly) {
  std::mt19937 random(1);
  const auto draw = [&]<typename Value>(Value& value, int choices) {
    if (random() % 2 == 0) value = static_cast<Value>(random() % choices);
  };
  for (int round = 0; round < 500; ++round) {
    Problem problem = make_problem(round, 64, 300, static_cast<Precision>(round % 11));
    for (Matrix* matrix : {&problem.a, &problem.b, &problem.c, &problem.d}) {
      draw(matrix->type, 12), draw(matrix->order, 3), draw(matrix->ld, 400);
      draw(matrix->batch_stride, 3), draw(matrix->alignment, 17);
    }
    for (Scales* scales : {&problem.a_scales, &problem.b_scales}) {
      draw(scales->kind, 6), draw(scales->order, 2), draw(scales->ld, 5), draw(scales->batch_stride, 3);
    }
    Epilogue& epilogue = problem.epilogue;
    draw(problem.batch, 4), draw(epilogue.bias_type, 12), draw(epilogue.bias_batch_stride, 3);
    draw(epilogue.activation, 7);
    for (bool* flag :
         {&epilogue.reads_c, &epilogue.has_bias, &epilogue.scales_d, &problem.numerics.fast_accum,
          &problem.numerics.tf32, &problem.numerics.batch_invariant, &problem.constant_weights}) {
      draw(*flag, 2);
    }
    ASSERT_TRUE(parse_problem(to_string(problem)) == problem) << to_string(problem);
  }
}

TEST(ProblemText, LeavesDefaultsOutAndNamesFaults) {
  EXPECT_EQ(to_string(make_problem(8, 64, 32, Precision::bf16)), "m=8 n=64 k=32 a=bf16 b=bf16 d=bf16");
  EXPECT_TRUE(problem_with("\ta=BF16  b=bf16 d=bf16\r\n") == problem_with(kBf16));
  const std::vector<std::pair<std::string, std::string>> faults = {
      {"a=bf16 b=bf16", "d= is missing"},
      {kBf16 + "m=4", "m is given twice"},
      {kBf16 + "colour=red", "'colour' is not a key"},
      {kBf16 + "batch", "'batch' is not of the form key=value"},
      {kBf16 + "batch=99999999999999999999", "is not a whole number of 64 bits"},
      {kBf16 + "tf32=yes", "tf32: 'yes' is neither 0 nor 1"},
      {kBf16 + "c=half", "c: unknown element type 'half'; expected one of f64, f32"},
  };
  for (const auto& fault : faults) EXPECT_TRUE(refuses([&] { problem_with(fault.first); }, fault.second));
}

TEST(TableKey, TellsApartWhatDecidesTheKernel) {
  std::set<std::string> keys;
  for (const char* words :
       {"", "batch=2", "batch=2 b_batch_stride=0", "a_order=col_major", "b_order=row_major", "b_order=packed",
        "a_ld=257", "b_alignment=8", "reads_c=1", "has_bias=1", "has_bias=1 bias=bf16", "activation=relu",
        "scales_d=1", "fast_accum=1", "batch_invariant=1", "constant_weights=1",
        "a_scales_order=col_major"}) {
    EXPECT_TRUE(keys.insert(table_key(problem_with(kBlock + words))).second) << words;
  }
}

TEST(TableKey, IgnoresMAndPaddingAndWhatIsNotUsed) {
  const std::string key = table_key(problem_with(kBf16));
  EXPECT_EQ(table_key(make_problem(4096, 130, 256, Precision::bf16)), key);
  for (const char* words : {"a_ld=512", "b_ld=264", "c=f32 c_ld=131", "bias=f16", "fast_accum=1", "tf32=1"}) {
    EXPECT_EQ(table_key(problem_with(kBf16 + words)), key) << words;
  }
}

TEST(Extent, CountsPaddingBetweenButNotBehindTheElements) {
  const Problem problem = problem_with(kMx + "batch=2 a_ld=300 a_batch_stride=1000");
  EXPECT_EQ(extent_of(problem, Operand::a).bytes(), (1000 + 2 * 300 + 256) / 2);
  EXPECT_EQ(extent_of(problem, Operand::b_scales).bytes(), 2 * 130 * 8);
  EXPECT_EQ(extent_of(problem, Operand::c).bytes(), 0);
  EXPECT_EQ(alignment_class(problem.a, problem.batch), 2);
}

TEST(WithScales, InfersTheScalingFromShapesTypesAndStrides) {
  const Problem fp8 = problem_with("a=e4m3 b=e4m3 d=bf16");
  const Problem mixed = with_scales(fp8, ScaleShape{}, ScaleShape{.rows = 1, .columns = 130});
  EXPECT_TRUE(mixed == problem_with("a=e4m3 b=e4m3 d=bf16 a_scales=tensor b_scales=rowwise"));
  EXPECT_TRUE(with_scales(fp8, std::nullopt, std::nullopt) == fp8);
  const ScaleShape by_columns{.rows = 3, .columns = 2, .row_stride = 1, .column_stride = 4};
  EXPECT_TRUE(with_scales(fp8, by_columns, ScaleShape{.rows = 2, .columns = 2}) ==
              problem_with(kBlock + "a_scales_order=col_major a_scales_ld=4"));
  EXPECT_TRUE(
      with_scales(problem_with("a=bf16 b=e2m1 d=bf16"), std::nullopt, ScaleShape{DType::e4m3, 130, 16}) ==
      problem_with("a=bf16 b=e2m1 d=bf16 b_scales=nv"));
}

TEST(WithScales, AShapeThatFitsSeveralScalingsFollowsItsPartner) {
  const Problem block = make_problem(1, 300, 100, Precision::fp8_block);
  EXPECT_TRUE(with_scales(block, ScaleShape{}, ScaleShape{.rows = 3}) == block);
  EXPECT_EQ(with_scales(block, ScaleShape{}, ScaleShape{.rows = 300}).a_scales.kind, Scaling::tensor);
}

TEST(WithScales, SaysWhatWasExpected) {
  const auto fails = [](const std::string& words, std::optional<ScaleShape> a, std::optional<ScaleShape> b,
                        std::string_view message) {
    return refuses([&] { with_scales(problem_with(words), a, b); }, message);
  };
  EXPECT_TRUE(
      fails(kBlock, ScaleShape{}, ScaleShape{.rows = 130, .columns = 2},
            "B's scales are f32 [130, 2] with strides (2, 1), but e4m3 [130, 256] takes no scales, or "
            "f32 [1, 1] (tensor), or f32 [130, 1] (rowwise), or f32 [2, 2] (block)"));
  EXPECT_TRUE(fails(kBlock, ScaleShape{DType::bf16, 3}, ScaleShape{}, "A's scales are bf16 [3, 1]"));
  EXPECT_TRUE(fails(kBlock, ScaleShape{.rows = 3, .row_stride = 2}, ScaleShape{}, "with a stride of 1"));
  EXPECT_TRUE(
      fails(kBlock, ScaleShape{.rows = 3}, ScaleShape{.rows = 2, .columns = 2}, "both must be block"));
  EXPECT_TRUE(
      fails(kMx, std::nullopt, std::nullopt, "missing, but e2m1 [3, 256] takes e8m0 [3, 8] (mx), or"));
}

TEST(Solution, NamesParseBack) {
  const Solution solution = Solution::parse("cuda.tiled_128x256.stages4_aqrm");
  EXPECT_TRUE(solution == (Solution{"cuda", "tiled_128x256", {{"stages", 4}, {"aqrm"}}}));
  EXPECT_EQ(solution.name(), "cuda.tiled_128x256.stages4_aqrm");
  EXPECT_EQ(solution.knob("stages"), 4);
  EXPECT_EQ(solution.knob("aqrm"), 1);
  EXPECT_EQ(solution.knob("group", 8), 8);
}

TEST(Solution, RefusesBadSpelling) {
  for (const char* name : {"", "cpu", "cpu.", "cpu.k.", "cpu.k.a_", "c pu.k", "17", "cpu.k.4a", "cpu.k.a1_a2",
                           "cpu.k.a99999999999", "cpu.k.a.b"}) {
    EXPECT_TRUE(refuses([&] { Solution::parse(name); }, "solution '" + std::string(name) + "'"));
  }
}

}  // namespace
}  // namespace gemmsmith
