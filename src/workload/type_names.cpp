#include "workload/type_names.hpp"

#include <array>

#include "core/refuse.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

struct Spellings {
  DType type;
  std::array<std::string_view, 8> names;
};

// hipBLASLt logs write f8_r and bf8_r for the FNUZ types too, and do not name the GPU. We take the OCP ones.
constexpr auto kSpellings = std::to_array<Spellings>({
    {DType::bf16, {"bf16_r", "R_16BF", "bfloat16", "bf16"}},
    {DType::f16, {"f16_r", "R_16F", "half", "float16", "f16", "fp16", "h"}},
    {DType::f32, {"f32_r", "R_32F", "float", "float32", "f32", "fp32", "s"}},
    {DType::f64, {"f64_r", "R_64F", "double", "float64", "f64", "fp64", "d"}},
    {DType::e4m3, {"f8_r", "R_8F_E4M3", "float8_e4m3fn", "e4m3", "fp8", "f8"}},
    {DType::e5m2, {"bf8_r", "R_8F_E5M2", "float8_e5m2", "e5m2", "bf8"}},
    {DType::e4m3_fnuz, {"f8_fnuz_r", "float8_e4m3fnuz", "e4m3_fnuz"}},
    {DType::e5m2_fnuz, {"bf8_fnuz_r", "float8_e5m2fnuz", "e5m2_fnuz"}},
    {DType::i8, {"i8_r", "R_8I", "int8", "i8"}},
    {DType::i32, {"i32_r", "R_32I", "int32", "i32", "i_r32", "i"}},
    {DType::e2m1, {"f4_r", "R_4F_E2M1", "float4_e2m1fn_x2", "e2m1", "fp4"}},
});

}  // namespace

DType parse_type_name(std::string_view field, std::string_view name) {
  if (name.size() > 6 && same_letters(name.substr(0, 6), "torch.")) name.remove_prefix(6);
  for (const auto& [type, names] : kSpellings) {
    for (const std::string_view known : names) {
      if (!name.empty() && same_letters(name, known)) return type;
    }
  }
  if (name.ends_with("_c") || name.starts_with("C_") || contains(name, "complex") || name == "c" ||
      name == "z") {
    throw Unsupported("complex types are not supported");
  }
  if (name.ends_with("f6_r") || name.starts_with("R_6F")) throw Unsupported("6-bit types are not supported");
  refuse("{} is {}, which is not a known type", field, excerpt(name));
}

DType type_in(const io::Fields& fields, io::Fields::Names names, DType fallback) {
  const io::Fields::Field* field = fields.find(names);
  return field != nullptr ? parse_type_name(field->name, field->value) : fallback;
}

std::string_view rocm_name_of(DType type) {
  const auto* const found = std::ranges::find(kSpellings, type, &Spellings::type);
  return found != kSpellings.end() ? found->names.front() : name_of(type);
}

}  // namespace gemmsmith::workload
