#include "workload/models/defaults.hpp"

#include <algorithm>
#include <array>

#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

struct Defaults {
  std::string_view family;
  std::string_view flags;
};

constexpr std::string_view kQwen3 = "--head_dim 128 --num_key_value_heads 32";
constexpr std::string_view kDeepSeekV3 =
    "--kv_lora_rank 512 --q_lora_rank 1536 --n_routed_experts 256 --n_shared_experts 1 "
    "--moe_intermediate_size 2048 --first_k_dense_replace 3";

/// Keys that are not here have the same meaning in every family, or are required.
constexpr auto kDefaults = std::to_array<Defaults>({
    {"mistral", "--num_key_value_heads 8"},
    {"mixtral", "--num_key_value_heads 8 --num_local_experts 8"},
    {"qwen2", "--num_key_value_heads 32"},
    {"qwen3", kQwen3},
    {"qwen3_vl_text", kQwen3},
    {"qwen3_moe", "--num_key_value_heads 4 --num_local_experts 128 --moe_intermediate_size 768"},
    {"gpt_oss", "--head_dim 64 --num_key_value_heads 8 --num_local_experts 128 --attention_bias true"},
    {"deepseek_v2",
     "--kv_lora_rank 512 --q_lora_rank 1536 --n_routed_experts 64 --n_shared_experts 2 "
     "--moe_intermediate_size 1407"},
    {"deepseek_v3", kDeepSeekV3},
    {"kimi_k2", kDeepSeekV3},
});

}  // namespace

void add_family_defaults(io::Fields& config, std::span<const std::string> nulls) {
  const auto* const found =
      std::ranges::find(kDefaults, to_lower(config.text({"model_type"})), &Defaults::family);
  if (found == kDefaults.end()) return;
  const io::Fields defaults = io::parse_flags(found->flags);
  for (const auto& [name, value] : defaults.all()) {
    const auto is_this_key = [key = name](std::string_view path) {
      return same_letters(path, key) || same_letters(path, std::string("text_config.").append(key));
    };
    if (!config.has({name}) && std::ranges::none_of(nulls, is_this_key)) config.add(name, value);
  }
}

}  // namespace gemmsmith::workload
