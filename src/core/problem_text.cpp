// A Problem as `key=value` words: whole for logs, and reduced for the keys of tables.
#include <algorithm>
#include <array>
#include <span>
#include <type_traits>
#include <variant>
#include <vector>

#include "core/operands.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "gemmsmith/table.hpp"

namespace gemmsmith {
namespace {

/// When a field is written. Strides are left out if they are dense, which depends on all the others.
enum class Role : std::uint8_t { required, optional, stride };

struct Field {
  std::string_view key;
  std::variant<std::int64_t*, int*, bool*, DType*, Order*, Scaling*, ScaleType*, Activation*, Grouping*,
               ExpertActivation*>
      value;
  Role role = Role::optional;
};

auto fields_of(Problem& p) {
  return std::to_array<Field>({
      {"m", &p.m, Role::required},
      {"n", &p.n, Role::required},
      {"k", &p.k, Role::required},
      {"batch", &p.batch},
      {"a", &p.a.type, Role::required},
      {"b", &p.b.type, Role::required},
      {"c", &p.c.type},
      {"d", &p.d.type, Role::required},
      {"a_order", &p.a.order},
      {"a_ld", &p.a.ld, Role::stride},
      {"a_batch_stride", &p.a.batch_stride, Role::stride},
      {"a_alignment", &p.a.alignment},
      {"b_order", &p.b.order},
      {"b_ld", &p.b.ld, Role::stride},
      {"b_batch_stride", &p.b.batch_stride, Role::stride},
      {"b_alignment", &p.b.alignment},
      {"c_order", &p.c.order},
      {"c_ld", &p.c.ld, Role::stride},
      {"c_batch_stride", &p.c.batch_stride, Role::stride},
      {"c_alignment", &p.c.alignment},
      {"d_order", &p.d.order},
      {"d_ld", &p.d.ld, Role::stride},
      {"d_batch_stride", &p.d.batch_stride, Role::stride},
      {"d_alignment", &p.d.alignment},
      {"a_scales", &p.a_scales.kind},
      {"a_scales_order", &p.a_scales.order},
      {"a_scales_ld", &p.a_scales.ld, Role::stride},
      {"a_scales_batch_stride", &p.a_scales.batch_stride, Role::stride},
      {"b_scales", &p.b_scales.kind},
      {"b_scales_order", &p.b_scales.order},
      {"b_scales_ld", &p.b_scales.ld, Role::stride},
      {"b_scales_batch_stride", &p.b_scales.batch_stride, Role::stride},
      {"b_scales_type", &p.b_scales.type},
      {"b_zero_points", &p.b_scales.has_zero_points},
      {"reads_c", &p.epilogue.reads_c},
      {"has_bias", &p.epilogue.has_bias},
      {"bias", &p.epilogue.bias_type},
      {"bias_batch_stride", &p.epilogue.bias_batch_stride, Role::stride},
      {"activation", &p.epilogue.activation},
      {"scales_d", &p.epilogue.scales_d},
      {"fast_accum", &p.numerics.fast_accum},
      {"tf32", &p.numerics.tf32},
      {"batch_invariant", &p.numerics.batch_invariant},
      {"constant_weights", &p.constant_weights},
      {"residual", &p.epilogue.c_is_residual},
      {"norm", &p.prologue.normalizes},
      {"gain", &p.prologue.gain_type},
      {"quantize", &p.prologue.quantize_to.type},
      {"quantize_scales", &p.prologue.quantize_to.scaling},
      {"static_scale", &p.prologue.static_scale},
      {"grouping", &p.grouping},
      {"top", &p.experts.top},
      {"mapped_ids", &p.experts.mapped_ids},
      {"wide_ids", &p.experts.wide_ids},
      {"router", &p.experts.router_type},
      {"weight_on_input", &p.experts.weight_on_input},
      {"expert_activation", &p.experts.activation},
      {"interleaved", &p.experts.interleaved},
      {"down", &p.experts.down.type},
      {"down_order", &p.experts.down.order},
      {"down_ld", &p.experts.down.ld, Role::stride},
      {"down_batch_stride", &p.experts.down.batch_stride, Role::stride},
      {"down_alignment", &p.experts.down.alignment},
      {"down_scales", &p.experts.down_scales.kind},
      {"down_scales_order", &p.experts.down_scales.order},
      {"down_scales_ld", &p.experts.down_scales.ld, Role::stride},
      {"down_scales_batch_stride", &p.experts.down_scales.batch_stride, Role::stride},
      {"down_scales_type", &p.experts.down_scales.type},
      {"down_zero_points", &p.experts.down_scales.has_zero_points},
      {"has_down_bias", &p.experts.has_down_bias},
      {"static_hidden_scale", &p.experts.static_scale},
  });
}

/// What the optional words mean when they are absent: weights stored [N,K], and C of D's type.
Problem defaults(DType d_type) { return {.b = {.order = Order::col_major}, .c = {.type = d_type}}; }

std::int64_t number_of(const Field& field) {
  return std::visit([](const auto* value) { return static_cast<std::int64_t>(*value); }, field.value);
}

template <typename Value>
std::string spell(Value value) {
  if constexpr (std::is_enum_v<Value>) {
    return std::string(name_of(value));
  } else {
    return std::to_string(std::int64_t{value});
  }
}

void read(std::string_view text, DType& value) { value = parse_dtype(text); }
void read(std::string_view text, Order& value) { value = parse_order(text); }
void read(std::string_view text, Scaling& value) { value = parse_scaling(text); }
void read(std::string_view text, ScaleType& value) { value = parse_scale_type(text); }
void read(std::string_view text, Activation& value) { value = parse_activation(text); }
void read(std::string_view text, Grouping& value) { value = parse_grouping(text); }
void read(std::string_view text, ExpertActivation& value) { value = parse_expert_activation(text); }

void read(std::string_view text, bool& value) {
  if (text != "0" && text != "1") refuse("{} is neither 0 nor 1", excerpt(text));
  value = text == "1";
}

template <std::signed_integral Int>
void read(std::string_view text, Int& value) {
  const std::optional<Int> number = to_integer<Int>(text);
  if (!number) refuse("{} is not a whole number of {} bits", excerpt(text), 8 * sizeof(Int));
  value = *number;
}

void read_field(const Field& field, std::string_view text) {
  try {
    std::visit([&](auto* value) { read(text, *value); }, field.value);
  } catch (const InputError& error) {
    refuse("{}: {}", field.key, error.what());
  }
}

/// The value given for each field; empty where there is none.
std::vector<std::string_view> values_in(std::string_view text, std::span<const Field> fields) {
  std::vector<std::string_view> values(fields.size());
  for (std::size_t begin = text.find_first_not_of(kBlanks); begin < text.size();) {
    const std::string_view word = text.substr(begin, text.find_first_of(kBlanks, begin) - begin);
    begin = text.find_first_not_of(kBlanks, begin + word.size());
    const std::size_t equals = word.find('=');
    if (equals >= word.size() - 1) refuse("{} is not of the form key=value", excerpt(word));
    const auto field = std::ranges::find(fields, word.substr(0, equals), &Field::key);
    if (field == fields.end()) refuse("{} is not a key of a problem", excerpt(word.substr(0, equals)));
    std::string_view& value = values[field - fields.begin()];
    if (!value.empty()) refuse("{} is given twice", field->key);
    value = word.substr(equals + 1);
  }
  return values;
}

}  // namespace

std::string to_string(const Problem& problem) {
  Problem actual = problem;
  Problem usual = defaults(problem.d.type);
  Problem dense = with_dense_strides(problem);
  const auto fields = fields_of(actual);
  const auto usual_fields = fields_of(usual);
  const auto dense_fields = fields_of(dense);
  std::string text;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const Field& field = fields[index];
    const Field& implied = field.role == Role::stride ? dense_fields[index] : usual_fields[index];
    if (field.role != Role::required && number_of(field) == number_of(implied)) continue;
    text.append(text.empty() ? "" : " ").append(field.key).append("=");
    text += std::visit([](const auto* value) { return spell(*value); }, field.value);
  }
  return text;
}

