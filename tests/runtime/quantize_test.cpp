#include "gemmsmith/quantize.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>
#include <random>

#include "core/operands.hpp"
#include "gemmsmith/matmul.hpp"
#include "reference/encoding.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using Bytes = std::vector<std::byte>;
using test::refuses;

constexpr std::byte kPoison{0x5A};
constexpr std::int64_t kGuardBytes = 64;

struct Output {
  Bytes data;
  Bytes scales;
  float global_scale = 1;
};

/// One input of a problem as a matrix [lines, K], and its quantisation from the definitions.
struct Subject {
  Problem problem;
  Input input = Input::a;
  bool has_global_scale = false;

  [[nodiscard]] bool weights() const { return input == Input::b; }
  [[nodiscard]] std::int64_t lines() const { return weights() ? problem.n : problem.m; }
  [[nodiscard]] Scaling kind() const { return (weights() ? problem.b_scales : problem.a_scales).kind; }
  [[nodiscard]] Extent data() const { return extent_of(problem, weights() ? Operand::b : Operand::a); }
  [[nodiscard]] Extent scales() const {
    return extent_of(problem, weights() ? Operand::b_scales : Operand::a_scales);
  }

  [[nodiscard]] std::int64_t index_in(Order order, std::int64_t ld, std::int64_t element) const {
    const std::int64_t line = element / problem.k, k = element % problem.k;
    return (order == Order::row_major) != weights() ? line * ld + k : k * ld + line;
  }

  [[nodiscard]] std::int64_t scale_index(std::int64_t element) const {
    const std::int64_t line = element / problem.k;
    if (!varies_along_k(kind())) return kind() == Scaling::rowwise ? line : 0;
    const std::int64_t row = weights() && kind() == Scaling::block ? line / 128 : line;
    const std::int64_t column = element % problem.k / scale_block_k(kind());
    const Extent extent = scales();
    return extent.order == Order::row_major ? row * extent.ld + column : column * extent.ld + row;
  }

  [[nodiscard]] Output poisoned() const {
    return {Bytes(data().bytes() + kGuardBytes, kPoison), Bytes(scales().bytes() + kGuardBytes, kPoison)};
  }

  [[nodiscard]] double scale_for(float largest, float global) const {
    const auto limit = static_cast<float>(reference::round_to(data().type, 1e30));
    if (kind() == Scaling::nv) return reference::round_to(DType::e4m3, largest / (limit * global));
    if (kind() != Scaling::mx) return largest == 0 ? 1 : std::max(largest / limit, FLT_MIN);
    double scale = 0x1p-127;
    while (largest > limit * scale) scale *= 2;
    return scale;
  }

  [[nodiscard]] Output expected(const std::vector<float>& values) const {
    Output out = poisoned();
    const Extent codes = data();
    std::map<std::int64_t, float> largest;
    float overall = 0;
    for (std::int64_t element = 0; element < std::ssize(values); ++element) {
      float& of_block = largest[scale_index(element)];
      of_block = std::max(of_block, std::abs(values[element]));
      overall = std::max(overall, of_block);
    }
    if (has_global_scale) out.global_scale = overall / (448 * 6);
    std::map<std::int64_t, float> divisors;
    for (const auto& [index, magnitude] : largest) {
      const double scale = scale_for(magnitude, out.global_scale);
      const DType type = scale_type(kind());
      reference::store_code(type, out.scales.data(), index, reference::encode(type, scale));
      divisors[index] = static_cast<float>(scale) * out.global_scale;
    }
    for (std::int64_t element = 0; element < std::ssize(values); ++element) {
      const float divisor = divisors[scale_index(element)];
      const std::int64_t index = index_in(codes.order, codes.ld, element);
      if (codes.type == DType::e2m1 && index % 2 == 0) out.data[index / 2] = {};
      const float scaled = divisor > 0 ? values[element] / divisor : 0;
      // The oracle drops the sign of zero, which these types keep.
      const bool has_minus_zero =
          codes.type == DType::e4m3 || codes.type == DType::e5m2 || codes.type == DType::e2m1;
      const std::uint64_t sign = has_minus_zero && std::signbit(scaled) ? 1U << (bits_of(codes.type) - 1) : 0;
      reference::store_code(codes.type, out.data.data(), index, reference::encode(codes.type, scaled) | sign);
    }
    return out;
  }
};

