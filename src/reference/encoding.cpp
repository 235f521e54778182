#include "reference/encoding.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <mutex>
#include <vector>

#include "gemmsmith/error.hpp"

namespace gemmsmith::reference {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct FloatFormat {
  int fraction_bits;
  int bias;
  double largest;
  std::uint64_t infinity;  ///< Its code, or 0 if there is none.
  std::uint64_t nan;       ///< One of its codes, or 0 if there is none.
};

FloatFormat format_of(DType type) {
  switch (type) {
    case DType::f32: return {23, 127, 0x1.fffffep127, 0x7F800000, 0x7FC00000};
    case DType::f16: return {10, 15, 65504, 0x7C00, 0x7E00};
    case DType::bf16: return {7, 127, 0x1.fep127, 0x7F80, 0x7FC0};
    case DType::e4m3: return {3, 7, 448, 0, 0x7F};
    case DType::e5m2: return {2, 15, 57344, 0x7C, 0x7F};
    case DType::e4m3_fnuz: return {3, 8, 240, 0, 0x80};
    case DType::e5m2_fnuz: return {2, 16, 57344, 0, 0x80};
    case DType::e2m1: return {1, 1, 6, 0, 0};
    case DType::f64:
    case DType::i8:
    case DType::i32:
    case DType::u4:
    case DType::e8m0: break;
  }
  throw Error("the type has no sign, exponent and fraction in 32 bits");
}

bool is_integer(DType type) { return type == DType::i8 || type == DType::i32 || type == DType::u4; }

std::uint64_t sign_bit_of(DType type) { return std::uint64_t{1} << (bits_of(type) - 1); }

/// The exponent of the binade that holds `magnitude`; subnormal numbers share the lowest.
int exponent_of(const FloatFormat& format, double magnitude) {
  return magnitude == 0 ? 1 - format.bias : std::max(std::ilogb(magnitude), 1 - format.bias);
}

double decode_float(DType type, std::uint64_t code) {
  const FloatFormat format = format_of(type);
  if (format.nan != 0 && code == format.nan) return kNan;
  const std::uint64_t unsigned_code = code & ~sign_bit_of(type);
  const std::uint64_t one = std::uint64_t{1} << format.fraction_bits;
  const int field = static_cast<int>(unsigned_code / one);
  const auto significand = static_cast<double>(unsigned_code % one + (field == 0 ? 0 : one));
  double magnitude = std::ldexp(significand, std::max(field, 1) - format.bias - format.fraction_bits);
  if (magnitude > format.largest) {
    if (unsigned_code != format.infinity) return kNan;
    magnitude = kInfinity;
  }
  return code == unsigned_code ? magnitude : -magnitude;
}

double decode_by_definition(DType type, std::uint64_t code) {
  switch (type) {
    case DType::f64: return std::bit_cast<double>(code);
    case DType::f32: return std::bit_cast<float>(static_cast<std::uint32_t>(code));
    case DType::i32: return static_cast<std::int32_t>(code);
    case DType::i8: return static_cast<std::int8_t>(code);
    case DType::u4: return static_cast<double>(code) - 8;
    case DType::e8m0: return code == 0xFF ? kNan : std::ldexp(1.0, static_cast<int>(code) - 127);
    case DType::f16:
    case DType::bf16:
    case DType::e4m3:
    case DType::e5m2:
    case DType::e4m3_fnuz:
    case DType::e5m2_fnuz:
    case DType::e2m1: break;
  }
  return decode_float(type, code);
}

/// The value of every code of a type of at most 16 bits.
const std::vector<float>& values_of(DType type) {
  struct Entry {
    std::once_flag filled;
    std::vector<float> values;
  };
  static std::array<Entry, static_cast<std::size_t>(DType::u4) + 1> entries;
  Entry& entry = entries.at(static_cast<std::size_t>(type));
  std::call_once(entry.filled, [&] {
    for (std::uint64_t code = 0; code < 2 * sign_bit_of(type); ++code)
      entry.values.push_back(static_cast<float>(decode_by_definition(type, code)));
  });
  return entry.values;
}

template <typename Word>
Word load(const std::byte* data, std::int64_t index) {
  Word word{};
  std::memcpy(&word, data + index * std::int64_t{sizeof word}, sizeof word);
  return word;
}

}  // namespace

