#include "tune/bench_suite.hpp"

#include <array>

#include "core/refuse.hpp"

namespace gemmsmith::tune {
namespace {

struct Weights {
  std::int64_t n, k;
};

constexpr std::array<Weights, 10> kLlmWeights{{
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

}  // namespace

std::vector<SuiteShape> suite_shapes(std::string_view name) {
  if (name != "llm") refuse("there is no suite {}; the suites are: llm", excerpt(name));
  std::vector<SuiteShape> shapes;
  for (const Weights& weights : kLlmWeights) {
    for (const std::int64_t m : kLlmTokens) shapes.push_back({m, weights.n, weights.k});
  }
  return shapes;
}

}  // namespace gemmsmith::tune
