// Random numbers of tokens over the weights of many models, so that no kernel or rule can be fitted to them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "bench/suite.hpp"

namespace gemmsmith::bench {

/// The sizes in the config of a decoder with a gated MLP.
struct DenseModel {
  std::string_view name;
  std::int64_t hidden, heads, kv_heads, head_size, mlp;
  std::int64_t shards = 1;  ///< The GPUs that share each layer.
};

// clang-format off
/// None of them is in the suite `llm`. A change to this list changes the shapes of every seed.
inline constexpr auto kWideModels = std::to_array<DenseModel>({
    {"TinyLlama-1.1B",      2048,  32,  4,  64,  5632},
    {"Llama-2-7B",          4096,  32, 32, 128, 11008},
    {"Llama-2-13B",         5120,  40, 40, 128, 13824},
    {"CodeLlama-34B",       8192,  64,  8, 128, 22016, 2},
    {"Llama-3.1-70B",       8192,  64,  8, 128, 28672, 4},
    {"Llama-3.1-405B",     16384, 128,  8, 128, 53248, 8},
    {"Llama-3.2-1B",        2048,  32,  8,  64,  8192},
    {"Llama-3.2-3B",        3072,  24,  8, 128,  8192},
    {"Mistral-Large-2407", 12288,  96,  8, 128, 28672, 8},
    {"Qwen2.5-0.5B",         896,  14,  2,  64,  4864},
    {"Qwen2.5-1.5B",        1536,  12,  2, 128,  8960},
    {"Qwen2.5-3B",          2048,  16,  2, 128, 11008},
    {"Qwen2.5-7B",          3584,  28,  4, 128, 18944},
    {"Qwen2.5-32B",         5120,  40,  8, 128, 27648, 2},
    {"Qwen2.5-72B",         8192,  64,  8, 128, 29568, 4},
    {"Qwen3-0.6B",          1024,  16,  8, 128,  3072},
    {"Qwen3-1.7B",          2048,  16,  8, 128,  6144},
    {"Qwen3-4B",            2560,  32,  8, 128,  9728},
    {"Qwen3-14B",           5120,  40,  8, 128, 17408},
    {"Gemma-7B",            3072,  16, 16, 256, 24576},
    {"Gemma-2-2B",          2304,   8,  4, 256,  9216},
    {"Gemma-2-9B",          3584,  16,  8, 256, 14336},
    {"Gemma-2-27B",         4608,  32, 16, 128, 36864, 2},
    {"Gemma-3-4B",          2560,   8,  4, 256, 10240},
    {"Gemma-3-12B",         3840,  16,  8, 256, 15360},
    {"Gemma-3-27B",         5376,  32, 16, 128, 21504, 2},
    {"Phi-3-mini",          3072,  32, 32,  96,  8192},
    {"Phi-4",               5120,  40, 10, 128, 17920},
    {"Falcon3-7B",          3072,  12,  4, 256, 23040},
    {"StableLM-3B",         2560,  32, 32,  80,  6912},
});
// clang-format on

/// This many shapes hold each model's four projections once in each band.
inline constexpr std::size_t kWideShapes = kWideModels.size() * 4 * 3;

/// The weights come in a random order, each with one M from every band, so any first part is a fair sample.
/// A larger `count` adds to the shapes of a smaller one, and a seed gives the same shapes on every platform.
std::vector<SuiteShape> wide_suite(std::uint64_t seed, std::size_t count);

}  // namespace gemmsmith::bench