double decode(DType type, std::uint64_t code) {
  return bits_of(type) <= 16 ? values_of(type)[code] : decode_by_definition(type, code);
}

double round_to(DType type, double value) {
  if (type == DType::f64) return value;
  if (std::isnan(value)) return is_integer(type) || type == DType::e2m1 ? 0 : kNan;
  if (is_integer(type)) {
    const auto limit = static_cast<double>(sign_bit_of(type));
    return std::clamp(std::nearbyint(value), -limit, limit - 1);
  }
  if (type == DType::e8m0) return std::ldexp(1.0, std::ilogb(std::clamp(value, 0x1p-127, 0x1p127) * 4 / 3));

  const FloatFormat format = format_of(type);
  double magnitude = std::min(std::abs(value), 2 * format.largest);
  const double last_place = std::ldexp(1.0, exponent_of(format, magnitude) - format.fraction_bits);
  magnitude = std::nearbyint(magnitude / last_place) * last_place;
  if (magnitude > format.largest) magnitude = bits_of(type) <= 8 ? format.largest : kInfinity;
  return std::copysign(magnitude, value);
}

std::uint64_t encode(DType type, double value) {
  const double rounded = round_to(type, value);
  if (type == DType::f64) return std::bit_cast<std::uint64_t>(rounded);
  if (type == DType::u4) return static_cast<std::uint64_t>(rounded + 8);
  if (is_integer(type))
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(rounded)) & (2 * sign_bit_of(type) - 1);
  if (type == DType::e8m0) return std::isnan(rounded) ? 0xFF : std::ilogb(rounded) + 127;

  const FloatFormat format = format_of(type);
  if (std::isnan(rounded)) return format.nan;
  const std::uint64_t sign = rounded < 0 ? sign_bit_of(type) : 0;
  if (std::isinf(rounded)) return sign | format.infinity;
  // The significand's leading one carries into the exponent field, which is what a normal number needs.
  const int exponent = exponent_of(format, std::abs(rounded));
  const auto significand =
      static_cast<std::uint64_t>(std::ldexp(std::abs(rounded), format.fraction_bits - exponent));
  return sign |
         ((static_cast<std::uint64_t>(exponent + format.bias - 1) << format.fraction_bits) + significand);
}

std::uint64_t load_code(DType type, const std::byte* data, std::int64_t index) {
  switch (bits_of(type)) {
    case 4:
      return index % 2 == 0 ? load<std::uint8_t>(data, index / 2) % 16
                            : load<std::uint8_t>(data, index / 2) / 16;
    case 8: return load<std::uint8_t>(data, index);
    case 16: return load<std::uint16_t>(data, index);
    case 32: return load<std::uint32_t>(data, index);
    default: return load<std::uint64_t>(data, index);
  }
}

void store_code(DType type, std::byte* data, std::int64_t index, std::uint64_t code) {
  static_assert(std::endian::native == std::endian::little);
  if (bits_of(type) >= 8) {
    std::memcpy(data + bytes_of(type, index), &code, bytes_of(type, 1));
    return;
  }
  const std::uint64_t other = load_code(type, data, index ^ 1);
  data[index / 2] = static_cast<std::byte>(index % 2 == 0 ? other * 16 + code : code * 16 + other);
}

void decode(DType type, const Array& array, std::int64_t first, std::int64_t stride,
            std::span<double> values) {
  const float* table = bits_of(type) <= 16 ? values_of(type).data() : nullptr;
  const std::int64_t step = stride % array.period;
  std::int64_t index = first % array.period;
  for (double& value : values) {
    const std::uint64_t code = load_code(type, array.data, index);
    value = table != nullptr ? table[code] : decode_by_definition(type, code);
    index += step;
    if (index >= array.period) index -= array.period;
  }
}

std::byte poison_of(DType type) {
  if (is_integer(type)) return std::byte{0x85};
  return type == DType::e4m3_fnuz || type == DType::e5m2_fnuz ? std::byte{0x80} : std::byte{0xFF};
}

}  // namespace gemmsmith::reference
