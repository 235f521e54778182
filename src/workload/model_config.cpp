#include "workload/model_config.hpp"

#include <algorithm>

#include "core/refuse.hpp"
#include "gemmsmith/pack.hpp"
#include "io/fields.hpp"
#include "io/json.hpp"
#include "io/text.hpp"
#include "workload/model_quantization.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::int64_t kMostLayers = 1024;

struct Layer {
  std::string module;  ///< The first of those that it fuses. Empty if it is never quantised.
  std::int64_t outputs;
  std::int64_t inputs;
  bool bias = false;
  std::int64_t experts = 0;  ///< Unless it is 0, this is all of them, and `outputs` is the width within each.
  std::int64_t top = 0;
  bool interleaved = false;
};

/// One GPU's share of a model's linear layers.
class Model {
 public:
  Model(const io::Fields& config, std::int64_t gpus)
      : config_(config), gpus_(gpus), hidden_(size({"hidden_size"})) {
    const std::int64_t depth = size({"num_hidden_layers"});
    if (depth > kMostLayers) refuse("num_hidden_layers is {}, but the limit is {}", depth, kMostLayers);
    const std::int64_t heads = share("num_attention_heads", size({"num_attention_heads"}));
    for (std::int64_t index = 0; index < depth; ++index) {
      if (config.has({"kv_lora_rank"})) {
        add_latent_attention(fmt::format("layers.{}.self_attn.", index), heads);
      } else {
        add_attention(fmt::format("layers.{}.self_attn.", index), heads);
      }
      add_feed_forward(fmt::format("layers.{}.mlp.", index), index);
    }
    layers.push_back({"", (size({"vocab_size"}) + gpus - 1) / gpus, hidden_});
  }

  std::vector<Layer> layers;

 private:
  /// Sizes are bounded, so that products of two sizes cannot overflow.
  [[nodiscard]] std::int64_t size(io::Fields::Names names,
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

  void add_attention(const std::string& block, std::int64_t heads) {
    const std::int64_t head = size({"head_dim"}, hidden_ / (heads * gpus_));
    // With more GPUs than key-value heads, each GPU keeps a copy of one.
    const std::int64_t kv_heads =
        share("num_key_value_heads", std::max(gpus_, size({"num_key_value_heads"}, heads * gpus_)));
    const bool bias = config_.is_on({"attention_bias"});
    layers.push_back({block + "q_proj", (heads + 2 * kv_heads) * head, hidden_,
                      bias || config_.text({"model_type"}) == "qwen2"});
    layers.push_back({block + "o_proj", hidden_, heads * head, bias});
  }

  void add_latent_attention(const std::string& block, std::int64_t heads) {
    const std::int64_t q_rank = size({"q_lora_rank"}, 0);
    const std::int64_t kv_rank = size({"kv_lora_rank"});
    const std::int64_t rotary = size({"qk_rope_head_dim"});
    const std::int64_t plain = size({"qk_nope_head_dim"});
    const std::int64_t value = size({"v_head_dim"});
    layers.push_back({block + "kv_a_proj_with_mqa", q_rank + kv_rank + rotary, hidden_});
    layers.push_back({block + (q_rank > 0 ? "q_b_proj" : "q_proj"), heads * (plain + rotary),
                      q_rank > 0 ? q_rank : hidden_});
    layers.push_back({block + "kv_b_proj", heads * (plain + value), kv_rank});
    layers.push_back({block + "o_proj", hidden_, heads * value});
  }

  void add_gated(const std::string& block, std::int64_t width) {
    const bool bias = config_.is_on({"mlp_bias"});
    layers.push_back({block + "gate_proj", 2 * width, hidden_, bias});
    layers.push_back({block + "down_proj", hidden_, width, bias});
  }

  /// A mixture of experts has some dense layers. DeepSeek uses the first two rules, and Qwen the others.
  [[nodiscard]] bool is_dense(std::int64_t index) const {
    return index < size({"first_k_dense_replace"}, 0) || index % size({"moe_layer_freq"}, 1) != 0 ||
           (index + 1) % size({"decoder_sparse_step"}, 1) != 0 ||
           std::ranges::count(io::items_of(config_.text({"mlp_only_layers"})), std::to_string(index)) != 0;
  }

  void add_feed_forward(const std::string& block, std::int64_t index) {
    const std::int64_t experts = size({"n_routed_experts", "num_experts", "num_local_experts"}, 0);
    if (experts == 0 || is_dense(index))
      return add_gated(block, share("intermediate_size", size({"intermediate_size"})));
    const bool is_gpt_oss = config_.text({"model_type"}) == "gpt_oss";
    const std::string_view width =
        config_.has({"moe_intermediate_size"}) ? "moe_intermediate_size" : "intermediate_size";
    layers.push_back({"", experts, hidden_, is_gpt_oss});
    layers.push_back({.module = block + "experts.0.gate_proj",
                      .outputs = share(width, size({width})),
                      .inputs = hidden_,
                      .bias = is_gpt_oss,
                      .experts = experts,
                      .top = size({"num_experts_per_tok", "experts_per_token"}),
                      .interleaved = is_gpt_oss});
    if (const std::int64_t shared = size({"n_shared_experts"}, 0); shared > 0) {
      add_gated(block + "shared_experts.",
                share("moe_intermediate_size", size({"moe_intermediate_size"}) * shared));
    }
  }

  const io::Fields& config_;
  std::int64_t gpus_;
  std::int64_t hidden_;
};

Problem problem_of(const Layer& layer, std::int64_t tokens, Precision precision, bool is_f16) {
  Problem problem =
      layer.experts == 0
          ? make_problem(tokens, layer.outputs, layer.inputs, precision)
          : make_experts(tokens, {layer.experts, layer.top, layer.inputs, layer.outputs}, precision);
  if (is_f16) problem.c.type = problem.d.type = DType::f16;
  problem.epilogue.has_bias = layer.bias;
  if (layer.bias) problem.epilogue.bias_type = problem.d.type;
  if (!problem.routed()) return problem;
  problem.a.type = problem.d.type;
  problem.experts.has_down_bias = layer.bias;
  problem.experts.interleaved = layer.interleaved;
  // Models keep 4-bit experts packed.
  return with_dense_strides(problem.b.type == DType::e2m1 ? with_packed_weights(problem) : problem);
}

Precision unquantised_precision(const io::Fields& config, const ReadOptions& options) {
  if (options.precision && *options.precision <= Precision::bf16) return *options.precision;
  const DType type = type_in(config, {"torch_dtype", "dtype"}, DType::bf16);
  if (type == DType::f32) return Precision::f32;
  return type == DType::f16 ? Precision::f16 : Precision::bf16;
}

}  // namespace

