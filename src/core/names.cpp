// The names of enumerators and devices, as files and command lines spell them.
#include <algorithm>
#include <array>
#include <cctype>
#include <span>
#include <string>
#include <utility>

#include "core/refuse.hpp"
#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {
namespace {

using Names = std::span<const std::string_view>;

// Each list is in the order of its enumeration.
constexpr auto kTypes =
    std::to_array<std::string_view>({"f64", "f32", "f16", "bf16", "e4m3", "e5m2", "e4m3_fnuz", "e5m2_fnuz",
                                     "i8", "i32", "e2m1", "e8m0", "u4"});
constexpr auto kActivations =
    std::to_array<std::string_view>({"none", "relu", "gelu", "swish", "clamp", "sigmoid", "swiglu"});
constexpr auto kExpertActivations = std::to_array<std::string_view>(
    {"swiglu", "geglu", "geglu_erf", "swish", "gelu", "gelu_erf", "relu", "relu2"});
constexpr auto kGroupings =
    std::to_array<std::string_view>({"none", "offsets", "row_ids", "counts", "routed"});
constexpr auto kScaleTypes = std::to_array<std::string_view>({"standard", "f16", "bf16"});
constexpr auto kOrders = std::to_array<std::string_view>({"row_major", "col_major", "packed"});

template <typename Row, std::size_t Size, typename Enum>
consteval auto names_in(const std::array<Row, Size>& table, Enum Row::* key) {
  std::array<std::string_view, Size> names;
  for (std::size_t index = 0; index < Size; ++index) {
    if (table[index].*key != static_cast<Enum>(index)) throw Error("the rows must follow the enumeration");
    names[index] = table[index].name;
  }
  return names;
}

constexpr auto kPrecisions = names_in(kSchemes, &Scheme::precision);
constexpr auto kScalings = names_in(kScaleFormats, &ScaleFormat::kind);

/// What Python, PyTorch and NumPy call the same things, and our name for each.
constexpr auto kAliases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"float64", "f64"},
    {"float32", "f32"},
    {"float16", "f16"},
    {"bfloat16", "bf16"},
    {"fp64", "f64"},
    {"fp32", "f32"},
    {"fp16", "f16"},
    {"float8_e4m3fn", "e4m3"},
    {"float8_e5m2", "e5m2"},
    {"float8_e4m3fnuz", "e4m3_fnuz"},
    {"float8_e5m2fnuz", "e5m2_fnuz"},
    {"float8_e8m0fnu", "e8m0"},
    {"float4_e2m1fn_x2", "e2m1"},
    {"int8", "i8"},
    {"i8", "int8"},
    {"int32", "i32"},
    {"fp8", "fp8_rowwise"},
    {"silu", "swish"},
});

template <typename Enum>
std::size_t index_of(Names names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  if (index >= names.size())
    refuse("{} is not a value of the enumeration of {}, {}...", index, names[0], names[1]);
  return index;
}

std::string_view name_in(Names names, auto value) { return names[index_of(names, value)]; }

std::size_t index_in(Names names, std::string_view name, std::string_view what) {
  constexpr std::string_view kTorch = "torch.";
  std::string given(name);
  std::ranges::transform(given, given.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (given.starts_with(kTorch)) given.erase(0, kTorch.size());
  auto found = std::ranges::find(names, given);
  for (const auto& [alias, ours] : kAliases) {
    if (found == names.end() && alias == given) found = std::ranges::find(names, ours);
  }
  if (found != names.end()) return found - names.begin();
  std::string choices;
  for (const std::string_view known : names) choices.append(choices.empty() ? "" : ", ").append(known);
  refuse("unknown {} {}; expected one of {}", what, excerpt(name), choices);
}

}  // namespace

std::string_view name_of(DType type) { return name_in(kTypes, type); }
std::string_view name_of(Precision precision) { return name_in(kPrecisions, precision); }
std::string_view name_of(Activation activation) { return name_in(kActivations, activation); }
std::string_view name_of(ExpertActivation activation) { return name_in(kExpertActivations, activation); }
std::string_view name_of(Grouping grouping) { return name_in(kGroupings, grouping); }
std::string_view name_of(Order order) { return name_in(kOrders, order); }
std::string_view name_of(Scaling scaling) { return name_in(kScalings, scaling); }
std::string_view name_of(ScaleType type) { return name_in(kScaleTypes, type); }

const Scheme& scheme_of(Precision precision) { return kSchemes[index_of(kPrecisions, precision)]; }

DType parse_dtype(std::string_view name) {
  return static_cast<DType>(index_in(kTypes, name, "element type"));
}

Precision parse_precision(std::string_view name) {
  return static_cast<Precision>(index_in(kPrecisions, name, "precision"));
}

Activation parse_activation(std::string_view name) {
  return static_cast<Activation>(index_in(kActivations, name, "activation"));
}

ExpertActivation parse_expert_activation(std::string_view name) {
  return static_cast<ExpertActivation>(index_in(kExpertActivations, name, "activation of experts"));
}

Grouping parse_grouping(std::string_view name) {
  return static_cast<Grouping>(index_in(kGroupings, name, "grouping"));
}

Order parse_order(std::string_view name) {
  return static_cast<Order>(index_in(kOrders, name, "storage order"));
}

Scaling parse_scaling(std::string_view name) {
  return static_cast<Scaling>(index_in(kScalings, name, "scaling"));
}

ScaleType parse_scale_type(std::string_view name) {
  return static_cast<ScaleType>(index_in(kScaleTypes, name, "type of scales"));
}

std::string id_of(const Device& device) {
  if (device.kind == DeviceKind::cpu) return "cpu";
  return (device.kind == DeviceKind::cuda ? "cuda:" : "hip:") + std::to_string(device.index);
}

}  // namespace gemmsmith
