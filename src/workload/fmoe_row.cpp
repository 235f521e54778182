#include "workload/fmoe_row.hpp"

#include "core/refuse.hpp"
#include "gemmsmith/pack.hpp"
#include "io/text.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::workload {
namespace {

std::string_view cell(const io::Fields& row, std::string_view name) {
  if (!row.has({name})) refuse("{} is missing", name);
  return row.text({name});
}

bool is_on(const io::Fields& row, std::string_view name) {
  return !cell(row, name).empty() && row.is_on({name});
}

/// Python writes an enumerator after its class, as in QuantType.per_Token.
std::string_view enumerator(const io::Fields& row, std::string_view name) {
  const std::string_view text = cell(row, name);
  return text.substr(text.rfind('.') + 1);
}

DType type_of(const io::Fields& row, std::string_view name) {
  if (is_one_of(enumerator(row, name), {"int4", "uint32"}))
    throw Unsupported("4-bit integer weights are not supported");
  return parse_type_name(name, cell(row, name));
}

ExpertActivation activation_of(const io::Fields& row) {
  const bool gated = is_on(row, "use_g1u1");
  const std::string_view name = enumerator(row, "act_type");
  if (is_one_of(name, {"Silu", "Swiglu"})) return gated ? ExpertActivation::swiglu : ExpertActivation::swish;
  if (same_letters(name, "Gelu")) return gated ? ExpertActivation::geglu_erf : ExpertActivation::gelu_erf;
  throw Unsupported(fmt::format("experts with the activation {} are not supported", excerpt(name)));
}

Scaling scaling_of(const io::Fields& row) {
  const std::string_view name = enumerator(row, "q_type");
  if (same_letters(name, "No")) return Scaling::none;
  if (same_letters(name, "per_Tensor")) return Scaling::tensor;
  if (same_letters(name, "per_Token")) return Scaling::rowwise;
  if (is_one_of(name, {"per_1x128", "per_128x128"})) return Scaling::block;
  if (same_letters(name, "per_1x32")) return Scaling::mx;
  throw Unsupported(fmt::format("experts with the quantisation {} are not supported", excerpt(name)));
}

}  // namespace

Problem problem_of_fmoe_row(const io::Fields& row) {
  const ExpertSizes sizes{row.size({"expert"}), row.size({"topk"}), row.size({"model_dim"}),
                          row.size({"inter_dim"})};
  Problem layer = make_experts(row.size({"token"}), sizes, Precision::bf16, activation_of(row));
  layer.a.type = layer.c.type = layer.d.type = type_of(row, "dtype");
  layer.b.type = layer.experts.down.type = type_of(row, "q_dtype_w");
  layer.b_scales.kind = layer.experts.down_scales.kind = scaling_of(row);
  if (const DType tokens = type_of(row, "q_dtype_a"); bits_of(tokens) <= 8)
    layer.prologue.quantize_to = {tokens, layer.b_scales.kind};
  layer.experts.weight_on_input = is_on(row, "doweight_stage1");
  // Models keep 4-bit weights packed.
  return with_dense_strides(layer.b.type == DType::e2m1 ? with_packed_weights(layer) : layer);
}

}  // namespace gemmsmith::workload
