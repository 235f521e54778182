#include "gemmsmith/stages/common/numbers.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cfloat>
#include <limits>
#include <vector>

namespace gemmsmith::stages {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// What becomes of the codes that IEEE 754 would keep for infinity, NaN and -0.
enum class Specials : std::uint8_t { ieee, top_code_is_nan, minus_zero_is_nan, none };

/// A format as its specification defines it, with the published figures that anchor the definition.
struct Format {
  DType type;
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;
  double largest;
  double least;

  [[nodiscard]] std::uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }

  [[nodiscard]] double value(std::uint32_t code) const {
    const std::uint32_t magnitude = code % sign();
    const int exponent = static_cast<int>(magnitude >> fraction_bits);
    const double fraction = std::ldexp(magnitude % (1U << fraction_bits), -fraction_bits);
    const double unit = code >= sign() ? -1 : 1;
    if (specials == Specials::ieee && exponent == (1 << exponent_bits) - 1)
      return fraction == 0 ? unit * kInfinity : kNan;
    if (specials == Specials::top_code_is_nan && magnitude == sign() - 1) return kNan;
    if (specials == Specials::minus_zero_is_nan && code == sign()) return kNan;
    return unit *
           (exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias));
  }

  [[nodiscard]] std::uint32_t largest_code() const {
    std::uint32_t code = sign() - 1;
    while (!std::isfinite(value(code))) --code;
    return code;
  }

  [[nodiscard]] std::uint32_t negated(std::uint32_t code) const {
    return code == 0 && specials == Specials::minus_zero_is_nan ? 0 : code | sign();
  }
};

const std::array<Format, 7> kFormats = {{
    {DType::e4m3, 4, 3, 7, Specials::top_code_is_nan, 448, 0x1p-9},
    {DType::e5m2, 5, 2, 15, Specials::ieee, 57344, 0x1p-16},
    {DType::e4m3_fnuz, 4, 3, 8, Specials::minus_zero_is_nan, 240, 0x1p-10},
    {DType::e5m2_fnuz, 5, 2, 16, Specials::minus_zero_is_nan, 57344, 0x1p-17},
    {DType::e2m1, 2, 1, 1, Specials::none, 6, 0.5},
    {DType::f16, 5, 10, 15, Specials::ieee, 65504, 0x1p-24},
    {DType::bf16, 8, 7, 127, Specials::ieee, 0x1.FEp127, 0x1p-133},
}};

float decode(DType type, std::uint32_t code) {
  const auto stored = static_cast<std::uint16_t>(code);
  return load_element(&stored, type, 0);
}

std::uint32_t encode(DType type, float value) {
  if (type == DType::e2m1) return encode_e2m1(value);
  std::uint16_t stored = 0;
  store_element(&stored, type, 0, value);
  return stored;
}

using EachFormat = testing::TestWithParam<Format>;

TEST_P(EachFormat, EveryCodeDecodesAsDefinedAndEncodesBack) {
  const Format& format = GetParam();
  ASSERT_EQ(format.value(format.largest_code()), format.largest);
  ASSERT_EQ(format.value(1), format.least);
  for (std::uint32_t code = 0; code < 2 * format.sign(); ++code) {
    const double expected = format.value(code);
    const float value = decode(format.type, code);
    ASSERT_EQ(std::isnan(value), std::isnan(expected)) << code;
    if (std::isnan(expected)) continue;
    ASSERT_EQ(value, expected) << code;
    ASSERT_EQ(std::signbit(value), std::signbit(expected)) << code;
    if (std::isfinite(value)) {
      ASSERT_EQ(encode(format.type, value), code);
    }
  }
}

TEST_P(EachFormat, EveryMidpointRoundsToEvenAndItsNeighboursToNearest) {
  const Format& format = GetParam();
  const std::uint32_t largest = format.largest_code();
  for (std::uint32_t low = 0; low < largest; ++low) {
    const auto middle = static_cast<float>((format.value(low) + format.value(low + 1)) / 2);
    for (const auto& [value, code] : {std::pair{std::nextafter(middle, 0.0F), low},
                                      {middle, low + low % 2},
                                      {std::nextafter(middle, kInfinity), low + 1}}) {
      ASSERT_EQ(encode(format.type, value), code) << value;
      ASSERT_EQ(encode(format.type, -value), format.negated(code)) << -value;
    }
  }
}

TEST_P(EachFormat, NarrowFormatsSaturateAndWideOnesOverflow) {
  const Format& format = GetParam();
  const std::uint32_t largest = format.largest_code();
  const double half_step = (format.largest - format.value(largest - 1)) / 2;
  const auto edge = static_cast<float>(format.largest + half_step);
  const std::uint32_t beyond = is_16bit(format.type) ? largest + 1 : largest;
  EXPECT_EQ(encode(format.type, std::nextafter(edge, 0.0F)), largest);
  for (const float value : {edge, FLT_MAX, kInfinity}) {
    EXPECT_EQ(encode(format.type, value), beyond) << value;
    EXPECT_EQ(encode(format.type, -value), format.negated(beyond)) << -value;
  }
}

TEST_P(EachFormat, NanStaysNanWhereTheFormatHasOne) {
  const Format& format = GetParam();
  for (const float nan : {kNan, -kNan, float_from_bits(kFloatInfinity + 1), float_from_bits(~0U)}) {
    const double value = format.value(encode(format.type, nan));
    EXPECT_TRUE(format.specials == Specials::none ? std::abs(value) == format.largest : std::isnan(value));
  }
}

INSTANTIATE_TEST_SUITE_P(Numbers, EachFormat, testing::ValuesIn(kFormats),
                         [](const auto& each) { return std::string(name_of(each.param.type)); });

TEST(Numbers, EveryE8m0CodeIsAPowerOfTwoButTheLast) {
  for (int code = 0; code < 255; ++code) EXPECT_EQ(decode(DType::e8m0, code), std::ldexp(1.0, code - 127));
  EXPECT_TRUE(std::isnan(decode(DType::e8m0, 255)));
}

TEST(Numbers, EveryInt8CodeDecodesAndItsMidpointRoundsToEven) {
  for (int value = -128; value <= 127; ++value) {
    const auto code = static_cast<std::uint8_t>(value);
    EXPECT_EQ(decode(DType::i8, code), value);
    EXPECT_EQ(encode(DType::i8, static_cast<float>(value)), code);
    EXPECT_EQ(encode_integer(value + 0.5, INT8_MAX), std::min(value + (value & 1), 127));
  }
}

TEST(Numbers, IntegersSaturateAndTurnNanIntoZero) {
  EXPECT_EQ(encode_integer(-1e9F, INT8_MAX), -128);
  EXPECT_EQ(encode_integer(kInfinity, INT8_MAX), 127);
  EXPECT_EQ(encode_integer(kNan, INT8_MAX), 0);
  EXPECT_EQ(encode_integer(0x1p31F, INT32_MAX), INT32_MAX);
  EXPECT_EQ(encode_integer(-1e300, INT32_MAX), INT32_MIN);
  EXPECT_EQ(encode_integer(INT32_MAX - 1.0, INT32_MAX), INT32_MAX - 1);
}

TEST(Numbers, TheEvenFourBitElementLiesInTheLowNibble) {
  const std::array<std::uint8_t, 2> bytes = {0x72, 0x19};
  std::vector<float> values;
  for (int index = 0; index < 4; ++index) values.push_back(load_element(bytes.data(), DType::e2m1, index));
  EXPECT_EQ(values, (std::vector<float>{1, 6, -0.5, 0.5}));
}

}  // namespace
}  // namespace gemmsmith::stages
