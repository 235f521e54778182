#include "workload/models/families.hpp"

#include <algorithm>

#include "core/refuse.hpp"
#include "io/json.hpp"
#include "io/text.hpp"
#include "workload/models/quantization.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::int64_t kMostLayers = 1024;

class Decoder {
 public:
  Decoder(const io::Fields& config, std::string_view family)
      : config_(config),
        family_(family),
        fused_(is_one_of(family, {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe"})),
        hidden_(size({"hidden_size"})) {
    const std::int64_t depth = size({"num_hidden_layers"});
    if (depth > kMostLayers) refuse("num_hidden_layers is {}, but the limit is {}", depth, kMostLayers);
    const std::int64_t heads = size({"num_attention_heads"});
    for (std::int64_t index = 0; index < depth; ++index) {
      if (config.has({"kv_lora_rank"})) {
        add_latent_attention(fmt::format("layers.{}.self_attn.", index), heads);
      } else {
        add_attention(fmt::format("layers.{}.self_attn.", index), heads);
      }
      add_feed_forward(fmt::format("layers.{}.mlp.", index), index);
    }
    layers.push_back({"lm_head", LayerKind::head, size({"vocab_size"}), hidden_, Split::outputs});
  }

  std::vector<Layer> layers;

 private:
  [[nodiscard]] std::int64_t size(io::Fields::Names names,
                                  std::optional<std::int64_t> fallback = std::nullopt) const {
    const std::int64_t value = config_.size(names, fallback);
    const std::int64_t least = fallback == 0 ? 0 : 1;
    if (value < least || value > kLargestLayerSize)
      refuse("{} is {}, but must lie between {} and 2^24", *names.begin(), value, least);
    return value;
  }

  [[nodiscard]] bool has_silu() const {
    return is_one_of(config_.text({"hidden_act"}, "silu"), {"silu", "swish"});
  }

  void add_attention(const std::string& block, std::int64_t heads) {
    const std::int64_t head = size({"head_dim"}, hidden_ / heads);
    const std::int64_t kv_heads = size({"num_key_value_heads"}, heads);
    const bool bias = config_.is_on({"attention_bias"});
    for (const auto& [name, count] :
         {std::pair{"q_proj", heads}, {"k_proj", kv_heads}, {"v_proj", kv_heads}}) {
      layers.push_back({block + name, LayerKind::attention, count * head, hidden_, Split::outputs,
                        bias || family_ == "qwen2", count, fused_, 3});
    }
    layers.push_back(
        {block + "o_proj", LayerKind::attention, hidden_, heads * head, Split::inputs, bias, 0, fused_});
    layers.back().residual = true;
  }

  void add_latent_attention(const std::string& block, std::int64_t heads) {
    constexpr LayerKind kKind = LayerKind::attention;
    const std::int64_t q_rank = size({"q_lora_rank"}, 0);
    const std::int64_t kv_rank = size({"kv_lora_rank"});
    const std::int64_t rotary = size({"qk_rope_head_dim"});
    const std::int64_t plain = size({"qk_nope_head_dim"});
    const std::int64_t value = size({"v_head_dim"});
    const std::int64_t queries = heads * (plain + rotary);
    const auto add_first = [&](const char* name, std::int64_t n, Split split) {
      layers.push_back(
          {.name = block + name, .kind = kKind, .n = n, .k = hidden_, .split = split, .norm_readers = 2});
    };
    q_rank > 0 ? add_first("q_a_proj", q_rank, Split::none) : add_first("q_proj", queries, Split::outputs);
    add_first("kv_a_proj_with_mqa", kv_rank + rotary, Split::none);
    if (q_rank > 0) layers.push_back({block + "q_b_proj", kKind, queries, q_rank, Split::outputs});
    layers.push_back({block + "kv_b_proj", kKind, heads * (plain + value), kv_rank, Split::outputs});
    layers.push_back({block + "o_proj", kKind, hidden_, heads * value, Split::inputs});
    layers.back().residual = true;
  }

  /// Shared experts run beside the routed ones, where nothing is fused.
  void add_gated(const std::string& block, std::int64_t width, bool is_shared = false) {
    const bool bias = config_.is_on({"mlp_bias"});
    const bool swiglu = !is_shared && has_silu();
    const bool fused = fused_ && swiglu;
    for (const char* const name : {"gate_proj", "up_proj"}) {
      layers.push_back({block + name, LayerKind::mlp, width, hidden_, Split::outputs, bias, 0, fused,
                        is_shared ? 0 : 2, swiglu});
    }
    layers.push_back({block + "down_proj", LayerKind::mlp, hidden_, width, Split::inputs, bias, 0, fused});
    layers.back().residual = !is_shared;
  }

  /// A mixture of experts has some dense layers. DeepSeek uses the first two rules, and Qwen the others.
  [[nodiscard]] bool is_dense(std::int64_t index) const {
    return index < size({"first_k_dense_replace"}, 0) || index % size({"moe_layer_freq"}, 1) != 0 ||
           (index + 1) % size({"decoder_sparse_step"}, 1) != 0 ||
           std::ranges::count(io::items_of(config_.text({"mlp_only_layers"})), std::to_string(index)) != 0;
  }

  void add_feed_forward(const std::string& block, std::int64_t index) {
    const std::int64_t experts = size({"n_routed_experts", "num_experts", "num_local_experts"}, 0);
    if (experts == 0 || is_dense(index)) return add_gated(block, size({"intermediate_size"}));
    if (!has_silu()) throw Unsupported("experts whose hidden_act is not silu are read through transformers");
    const bool is_gpt_oss = family_ == "gpt_oss";
    const std::string_view width =
        config_.has({"moe_intermediate_size"}) ? "moe_intermediate_size" : "intermediate_size";
    layers.push_back({.name = block + (is_gpt_oss ? "router" : "gate"),
                      .kind = LayerKind::router,
                      .n = experts,
                      .k = hidden_,
                      .bias = is_gpt_oss,
                      .foreign = true,
                      .f32 = config_.has({"kv_lora_rank"})});
    layers.push_back({.name = block + "experts",
                      .kind = LayerKind::experts,
                      .n = size({width}),
                      .k = hidden_,
                      .split = Split::outputs,
                      .bias = is_gpt_oss,
                      .routed = {.experts = experts,
                                 .top = size({"num_experts_per_tok", "experts_per_token"}),
                                 .interleaved = is_gpt_oss}});
    if (const std::int64_t shared = size({"n_shared_experts"}, 0); shared > 0)
      add_gated(block + "shared_experts.", size({"moe_intermediate_size"}) * shared, true);
  }

  const io::Fields& config_;
  std::string_view family_;
  bool fused_;
  std::int64_t hidden_;
};

Precision precision_in(const io::Fields& config) {
  std::string_view name = config.text({"torch_dtype", "dtype"});
  name.remove_prefix(name.rfind('.') + 1);
  if (is_one_of(name, {"float32", "float", "f32", "fp32"})) return Precision::f32;
  return is_one_of(name, {"float16", "half", "f16", "fp16"}) ? Precision::f16 : Precision::bf16;
}

}  // namespace

Model model_of_known_family(const io::Fields& config, const std::filesystem::path& path, bool quantized) {
  const std::string family = to_lower(config.text({"model_type"}, "llama"));
  if (!is_one_of(family, {"llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "qwen3_vl_text",
                          "deepseek_v2", "deepseek_v3", "kimi_k2", "gpt_oss"}))
    throw Unsupported(fmt::format("the model_type {} is read through transformers", excerpt(family)));
  Model model{precision_in(config), Decoder(config, family).layers};
  if (!quantized) return model;
  const Quantization quantization = Quantization::of(config, path);
  for (Layer& layer : model.layers) layer.storage = quantization.storage_of(layer);
  return model;
}

}  // namespace gemmsmith::workload