class Quantize : public test::OnDevice {
 protected:
  /// `values` are [lines, K], and exact in `type`.
  static Output run(const Subject& subject, const std::vector<float>& values, DType type = DType::f32,
                    Order order = Order::row_major) {
    const bool along_k = (order == Order::row_major) != subject.weights();
    const Matrix layout{type, order, (along_k ? subject.problem.k : subject.lines()) + 3};
    Bytes stored(bytes_of(type, layout.ld * (along_k ? subject.lines() : subject.problem.k)),
                 std::byte{0xFF});
    for (std::int64_t element = 0; element < std::ssize(values); ++element) {
      reference::store_code(type, stored.data(), subject.index_in(order, layout.ld, element),
                            reference::encode(type, values[element]));
    }
    const Output before = subject.poisoned();
    const Buffer in = upload(stored), data = upload(before.data), scales = upload(before.scales);
    const Buffer global = upload(std::vector{1.0F});
    quantize(
        subject.problem, subject.input, in.data(), layout,
        {data.data(), scales.data(), subject.has_global_scale ? static_cast<float*>(global.data()) : nullptr},
        device());
    return {download<std::byte>(data), download<std::byte>(scales), download<float>(global)[0]};
  }

  /// The scale and then the elements, for one line that is one block.
  static std::vector<double> line(Precision precision, const std::vector<float>& values) {
    const Subject subject{make_problem(1, 1, std::ssize(values), precision)};
    const Output out = run(subject, values);
    std::vector<double> decoded(1 + values.size());
    reference::decode(subject.scales().type, {out.scales.data()}, 0, 1, std::span(decoded).first(1));
    reference::decode(subject.data().type, {out.data.data()}, 0, 1, std::span(decoded).subspan(1));
    return decoded;
  }
};

/// Stretches of very different sizes, some of them zero.
std::vector<float> draw_values(std::int64_t count, DType type, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  float size = 1;
  for (float& value : values) {
    if (random() % 50 == 0)
      size = random() % 5 == 0 ? 0 : std::ldexp(1.0F, static_cast<int>(random() % 20) - 10);
    value = static_cast<float>(reference::round_to(type, size * normal(random))) + 0.0F;  // Never -0.
  }
  values.front() = 1;
  return values;
}

TEST_P(Quantize, EverySchemeAndLayoutGivesTheDefinedBytesAndNoOthers) {
  std::mt19937 random(4);
  const auto pick = [&](auto... choices) { return std::array{choices...}.at(random() % sizeof...(choices)); };
  for (const std::string scheme :
       {"e4m3 tensor", "e5m2 tensor", "i8 tensor", "e4m3 rowwise", "e4m3_fnuz rowwise", "i8 rowwise",
        "e4m3 block", "e5m2_fnuz block", "e2m1 mx", "e2m1 nv"}) {
    for (int round = 0; round < 8; ++round) {
      const std::int64_t lines = round == 1 ? 131 : pick(1, 3, 9);
      Problem problem =
          make_problem(lines, lines, round == 1 ? 161 : pick(1, 33, 256, 301, 1100), Precision::f32);
      problem.a.type = problem.b.type = parse_dtype(scheme.substr(0, scheme.find(' ')));
      problem.a_scales = problem.b_scales = {parse_scaling(scheme.substr(scheme.find(' ') + 1)),
                                             round / 2 % 2 == 0 ? Order::row_major : Order::col_major};
      if (problem.a.type != DType::e2m1)
        problem.a.order = problem.b.order = pick(Order::row_major, Order::col_major);
      problem = with_dense_strides(problem);
      for (Matrix* matrix : {&problem.a, &problem.b}) matrix->ld += pick(0, 6);
      for (Scales* scales : {&problem.a_scales, &problem.b_scales})
        scales->ld += scales->ld != 0 ? pick(0, 3) : 0;

      const Subject subject{problem, round % 2 == 0 ? Input::a : Input::b, scheme == "e2m1 nv" && round < 4};
      const DType type = pick(DType::f32, DType::f16, DType::bf16);
      const std::vector<float> values = draw_values(lines * problem.k, type, random);
      const Output out = run(subject, values, type, pick(Order::row_major, Order::col_major));
      const Output expected = subject.expected(values);
      SCOPED_TRACE(to_string(problem) + (subject.weights() ? ", B" : ", A"));
      EXPECT_EQ(out.global_scale, expected.global_scale);
      EXPECT_TRUE(out.scales == expected.scales);
      EXPECT_TRUE(out.data == expected.data);
    }
  }
}

