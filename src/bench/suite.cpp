#include "bench/suite.hpp"

#include <array>
#include <cmath>
#include <random>
#include <span>

namespace gemmsmith::bench {
namespace {

constexpr std::array<SuiteWeights, 10> kLlmWeights{{
    // Mistral 7B and Qwen3 8B
    {6144, 4096},
    {4096, 4096},
    {28672, 4096},
    {4096, 14336},
    // Qwen3 32B
    {10240, 5120},
    {5120, 8192},
    {51200, 5120},
    {5120, 25600},
    // DeepSeek-V3
    {7168, 2048},
    {2048, 7168},
}};
constexpr std::array<std::int64_t, 9> kLlmTokens{1, 8, 32, 64, 128, 256, 512, 1024, 4096};

constexpr auto kRouterWeights = std::to_array<SuiteWeights>({
    {64, 2048},   // OLMoE
    {128, 2048},  // Qwen3-30B-A3B
    {128, 2880},  // gpt-oss-120b
    {128, 4096},  // Qwen3-235B-A22B
    {256, 3072},  // MiniMax-M2
    {256, 7168},  // DeepSeek-V3
    {384, 7168},  // Kimi K2
    {512, 2048},  // Qwen3-Next
});
constexpr auto kRouterTokens = std::to_array<std::int64_t>({1, 2, 4, 8, 16});

std::vector<SuiteShape> every_pair(std::span<const SuiteWeights> all_weights,
                                   std::span<const std::int64_t> tokens) {
  std::vector<SuiteShape> shapes;
  for (const SuiteWeights& weights : all_weights) {
    for (const std::int64_t m : tokens) shapes.push_back({m, weights.n, weights.k});
  }
  return shapes;
}

/// Uses the generator's own bits, since the standard's distributions differ between libraries.
std::int64_t log_uniform(std::mt19937_64& random, double lowest, double beyond) {
  const double share = std::ldexp(static_cast<double>(random() >> 11), -53);
  return static_cast<std::int64_t>(lowest * std::pow(beyond / lowest, share));
}

}  // namespace

std::vector<SuiteShape> selection_suite(DeviceKind device, std::uint64_t seed, std::size_t count) {
  // Past these sizes only the peak rates matter, and a sweep takes long.
  const bool is_cpu = device == DeviceKind::cpu;
  const std::int64_t most_products = std::int64_t{1} << (is_cpu ? 30 : 37);
  const std::int64_t most_weights = std::int64_t{1} << (is_cpu ? 24 : 28);
  std::mt19937_64 random(seed);
  std::vector<SuiteShape> shapes;
  while (shapes.size() < count) {
    SuiteShape shape{shapes.size() % 2 == 0 ? log_uniform(random, 1, 128) : log_uniform(random, 128, 8192),
                     128 * log_uniform(random, 4, 400), 128 * log_uniform(random, 4, 200)};
    if (shapes.size() % 5 == 4) {
      std::int64_t& size = random() % 2 == 0 ? shape.n : shape.k;
      size += 1 + static_cast<std::int64_t>(random() % 15);
    }
    if (shape.n * shape.k <= most_weights && shape.m * shape.n * shape.k <= most_products)
      shapes.push_back(shape);
  }
  return shapes;
}

std::vector<SuiteShape> llm_suite() { return every_pair(kLlmWeights, kLlmTokens); }

std::vector<SuiteShape> router_suite() { return every_pair(kRouterWeights, kRouterTokens); }

}  // namespace gemmsmith::bench
