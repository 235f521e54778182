#include "workload/shape_list.hpp"

#include "core/refuse.hpp"
#include "io/text.hpp"
#include "workload/fmoe_row.hpp"
#include "workload/rocm_fields.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::workload {
namespace {

const io::Fields::Field* type_field(const io::Fields& row) {
  return row.find({"dtype", "in_dtype", "q_dtype_w", "data_type", "precision"});
}

/// Takes the types and the scaling from one of our precisions or from an element type.
Problem typed_problem(const io::Fields& row, Precision untyped) {
  const Problem usual = make_problem(1, 1, 1, untyped);
  const io::Fields::Field* field = type_field(row);
  if (field == nullptr) return usual;
  const std::string name = to_lower(field->value);
  if (name.starts_with("fp8_") || name.ends_with("xfp4") || name.ends_with("_weight") ||
      is_one_of(name, {"nvfp4", "w4a8"})) {
    return make_problem(1, 1, 1, parse_precision(name));
  }

  const DType type = parse_type_name(field->name, field->value);
  if (type == DType::e2m1) return make_problem(1, 1, 1, Precision::mxfp4);
  Problem problem = make_problem(1, 1, 1, Precision::bf16);
  problem.a.type = problem.b.type = type;
  if (bits_of(type) > 8) {
    problem.d.type = type;
  } else if (row.is_on({"scaleAB"})) {
    problem.a_scales.kind = problem.b_scales.kind = Scaling::tensor;
  } else {
    const bool follows_usual = is_fp8(type) && is_fp8(usual.a.type);
    problem.a_scales.kind = problem.b_scales.kind = follows_usual ? usual.a_scales.kind : Scaling::rowwise;
  }
  return problem;
}

Problem row_major_problem(const io::Fields& row, Precision untyped) {
  Problem problem = typed_problem(row, untyped);
  problem.m = row.size({"M"});
  problem.n = row.size({"N"});
  problem.k = row.size({"K"});
  problem.batch = row.size({"batch", "B", "batch_count"}, 1);
  problem.c.type = problem.d.type = type_in(row, {"out_dtype", "outdtype"}, problem.d.type);
  // tritonBLAS's letters: T is row-major, for either input.
  if (same_letters(row.text({"transA"}), "N")) problem.a.order = Order::col_major;
  if (same_letters(row.text({"transB"}), "T")) problem.b.order = Order::row_major;
  if (row.is_on({"bpreshuffle", "packed"})) problem.b.order = Order::packed;
  problem.epilogue.has_bias = row.is_on({"bias"});
  if (problem.epilogue.has_bias && !is_fp8(problem.d.type)) problem.epilogue.bias_type = problem.d.type;
  problem.epilogue.activation = parse_activation(row.text({"activation"}, "none"));
  return with_dense_strides(problem);
}

/// QuickTune's results have leading dimensions but no transposes. Where both would fit, we take the layout of
/// a linear layer.
Problem blas_problem(io::Fields row, Precision untyped) {
  if (!row.has({"transA", "transposeA"})) {
    const std::int64_t k = row.size({"k"});
    const std::int64_t lda = row.size({"lda"}, k);
    row.add("transA", lda == k || lda < row.size({"m"}) ? "T" : "N");
    row.add("transB", row.size({"ldb"}, k) < k ? "T" : "N");
  }
  if (const io::Fields::Field* type = type_field(row)) row.add("precision", type->value);
  return problem_of_rocm_fields(row, untyped);
}

}  // namespace

bool is_in_blas_terms(const io::Fields& row) {
  return row.has({"lda", "a_type"}) || (row.has({"transA", "transposeA"}) && !row.has({"in_dtype"}));
}

bool names_a_type(const io::Fields& row) {
  return type_field(row) != nullptr || row.has({"a_type", "problem"});
}

Call parse_shape(const io::Fields& row, Precision untyped) {
  const std::int64_t count = row.size({"count", "call_count", "calls"}, 1);
  // Our own results spell each problem out.
  if (const std::string_view text = row.text({"problem"}); text.starts_with("m=")) {
    const Problem problem = parse_problem(text);
    if (problem.m != row.size({"m"}) || problem.n != row.size({"n"}) || problem.k != row.size({"k"}))
      refuse("the sizes differ from those in the column 'problem'; change both, or remove that column");
    return {.problem = problem, .count = count};
  }
  if (contains(row.text({"details"}), "grouping="))
    refuse("groups and experts are read from the column 'problem', which is missing or changed");
  if (is_fmoe_row(row)) return {.problem = problem_of_fmoe_row(row), .count = count};
  return {.problem = is_in_blas_terms(row) ? blas_problem(row, untyped) : row_major_problem(row, untyped),
          .count = count};
}

std::optional<Precision> precision_in_file_name(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (contains(name, "a8w8_blockscale")) return Precision::fp8_block;
  if (contains(name, "a8w8")) return Precision::int8;
  if (contains(name, "a4w4")) return Precision::mxfp4;
  return std::nullopt;
}

}  // namespace gemmsmith::workload