TEST_P(Quantize, WeightsLieWithinHalfAStepUnderTheLeastScaleThatSpansThem) {
  constexpr std::int64_t kLines = 3;
  constexpr std::int64_t kLength = 301;
  std::mt19937 random(5);
  for (const std::string words :
       {"b=u4 b_scales=group32 b_scales_type=f16", "b=u4 b_scales=group64 b_zero_points=1",
        "b=u4 b_scales=group128 b_scales_type=bf16 b_zero_points=1",
        "b=u4 b_scales=rowwise b_scales_type=f16 b_zero_points=1",
        "b=i8 b_scales=rowwise b_scales_type=bf16"}) {
    const Subject subject{parse_problem("m=1 n=3 k=301 a=bf16 d=bf16 " + words), Input::b};
    const bool spans = subject.problem.b_scales.has_zero_points;
    const std::vector<float> values = draw_values(kLines * kLength, DType::f32, random);
    const Output before = subject.poisoned();
    const Buffer in = upload(values), data = upload(before.data), scales = upload(before.scales),
                 zeros = upload(before.scales);
    quantize(subject.problem, Input::b, in.data(), {DType::f32, Order::col_major, kLength},
             {.data = data.data(),
              .scales = scales.data(),
              .zero_points = static_cast<std::uint8_t*>(zeros.data())},
             device());
    const Output out{download<std::byte>(data), download<std::byte>(scales)};
    const std::vector<std::uint8_t> zero_points = download<std::uint8_t>(zeros);
    const auto at = [](const Extent& extent, const Bytes& bytes, std::int64_t index) {
      return reference::decode(extent.type, reference::load_code(extent.type, bytes.data(), index));
    };
    std::map<std::int64_t, std::pair<double, double>> ranges;
    for (std::int64_t element = 0; element < std::ssize(values); ++element) {
      const std::int64_t place = subject.scale_index(element);
      const double code =
          at(subject.data(), out.data, subject.index_in(Order::col_major, subject.data().ld, element));
      const double scale = at(subject.scales(), out.scales, place);
      ASSERT_NEAR((code + (spans ? 8 - zero_points[place] : 0)) * scale, values[element], 0.50001 * scale)
          << words;
      auto& [least, greatest] = ranges[place];
      least = std::min<double>(least, values[element]);
      greatest = std::max<double>(greatest, values[element]);
    }
    for (const auto& [place, range] : ranges) {
      const double width = spans ? range.second - range.first : 2 * std::max(range.second, -range.first);
      const double least = width == 0 ? 1 : width / (subject.data().type == DType::u4 ? 15 : 254);
      EXPECT_LE(at(subject.scales(), out.scales, place), least * 1.008 + 0x1p-24) << words;
    }
  }
}

using Line = std::vector<double>;

TEST_P(Quantize, TiesRoundToEven) {
  EXPECT_EQ(line(Precision::int8, {-254, 1, 3, 5, -7}), (Line{2, -127, 0, 2, 2, -4}));
  EXPECT_EQ(line(Precision::fp8_block, {448, 17, 19, 0x1p-10}), (Line{1, 448, 16, 20, 0}));
  EXPECT_EQ(line(Precision::mxfp4, {6, 0.25, 0.75, 2.5, 3.5, -5}), (Line{1, 6, 0, 1, 2, 4, -4}));
}

TEST_P(Quantize, MxScalesNeverSaturate) {
  EXPECT_EQ(line(Precision::mxfp4, {6.5, 1}), (Line{2, 3, 0.5}));
  EXPECT_EQ(line(Precision::mxfp4, {0x1.8p127, 0}), (Line{0x1p125, 6, 0}));
}

TEST_P(Quantize, NvScalesAloneRefuseValuesBeyondTheirRange) {
  EXPECT_EQ(line(Precision::nvfp4, {2688, -448}), (Line{448, 6, -1}));
  for (const float largest : {1e6F, 4e-3F})
    EXPECT_TRUE(refuses([&] { line(Precision::nvfp4, {largest, 0}); }, "pass a global scale"));
}

