#include "workload/rocm_fields.hpp"

#include "core/refuse.hpp"
#include "io/text.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::workload {
namespace {

void refuse_what_we_cannot_run(const io::Fields& fields) {
  const auto refuse_if = [&](io::Fields::Names flag, const char* reason) {
    if (fields.is_on(flag)) throw Unsupported(reason);
  };
  refuse_if({"grouped_gemm"}, "grouped GEMMs are read only from logs and profiles");
  refuse_if({"gradient"}, "gradient epilogues are not supported");
  refuse_if({"use_e"}, "an auxiliary output (use_e) is not supported");
  refuse_if({"scaleAlpha_vector"}, "a vector of alphas is not supported");
  refuse_if({"swizzleB", "swizzle_b"}, "swizzled activations (swizzleB) are not supported");
  if (fields.size({"batch_mode"}, 0) != 0) throw Unsupported("batches given as pointers are not supported");
  if (fields.has({"int4_encoding"})) throw Unsupported("4-bit integer weights are not supported");
}

bool is_transposed(const io::Fields& fields, io::Fields::Names names) {
  const std::string_view letter = fields.text(names, "N");
  if (!is_one_of(letter, {"N", "T", "C"}))
    refuse("{} is {}, but must be N or T", *names.begin(), excerpt(letter));
  return !same_letters(letter, "N");
}

/// Over the releases a scale has been a bare switch, a letter and a number.
Scaling scaling_of(const io::Fields& fields, std::string_view name, DType type, Scaling fallback) {
  // Block scales used to be logged as mode 0, and 4-bit data cannot do without them.
  const Scaling unscaled = type == DType::e2m1 ? Scaling::mx : Scaling::none;
  if (!fields.has({name})) return fallback != Scaling::none ? fallback : unscaled;
  const std::string_view mode = fields.text({name});
  if (is_one_of(mode, {"0", "false"})) return unscaled;
  if (is_one_of(mode, {"", "s", "1", "true"})) return Scaling::tensor;
  if (is_one_of(mode, {"v", "2"})) return Scaling::rowwise;
  if (mode == "3") return Scaling::mx;
  if (mode == "6") return Scaling::nv;
  // Only gemmsmith-bench writes this, since hipBLASLt has no number for it.
  if (mode == "block") return Scaling::block;
  throw Unsupported(fmt::format("scale mode {} is not supported", fields.size({name})));
}

bool allows_tf32(const io::Fields& fields) {
  std::string_view name = fields.text({"compute_type"}, "f32_r");
  if (name.starts_with("c_")) name.remove_prefix(2);
  if (is_one_of(name, {"xf32_r", "x", "f32_f16_r", "f32_bf16_r", "f32_fast_f16_r", "f32_fast_bf16_r"})) {
    return true;
  }
  if (!name.ends_with("_pedantic_r")) static_cast<void>(parse_type_name("compute_type", name));
  return false;
}

/// hipBLASLt's rule for a bias whose type was left to the library.
DType bias_type_of(const io::Fields& fields, const BlasCall& call) {
  if (!is_one_of(fields.text({"bias_type"}), {"", "default", "invalid", "non-supported type"})) {
    return type_in(fields, {"bias_type"}, DType::f32);
  }
  if (!is_fp8(call.a.type)) return call.d.type;
  return call.d.type == DType::f32 || call.d.type == DType::bf16 ? DType::bf16 : DType::f16;
}

BlasMatrix matrix_of(const io::Fields& fields, std::string_view type, std::string_view ld,
                     std::string_view stride, DType fallback) {
  BlasMatrix matrix{.type = type_in(fields, {type, "r", "precision"}, fallback), .ld = fields.size({ld}, 0)};
  if (fields.has({stride})) matrix.batch_stride = fields.size({stride});
  return matrix;
}

}  // namespace

BlasCall call_of_rocm_fields(const io::Fields& fields, Precision untyped) {
  refuse_what_we_cannot_run(fields);
  const bool typed = fields.has({"a_type", "r", "precision"});
  const Problem usual = make_problem(1, 1, 1, typed ? Precision::f16 : untyped);

  BlasCall call{.m = fields.size({"m", "sizem"}),
                .n = fields.size({"n", "sizen"}),
                .k = fields.size({"k", "sizek"}),
                .batch = fields.size({"batch_count", "batch"}, 1),
                .a = matrix_of(fields, "a_type", "lda", "stride_a", usual.b.type),
                .b = matrix_of(fields, "b_type", "ldb", "stride_b", usual.a.type),
                .c = matrix_of(fields, "c_type", "ldc", "stride_c", usual.d.type),
                .swizzled_a = fields.is_on({"swizzleA", "swizzle_a"})};
  call.d =
      fields.has({"d_type", "ldd"}) ? matrix_of(fields, "d_type", "ldd", "stride_d", call.c.type) : call.c;
  call.a.transposed = is_transposed(fields, {"transA", "transposeA"});
  call.b.transposed = is_transposed(fields, {"transB", "transposeB"});
  call.a.scaling = scaling_of(fields, "scaleA", call.a.type, usual.b_scales.kind);
  call.b.scaling = scaling_of(fields, "scaleB", call.b.type, usual.a_scales.kind);
  call.numerics.tf32 = allows_tf32(fields) && call.a.type == DType::f32;

  Epilogue& epilogue = call.epilogue;
  epilogue.reads_c = fields.number({"beta"}, 0) != 0;
  epilogue.has_bias = fields.is_on({"bias_vector"});
  if (epilogue.has_bias) epilogue.bias_type = bias_type_of(fields, call);
  epilogue.bias_batch_stride = fields.size({"bias_stride"}, 0);
  epilogue.activation = parse_activation(fields.text({"activation_type", "activation"}, "none"));
  epilogue.scales_d = scaling_of(fields, "scaleD", DType::f32, Scaling::none) != Scaling::none;
  return call;
}

}  // namespace gemmsmith::workload
