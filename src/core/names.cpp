// The names of enumerators and devices, as files and command lines spell them.
#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "core/refuse.hpp"
#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {
namespace {

using Names = std::span<const std::string_view>;

// Each list is in the order of its enumeration.
constexpr auto kTypes = std::to_array<std::string_view>(
    {"f64", "f32", "f16", "bf16", "e4m3", "e5m2", "e4m3_fnuz", "e5m2_fnuz", "i8", "i32", "e2m1", "e8m0"});
constexpr auto kPrecisions =
    std::to_array<std::string_view>({"f64", "f32", "f16", "bf16", "fp8_tensor", "fp8_rowwise", "fp8_block",
                                     "int8", "mxfp4", "mxfp4_weight", "nvfp4"});
constexpr auto kActivations =
    std::to_array<std::string_view>({"none", "relu", "gelu", "swish", "clamp", "sigmoid", "swiglu"});
constexpr auto kOrders = std::to_array<std::string_view>({"row_major", "col_major", "packed"});
constexpr auto kScalings =
    std::to_array<std::string_view>({"none", "tensor", "rowwise", "block", "mx", "nv"});

template <typename Enum>
std::string_view name_in(Names names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= names.size())
    refuse("{} is not a value of the enumeration of {}, {}...", index, names[0], names[1]);
  return names[index];
}

std::size_t index_in(Names names, std::string_view name, std::string_view what) {
  const auto same_letter = [](char known, unsigned char given) { return known == std::tolower(given); };
  std::string choices;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (std::ranges::equal(names[index], name, same_letter)) return index;
  }
  for (const std::string_view known : names) choices.append(choices.empty() ? "" : ", ").append(known);
  refuse("unknown {} {}; expected one of {}", what, excerpt(name), choices);
}

}  // namespace

std::string_view name_of(DType type) { return name_in(kTypes, type); }
std::string_view name_of(Precision precision) { return name_in(kPrecisions, precision); }
std::string_view name_of(Activation activation) { return name_in(kActivations, activation); }
std::string_view name_of(Order order) { return name_in(kOrders, order); }
std::string_view name_of(Scaling scaling) { return name_in(kScalings, scaling); }

DType parse_dtype(std::string_view name) {
  return static_cast<DType>(index_in(kTypes, name, "element type"));
}

Precision parse_precision(std::string_view name) {
  return static_cast<Precision>(index_in(kPrecisions, name, "precision"));
}

Activation parse_activation(std::string_view name) {
  return static_cast<Activation>(index_in(kActivations, name, "activation"));
}

Order parse_order(std::string_view name) {
  return static_cast<Order>(index_in(kOrders, name, "storage order"));
}

Scaling parse_scaling(std::string_view name) {
  return static_cast<Scaling>(index_in(kScalings, name, "scaling"));
}

std::string id_of(const Device& device) {
  if (device.kind == DeviceKind::cpu) return "cpu";
  return (device.kind == DeviceKind::cuda ? "cuda:" : "hip:") + std::to_string(device.index);
}

}  // namespace gemmsmith
