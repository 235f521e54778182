#include "problem_flags.hpp"

#include <algorithm>
#include <array>

#include "gemmsmith/error.hpp"

namespace gemmsmith::cli {
namespace {

/// An order is spelt by its two axes, the contiguous one last.
Order parse_order(const std::string& flag, const std::string& value, const std::string& row_major) {
  const std::string col_major(row_major.rbegin(), row_major.rend());
  if (value == row_major) return Order::row_major;
  if (value == col_major) return Order::col_major;
  throw InputError(flag + " is '" + value + "', but must be " + row_major + " or " + col_major);
}

int parse_alignment(std::int64_t bytes) {
  constexpr std::array kAllowed{1, 2, 4, 8, 16};
  if (std::ranges::find(kAllowed, bytes) == kAllowed.end()) {
    throw InputError("--alignment is " + std::to_string(bytes) + ", but must be 1, 2, 4, 8 or 16");
  }
  return static_cast<int>(bytes);
}

}  // namespace

Options ProblemFlags::options() {
  return {
      {"-m", &m, "Tokens: the rows of A and of the result"},
      {"-n", &n, "Outputs: the columns of the result"},
      {"-k", &k, "Inputs: the length of each sum"},
      {"--batch", &batch, "Products in a strided batch, or groups"},
      {"--grouping", &grouping, "Rows meet the --batch weights in groups, by offsets, row_ids or counts"},
      {"--experts", &experts,
       "A whole layer of this many experts; -k is a token's width, and -n covers gate and up"},
      {"--top-k", &top_k, "Experts for each token"},
      {"--interleaved", &interleaved, "The experts' gate and up rows alternate, and clamp as gpt-oss's do"},
      {"--dtype", &dtype,
       "f64 f32 f16 bf16 fp8_tensor fp8_rowwise fp8_block int8 mxfp4 mxfp4_weight nvfp4 int4_weight "
       "fp8_weight int8_weight nvfp4_weight w4a8"},
      {"--a-dtype", &a_dtype, "Type of the tokens, if not the usual one for --dtype"},
      {"--out-dtype", &out_dtype, "Type of the result, if not the usual one for --dtype"},
      {"--a-order", &a_order, "A is stored [M,K] (mk) or [K,M] (km)"},
      {"--b-order", &b_order, "The weights are stored [N,K] (nk) or [K,N] (kn)"},
      {"--scale-order", &scale_order, "A's block scales are stored [M,K/block] (mk) or [K/block,M] (km)"},
      {"--bias", &bias, "Add a bias to each output"},
      {"--activation", &activation,
       "none relu gelu swish clamp sigmoid swiglu; of experts: swiglu (default) geglu geglu_erf swish gelu "
       "gelu_erf relu relu2"},
      {"--beta", &beta, "Add beta * C"},
      {"--alignment", &alignment, "Bytes that the pointers are a multiple of (default 16)"},
      {"--constant-weights", &constant_weights, "Promise that no running kernel writes the weights"},
      {"--packed", &packed, "Use weights that are packed (swizzled) ahead of time"},
      {"--fast-accum", &fast_accum, "Let FP8 sums stay in the matrix unit's narrower accumulator"},
      {"--tf32", &tf32, "Let f32 inputs be cut to 10 fraction bits"},
      {"--batch-invariant", &batch_invariant, "Keep a row's bits independent of M"},
  };
}

Problem ProblemFlags::problem() const {
  if (!m || !n || !k) throw InputError("a problem needs all of -m, -n and -k");
  return problem(*m, *n, *k);
}

Problem ProblemFlags::problem(std::int64_t tokens, std::int64_t outputs, std::int64_t inputs) const {
  Problem p =
      make_problem(tokens, outputs, inputs, parse_precision(dtype), parse_order("--b-order", b_order, "kn"));
  p.batch = batch;
  p.a.order = parse_order("--a-order", a_order, "mk");
  if (packed) p.b.order = Order::packed;
  const Order a_scale_order = parse_order("--scale-order", scale_order, "mk");
  if (varies_along_k(p.a_scales.kind)) p.a_scales.order = a_scale_order;
  if (!a_dtype.empty()) p.a.type = parse_dtype(a_dtype);
  if (!out_dtype.empty()) p.d.type = parse_dtype(out_dtype);
  p.a.alignment = p.b.alignment = p.d.alignment = parse_alignment(alignment);
  p.epilogue.reads_c = beta != 0;
  if (p.epilogue.reads_c) p.c = p.d;
  p.epilogue.has_bias = bias;
  if (bias && !is_fp8(p.d.type)) p.epilogue.bias_type = p.d.type;
  p.grouping = parse_grouping(grouping);
  if (experts || top_k || interleaved || p.routed()) {
    p = as_layer(p);
  } else {
    p.epilogue.activation = parse_activation(activation);
  }
  p.numerics = {.fast_accum = fast_accum, .tf32 = tf32, .batch_invariant = batch_invariant};
  p.constant_weights = constant_weights;
  p = with_dense_strides(p);
  validate(p);
  return p;
}

Problem ProblemFlags::as_layer(Problem product) const {
  if (!experts || !top_k) throw InputError("a layer of experts needs both --experts and --top-k");
  if (batch != 1 || (product.grouped() && !product.routed()))
    throw InputError("--experts takes no --batch and no --grouping");
  product.batch = *experts;
  product.grouping = Grouping::routed;
  product.experts = {
      .top = *top_k,
      .activation = activation == "none" ? ExpertActivation::swiglu : parse_expert_activation(activation),
      .interleaved = interleaved,
      .down = product.b,
      .down_scales = product.b_scales,
      .has_down_bias = bias};
  return product.a_scales.kind != Scaling::none ? with_quantizing_prologue(product, product.d.type) : product;
}

}  // namespace gemmsmith::cli