TEST_P(Quantize, AGivenGlobalScaleIsKeptAndMaySaturate) {
  const Buffer values = upload(std::vector{1e6F, -896.0F}), global = upload(std::vector{2.0F});
  const Buffer code(device(), 1), scale(device(), 1);
  quantize(make_problem(1, 1, 2, Precision::nvfp4), Input::a, values.data(), {.ld = 2},
           {code.data(), scale.data(), static_cast<float*>(global.data()), true}, device());
  EXPECT_EQ(download<float>(global)[0], 2);
  EXPECT_EQ(reference::decode(DType::e4m3, download<std::uint8_t>(scale)[0]), 448);
  EXPECT_EQ(download<std::uint8_t>(code)[0], 0xA7) << "6, then -1";
}

TEST_P(Quantize, ZerosAndTinyValuesGiveFiniteScales) {
  for (const Precision precision : {Precision::fp8_tensor, Precision::fp8_rowwise, Precision::fp8_block}) {
    EXPECT_EQ(line(precision, {0, 0}), (Line{1, 0, 0}));
    EXPECT_EQ(line(precision, {0x1p-130F, 0}), (Line{FLT_MIN, 0x1p-4, 0}));
  }
  EXPECT_EQ(line(Precision::mxfp4, {0, 0}), (Line{0x1p-127, 0, 0}));
  EXPECT_EQ(line(Precision::nvfp4, {0, 0}), (Line{0, 0, 0}));
}

TEST_P(Quantize, NanOrInfinityMakesTheScaleNan) {
  using enum Precision;
  for (const Precision precision : {fp8_tensor, fp8_rowwise, fp8_block, int8, mxfp4, nvfp4}) {
    for (const float special : {NAN, -INFINITY}) {
      const Line out = line(precision, {1, special});
      EXPECT_TRUE(std::isnan(out[0]) && out[1] == 0 && out[2] == 0) << name_of(precision);
    }
  }
}

TEST_P(Quantize, ItsResultsAreTheOperandsOfTheProduct) {
  // With values of only 0 and 24, no more than the rounding of a scale is lost, which bf16 does not show.
  constexpr int kLines = 3, kK = 200;
  std::vector<float> values(kLines * kK);
  for (int index = 0; index < kLines * kK; ++index) values[index] = index % kK % 2 == 0 ? 24 : 0;
  using enum Precision;
  for (const Precision precision : {fp8_tensor, fp8_rowwise, fp8_block, int8, mxfp4, nvfp4}) {
    const Problem problem = make_problem(kLines, kLines, kK, precision);
    const Output a = run({problem, Input::a}, values), b = run({problem, Input::b}, values);
    const std::array in = {upload(a.data), upload(b.data), upload(a.scales), upload(b.scales)};
    const Buffer d(device(), kLines * kLines * sizeof(std::uint16_t));
    matmul(problem,
           {.a = in[0].data(),
            .b = in[1].data(),
            .d = d.data(),
            .a_scales = in[2].data(),
            .b_scales = in[3].data()},
           {}, device());
    const auto sum = static_cast<std::uint16_t>(reference::encode(DType::bf16, 24 * 24 * kK / 2.0));
    EXPECT_EQ(download<std::uint16_t>(d), std::vector(kLines * kLines, sum)) << name_of(precision);
  }
}

TEST_P(Quantize, NamesTheBadArgument) {
  const Buffer memory(device(), 256);
  const auto fails = [&](Precision precision, const Matrix& layout, void* scales, std::string_view message) {
    const Problem problem = make_problem(2, 2, 8, precision);
    return refuses(
        [&] { quantize(problem, Input::a, memory.data(), layout, {memory.data(), scales}, device()); },
        message);
  };
  EXPECT_TRUE(fails(Precision::mxfp4_weight, {.ld = 8}, memory.data(), "there is nothing to quantise"));
  EXPECT_TRUE(fails(Precision::int8, {.ld = 7}, memory.data(), "layout.ld is 7, but must be at least 8"));
  EXPECT_TRUE(fails(Precision::int8, {.type = DType::i8, .ld = 8}, memory.data(), "layout.type is i8"));
  EXPECT_TRUE(fails(Precision::int8, {.ld = 8}, nullptr, "out.scales is null"));
}

INSTANTIATE_TEST_SUITE_P(, Quantize, test::kDevices, test::device_label);

}  // namespace
}  // namespace gemmsmith
