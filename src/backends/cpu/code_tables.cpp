#include "backends/cpu/code_tables.hpp"

#include "gemmsmith/stages/common/numbers.hpp"

namespace gemmsmith::cpu {
namespace {

std::array<float, 256> values_of(DType type) {
  std::array<float, 256> values{};
  for (std::size_t index = 0; index < values.size(); ++index) {
    const auto code = static_cast<std::uint8_t>(index);
    values[index] = type == DType::e8m0 ? stages::decode_e8m0(code) : stages::decode_fp8(type, code);
  }
  return values;
}

template <std::size_t kCount, typename ValueOf>
std::array<NibbleTable, kCount> tabulate(const ValueOf& value_of) {
  std::array<NibbleTable, kCount> tables{};
  for (std::size_t index = 0; index < kCount; ++index) {
    NibbleTable& table = tables[index];
    for (std::uint8_t code = 0; code < 16; ++code) {
      table.values[code] = value_of(index, code);
      const std::uint32_t bits = stages::bits_from_float(table.values[code]);
      table.low_bytes[code] = table.low_bytes[code + 16] = static_cast<std::uint8_t>(bits >> 16);
      table.high_bytes[code] = table.high_bytes[code + 16] = static_cast<std::uint8_t>(bits >> 24);
    }
  }
  return tables;
}

std::array<NibbleTable, 256> tables_of(Scaling scaling) {
  const std::array<float, 256> scales = values_of(scale_type(scaling));
  return tabulate<256>(
      [&](std::size_t scale, std::uint8_t code) { return stages::decode_e2m1(code) * scales[scale]; });
}

}  // namespace

const float* fp8_values(DType type) {
  static const std::array tables{values_of(DType::e4m3), values_of(DType::e5m2), values_of(DType::e4m3_fnuz),
                                 values_of(DType::e5m2_fnuz)};
  return tables[static_cast<std::size_t>(type) - static_cast<std::size_t>(DType::e4m3)].data();
}

const NibbleTable* fp4_tables(Scaling scaling) {
  static const std::array<NibbleTable, 256> mx = tables_of(Scaling::mx);
  static const std::array<NibbleTable, 256> nv = tables_of(Scaling::nv);
  return (scaling == Scaling::mx ? mx : nv).data();
}

const NibbleTable* int4_tables() {
  static const std::array<NibbleTable, 16> tables =
      tabulate<16>([](std::size_t zero_point, std::uint8_t code) {
        return static_cast<float>(code) - static_cast<float>(zero_point);
      });
  return tables.data();
}

}  // namespace gemmsmith::cpu
