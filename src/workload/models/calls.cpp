#include "workload/models/calls.hpp"

#include <utility>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "gemmsmith/pack.hpp"
#include "io/text.hpp"
#include "workload/models/products.hpp"

namespace gemmsmith::workload {
namespace {

/// Python tells INT4's groups from the number of scales in a row, and takes the largest that give it.
Scaling groups_in_python(const Problem& problem) {
  const auto scales = [&](Scaling scaling) {
    const std::int64_t size = varies_along_k(scaling) ? scale_block_k(scaling) : kLargestLayerSize;
    return std::pair((problem.k + size - 1) / size,
                     problem.routed() ? (problem.hidden_columns() + size - 1) / size : 0);
  };
  for (const Scaling each : {Scaling::rowwise, Scaling::group128, Scaling::group64}) {
    if (scales(each) == scales(problem.b_scales.kind)) return each;
  }
  return problem.b_scales.kind;
}

class Pass {
 public:
  Pass(const Model& model, const Deployment& deployment, std::int64_t tokens)
      : deployment_(deployment),
        tokens_(tokens),
        type_(scheme_of(deployment.plain_precision(model)).result) {}

  [[nodiscard]] Problem dense(const Product& product) const {
    const auto& [layer, storage, is_joined, fusion] = product;
    const bool is_ours = deployment_.calls_us_for(layer);
    const Order order = layer.transposed && deployment_.is_pytorch() ? Order::row_major : Order::col_major;
    Problem problem = make_problem(saturating_fma(tokens_, layer.rows), layer.n,
                                   storage.two_digits ? 2 * layer.k : layer.k, storage.precision, order);
    problem.batch = layer.batch;
    if (is_ours && problem.a_scales.kind != Scaling::none && !fusion.quantized_before)
      problem = with_quantizing_prologue(problem, type_);
    problem = typed(problem, product);
    // Where the tokens are rounded for the weights' sake, the norm runs before that, by itself.
    problem.prologue.normalizes = fusion.norm && problem.a.type == problem.d.type;
    if (problem.prologue.normalizes) problem.prologue.gain_type = problem.d.type;
    if (fusion.swiglu) problem.epilogue.activation = Activation::swiglu;
    problem.epilogue.reads_c = fusion.residual;
    // Of unquantised layers, the plugin packs those that vLLM joins or splits along K.
    const bool is_large =
        layer.split == Split::inputs || (is_joined && layer.split == Split::outputs) ||
        is_one_of(layer.last_name(), {"qkv_proj", "gate_up_proj", "query_key_value", "c_attn"});
    if (is_ours) problem = held_by_us(problem, storage, storage.is_quantized() || is_large);
    return with_dense_strides(problem);
  }

  [[nodiscard]] Problem routed(const Product& product) const {
    const Layer& layer = product.layer;
    const auto& [experts, top, activation, interleaved, weight_on_input] = layer.routed;
    const std::int64_t gpus = deployment_.expert_parallel;
    if (top > experts) refuse("{} has {} experts, but each token is to go to {}", layer.name, experts, top);
    if (experts % gpus != 0)
      refuse("{} has {} experts, which --ep {} does not divide", layer.name, experts, gpus);
    Problem problem = typed(
        make_experts(tokens_, {experts / gpus, top, layer.k, layer.n}, product.storage.precision, activation),
        product);
    if (problem.weight_only()) problem.c.type = problem.d.type = problem.a.type;
    problem.experts.down_scales = problem.b_scales;
    problem.experts.mapped_ids = gpus > 1 ? experts : 0;
    problem.experts.has_down_bias = layer.bias;
    problem.experts.interleaved = interleaved;
    problem.experts.weight_on_input = weight_on_input;
    if (deployment_.calls_us_for(layer))
      return with_dense_strides(held_by_us(problem, product.storage, false));
    // Models keep 4-bit experts packed.
    return with_dense_strides(is_4bit(problem.b.type) ? with_packed_weights(problem) : problem);
  }

 private:
  /// Gives the problem the model's type wherever that shows, and the layer's own scales.
  [[nodiscard]] Problem typed(Problem problem, const Product& product) const {
    const Storage& storage = product.storage;
    // For other callers than us, a type that was given keeps its usual result.
    const bool follows_model =
        deployment_.calls_us_for(product.layer) || (type_ == DType::f16 && !deployment_.storage);
    if (storage.is_quantized() && follows_model) {
      problem.c.type = problem.d.type = type_;
      if (problem.prologue.quantizes() || (problem.weight_only() && type_ == DType::f16))
        problem.a.type = type_;
      if (problem.b_scales.type == ScaleType::bf16 && type_ == DType::f16)
        problem.b_scales.type = ScaleType::f16;
    }
    problem.b_scales.kind = storage.scaling.value_or(problem.b_scales.kind);
    if (problem.b.type == DType::u4 && deployment_.calls_us_for(product.layer))
      problem.b_scales.kind = groups_in_python(problem);
    problem.b_scales.type = storage.scale_type.value_or(problem.b_scales.type);
    problem.b_scales.has_zero_points = storage.zero_points;
    problem.epilogue.has_bias = product.layer.bias;
    if (product.layer.bias) problem.epilogue.bias_type = problem.d.type;
    return problem;
  }

  /// Lays the weights out as our layers hold them, and makes their promises.
  [[nodiscard]] Problem held_by_us(Problem problem, const Storage& storage, bool plugin_packs) const {
    const bool is_plugin = deployment_.caller == Caller::vllm;
    const bool is_packed = problem.widens_weights() || (is_plugin && plugin_packs);
    problem.constant_weights = !is_packed && (is_plugin || storage.is_quantized());
    problem.numerics.fast_accum = is_plugin && storage.precision == Precision::fp8_rowwise;
    return is_packed ? with_packed_weights(problem) : problem;
  }

  const Deployment& deployment_;
  std::int64_t tokens_;
  DType type_;
};

}  // namespace

std::vector<LayerCall> calls_of(const Model& model, const Deployment& deployment, std::int64_t tokens) {
  const Pass pass(model, deployment, tokens);
  std::vector<LayerCall> calls;
  for (Product product : products_of(model, deployment)) {
    const Layer& layer = product.layer;
    if (layer.kind == LayerKind::experts) {
      const bool is_served = deployment.calls_us_for(layer) || deployment.caller == Caller::any;
      calls.push_back({layer.kind, pass.routed(product), layer.calls,
                       is_served ? "" : "the program runs its experts on kernels of its own"});
      continue;
    }
    calls.push_back({layer.kind, pass.dense(product), layer.calls});
    // vLLM may fuse that norm into its all-reduce instead, and the product then quantises the tokens.
    if (std::exchange(product.fusion.quantized_before, false) && deployment.tensor_parallel > 1)
      calls.push_back({layer.kind, pass.dense(product), 0});
  }
  if (deployment.caller != Caller::optimize || deployment.storage) return calls;
  // `optimize` joins NVFP4 layers only if their global scales are related, which no config tells.
  for (Layer layer : model.layers) {
    const Precision precision = layer.storage.value_or(Storage{}).precision;
    if (!std::exchange(layer.fused, false) ||
        !format_of(scheme_of(precision).weights.scaling).has_global_scale)
      continue;
    calls.push_back({layer.kind, pass.dense(products_of({model.precision, {layer}}, deployment).front()), 0});
  }
  return calls;
}

}  // namespace gemmsmith::workload