Problem parse_problem(std::string_view text) {
  Problem problem;
  const auto fields = fields_of(problem);
  const std::vector<std::string_view> values = values_in(text, fields);
  const auto read_up_to = [&](Role last) {
    for (std::size_t index = 0; index < fields.size(); ++index) {
      if (values[index].empty() && fields[index].role == Role::required)
        refuse("{}= is missing", fields[index].key);
      if (!values[index].empty() && fields[index].role <= last) read_field(fields[index], values[index]);
    }
  };
  // Each pass settles what the next one's defaults depend on.
  read_up_to(Role::required);
  problem = defaults(problem.d.type);
  read_up_to(Role::optional);
  problem = with_dense_strides(problem);
  read_up_to(Role::stride);
  return problem;
}

std::string table_key(const Problem& problem) {
  Problem key = problem;
  key.m = 1;
  if (!key.routed()) key.experts = {};
  // A model's config does not tell these, and they cost a kernel nothing.
  key.experts.wide_ids = false;
  key.experts.router_type = Experts{}.router_type;
  for (const OperandInfo& info : kOperands) {
    if (info.matrix != nullptr) info.matrix(key).alignment = alignment_class(info.matrix(key), key.batch);
  }
  if (!key.epilogue.reads_c) key.c = {.type = key.d.type};
  key.epilogue.c_is_residual = key.adds_c_last();
  if (!key.prologue.normalizes) key.prologue.gain_type = Prologue{}.gain_type;
  if (!key.prologue.quantizes()) key.prologue.quantize_to = {};
  if (!key.epilogue.has_bias && !key.experts.has_down_bias) key.epilogue.bias_type = Epilogue{}.bias_type;
  for (Scales* scales : {&key.a_scales, &key.b_scales, &key.experts.down_scales}) {
    if (!varies_along_k(scales->kind)) scales->order = Order::row_major;
  }
  key.numerics.fast_accum &= is_fp8(key.grouped() ? key.b.type : key.a.type) && !key.widens_weights();
  key.numerics.tf32 &= key.a.type == DType::f32 || key.b.type == DType::f32;
  key.constant_weights &= key.b.order != Order::packed;
  key = with_dense_strides(key);
  // An input that the batch shares is read from cache, which changes the winner.
  if (problem.a.batch_stride == 0) key.a.batch_stride = 0;
  if (problem.b.batch_stride == 0) key.b.batch_stride = 0;
  return to_string(key).substr(std::string_view("m=1 ").size());
}

}  // namespace gemmsmith