std::vector<Call> parse_model_config(std::string_view json, const std::filesystem::path& path,
                                     const ReadOptions& options) {
  const auto members = io::flatten_json(json);
  io::Fields config;
  for (const auto& [name, value] : members) config.add(name, value);
  // A multimodal model keeps its language model's sizes one level down.
  constexpr std::string_view kNested = "text_config.";
  for (const auto& [name, value] : members) {
    if (name.starts_with(kNested)) config.add(std::string_view(name).substr(kNested.size()), value);
  }
  if (!config.has({"hidden_size"})) refuse("it is JSON without a hidden_size, so not a model's config.json");
  const std::string_view family = config.text({"model_type"}, "llama");
  if (!is_one_of(family, {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "qwen3_vl_text",
                          "deepseek_v2", "deepseek_v3", "kimi_k2", "gpt_oss"})) {
    refuse(
        "model_type is {}; known are llama, mistral, mixtral, qwen2, qwen3, qwen3_moe, gpt_oss, deepseek_v2 "
        "and "
        "deepseek_v3. Tune a log of the model instead",
        excerpt(family));
  }

  const Model model(config, options.tensor_parallel);
  const Quantization quantization =
      options.precision ? Quantization{options.precision} : Quantization::of(config, path);
  const Precision plain = unquantised_precision(config, options);
  std::vector<Precision> precisions;
  for (const Layer& layer : model.layers) {
    const bool is_quantised = !layer.module.empty() && quantization.covers(layer.module);
    precisions.push_back(is_quantised ? quantization.precision.value_or(plain) : plain);
  }
  // A quantised layer's result has the model's type.
  const bool is_f16 = plain == Precision::f16 && !options.precision;
  std::vector<Call> calls;
  for (const std::int64_t tokens : options.tokens) {
    Workload pass;
    for (std::size_t i = 0; i < precisions.size(); ++i)
      pass.add(problem_of(model.layers[i], tokens, precisions[i], is_f16), 1);
    for (const Workload::Entry& entry : pass.entries())
      calls.push_back({.problem = entry.problem, .count = entry.count, .whole = true});
  }
  return calls;
}

}  // namespace gemmsmith::workload
