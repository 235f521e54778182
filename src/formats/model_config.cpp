#include "formats/model_config.hpp"

#include <algorithm>

#include "core/refuse.hpp"
#include "formats/fields.hpp"
#include "formats/json.hpp"
#include "formats/text.hpp"

namespace gemmsmith::formats {
namespace {

struct Layer {
  std::int64_t outputs;
  std::int64_t inputs;
  std::int64_t count;
  bool bias = false;
  bool quantised = true;
};

/// One GPU's share of a model's linear layers.
class Model {
 public:
  Model(const Fields& config, std::int64_t gpus)
      : config_(config), gpus_(gpus), hidden_(size({"hidden_size"})), depth_(size({"num_hidden_layers"})) {
    const std::int64_t heads = share("num_attention_heads", size({"num_attention_heads"}));
    if (config.has({"kv_lora_rank"})) {
      add_latent_attention(heads);
    } else {
      add_attention(heads);
    }
    add_feed_forward();
    layers.push_back({.outputs = (size({"vocab_size"}) + gpus - 1) / gpus,
                      .inputs = hidden_,
                      .count = 1,
                      .quantised = false});
  }

  std::vector<Layer> layers;
  std::int64_t expert_layers = 0;

 private:
  /// Bounded, so that products of two sizes cannot overflow.
  [[nodiscard]] std::int64_t size(Fields::Names names,
                                  std::optional<std::int64_t> fallback = std::nullopt) const {
    const std::int64_t value = config_.size(names, fallback);
    const std::int64_t least = fallback == 0 ? 0 : 1;
    if (value < least || value > 1 << 24)
      refuse("{} is {}, but must lie between {} and 2^24", *names.begin(), value, least);
    return value;
  }

  [[nodiscard]] std::int64_t share(std::string_view name, std::int64_t total) const {
    if (total % gpus_ != 0) refuse("{} is {}, which --tp {} does not divide", name, total, gpus_);
    return total / gpus_;
  }

  void add_attention(std::int64_t heads) {
    const std::int64_t head = size({"head_dim"}, hidden_ / (heads * gpus_));
    // With more GPUs than key-value heads, each GPU keeps a copy of one.
    const std::int64_t kv_heads =
        share("num_key_value_heads", std::max(gpus_, size({"num_key_value_heads"}, heads * gpus_)));
    const bool bias = config_.is_on({"attention_bias"});
    layers.push_back(
        {(heads + 2 * kv_heads) * head, hidden_, depth_, bias || config_.text({"model_type"}) == "qwen2"});
    layers.push_back({hidden_, heads * head, depth_, bias});
  }

  void add_latent_attention(std::int64_t heads) {
    const std::int64_t q_rank = size({"q_lora_rank"}, 0);
    const std::int64_t kv_rank = size({"kv_lora_rank"});
    const std::int64_t rotary = size({"qk_rope_head_dim"});
    const std::int64_t plain = size({"qk_nope_head_dim"});
    const std::int64_t value = size({"v_head_dim"});
    layers.push_back({q_rank + kv_rank + rotary, hidden_, depth_});
    layers.push_back({heads * (plain + rotary), q_rank > 0 ? q_rank : hidden_, depth_});
    layers.push_back({heads * (plain + value), kv_rank, depth_});
    layers.push_back({hidden_, heads * value, depth_});
  }

  void add_gated(std::int64_t width, std::int64_t count) {
    const bool bias = config_.is_on({"mlp_bias"});
    layers.push_back({2 * width, hidden_, count, bias});
    layers.push_back({hidden_, width, count, bias});
  }

  void add_feed_forward() {
    const std::int64_t experts = size({"n_routed_experts", "num_experts", "num_local_experts"}, 0);
    const std::int64_t dense = experts > 0 ? std::min(depth_, size({"first_k_dense_replace"}, 0)) : depth_;
    if (dense > 0) add_gated(share("intermediate_size", size({"intermediate_size"})), dense);
    expert_layers = depth_ - dense;
    if (expert_layers == 0) return;
    layers.push_back({.outputs = experts, .inputs = hidden_, .count = expert_layers, .quantised = false});
    if (const std::int64_t shared = size({"n_shared_experts"}, 0); shared > 0) {
      add_gated(share("moe_intermediate_size", size({"moe_intermediate_size"}) * shared), expert_layers);
    }
  }

  const Fields& config_;
  std::int64_t gpus_;
  std::int64_t hidden_;
  std::int64_t depth_;
};

Precision unquantised_precision(const Fields& config, const ReadOptions& options) {
  if (options.precision && *options.precision <= Precision::bf16) return *options.precision;
  const DType type = config.type({"torch_dtype", "dtype"}, DType::bf16);
  if (type == DType::f32) return Precision::f32;
  return type == DType::f16 ? Precision::f16 : Precision::bf16;
}

Precision layer_precision(const Fields& config, const ReadOptions& options) {
  if (options.precision) return *options.precision;
  const std::string_view method = config.text({"quantization_config.quant_method"});
  if (method.empty()) return unquantised_precision(config, options);
  if (method != "fp8")
    refuse("quant_method {} does not tell the type; give it with --dtype", excerpt(method));
  return config.has({"quantization_config.weight_block_size"}) ? Precision::fp8_block : Precision::fp8_tensor;
}

}  // namespace

ModelCalls parse_model_config(std::string_view json, const ReadOptions& options) {
  const auto members = flatten_json(json);
  Fields config;
  for (const auto& [name, value] : members) config.add(name, value);
  // A multimodal model keeps its language model's sizes one level down.
  constexpr std::string_view kNested = "text_config.";
  for (const auto& [name, value] : members) {
    if (name.starts_with(kNested)) config.add(std::string_view(name).substr(kNested.size()), value);
  }
  if (!config.has({"hidden_size"})) refuse("it is JSON without a hidden_size, so not a model's config.json");
  const std::string_view family = config.text({"model_type"}, "llama");
  if (!is_one_of(family, {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "qwen3_vl_text",
                          "deepseek_v2", "deepseek_v3", "kimi_k2"})) {
    refuse(
        "model_type is {}; known are llama, mistral, mixtral, qwen2, qwen3, qwen3_moe, deepseek_v2 and "
        "deepseek_v3. Tune a log of the model instead",
        excerpt(family));
  }

  const Model model(config, options.tensor_parallel);
  ModelCalls result;
  for (const std::int64_t tokens : options.tokens) {
    for (const Layer& layer : model.layers) {
      const Precision precision =
          layer.quantised ? layer_precision(config, options) : unquantised_precision(config, options);
      Problem problem = make_problem(tokens, layer.outputs, layer.inputs, precision);
      problem.epilogue.has_bias = layer.bias;
      if (layer.bias) problem.epilogue.bias_type = problem.d.type;
      result.calls.push_back({.problem = problem, .count = layer.count, .whole = true});
    }
    result.grouped_calls += 2 * model.expert_layers;
  }
  return result;
}

}  // namespace gemmsmith::formats
