// PyTorch's TunableOp rows, tuned or not: "GemmTunableOp_Half_TN,tn_m_n_k_ld_lda_ldb_ldc[,KERNEL,TIME]".
#include <algorithm>

#include "core/refuse.hpp"
#include "io/fields.hpp"
#include "io/text.hpp"
#include "workload/blas_call.hpp"
#include "workload/call.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::string_view kSeparators = ",;|\t\" ";

std::string_view take_column(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSeparators)));
  const std::string_view column = text.substr(0, text.find_first_of(kSeparators));
  text.remove_prefix(column.size());
  return column;
}

/// The first column that `is_wanted`, or nothing.
std::string_view find_column(std::string_view text, bool (*is_wanted)(std::string_view)) {
  while (!text.empty()) {
    if (const std::string_view column = take_column(text); is_wanted(column)) return column;
  }
  return {};
}

bool is_operation(std::string_view column) { return contains(column, "TunableOp_"); }

bool is_parameters(std::string_view column) {
  return is_one_of(column.substr(0, 3), {"nn_", "nt_", "tn_", "tt_"});
}

/// The parts are joined by underscores, and the names of the narrow floats hold underscores too.
DType take_type(std::string_view& parts) {
  const std::string_view start = parts;
  std::size_t length = take_until(parts, '_').size();
  if (start.starts_with("Float8") || start.starts_with("Float4")) length += 1 + take_until(parts, '_').size();
  if (start.starts_with("Float4")) length += 1 + take_until(parts, '_').size();
  return parse_type_name("the type", start.substr(0, length));
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

io::Fields parameters_of(std::string_view parts) {
  io::Fields fields;
  const auto take = [&](io::Fields::Names names) {
    for (const std::string_view name : names) fields.add(name, take_until(parts, '_'));
  };
  take({"layout", "m", "n", "k"});
  if (take_prefix(parts, "B_")) take({"batch"});
  if (take_prefix(parts, "ld_")) take({"lda", "ldb", "ldc"});
  if (take_prefix(parts, "rw_")) take({"rowwise"});
  if (take_prefix(parts, "bias_")) fields.add("bias", parts);
  return fields;
}

}  // namespace

Call parse_tunableop(const CallText& line) {
  std::string_view types = find_column(line.text, is_operation);
  const std::string_view parameters = find_column(line.text, is_parameters);
  if (parameters.empty()) refuse("no column holds the sizes, as in tn_M_N_K");
  const bool whole = !line.text.ends_with(parameters);
  std::string_view operation = take_until(types, '_');
  operation.remove_prefix(operation.find_last_of("]:") + 1);
  const io::Fields fields = parameters_of(parameters);
  const bool scaled = operation == "ScaledGemmTunableOp";
  if (!scaled &&
      !is_one_of(operation, {"GemmTunableOp", "GemmAndBiasTunableOp", "GemmStridedBatchedTunableOp"})) {
    throw Unsupported(fmt::format("{} is not supported", excerpt(operation)));
  }
  const std::string_view layout = fields.text({"layout"});

  BlasCall call{.m = fields.size({"m"}),
                .n = fields.size({"n"}),
                .k = fields.size({"k"}),
                .batch = fields.size({"batch"}, 1),
                .a = {.transposed = lower(layout[0]) == 't', .ld = fields.size({"lda"}, 0)},
                .b = {.transposed = lower(layout[1]) == 't', .ld = fields.size({"ldb"}, 0)},
                .d = {.ld = fields.size({"ldc"}, 0)}};
  // PyTorch gives a single column any leading dimension.
  const bool is_ldc_short = call.d.ld < (call.n == 1 ? 1 : call.m);
  if (!line.ended && !whole && (is_ldc_short || (scaled && !fields.has({"bias"})))) {
    refuse("the parameters may be incomplete");
  }
  call.numerics.tf32 = types.starts_with("tf32");
  call.a.type = call.numerics.tf32 ? DType::f32 : take_type(types);
  call.b.type = scaled ? take_type(types) : call.a.type;
  call.d.type = scaled ? take_type(types) : call.a.type;
  if (scaled) {
    const Scaling scaling = fields.is_on({"rowwise"}) ? Scaling::rowwise : Scaling::tensor;
    call.a.scaling = call.b.scaling = call.a.type == DType::e2m1 ? Scaling::mx : scaling;
  }
  call.epilogue.has_bias = operation == "GemmAndBiasTunableOp" || fields.text({"bias"}, "None") != "None";
  if (call.epilogue.has_bias) call.epilogue.bias_type = type_in(fields, {"bias"}, call.d.type);
  return {.problem = to_problem(call), .whole = whole};
}

}  // namespace gemmsmith::workload
