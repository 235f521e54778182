#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::bench {

struct SuiteWeights {
  std::int64_t n, k;
};

struct SuiteShape {
  std::int64_t m, n, k;

  bool operator==(const SuiteShape&) const = default;
};

/// The projections of three models, from decode to prefill. Shapes with the same weights follow each other.
std::vector<SuiteShape> llm_suite();

/// The routers of mixtures of experts, in decode.
std::vector<SuiteShape> router_suite();

struct ExpertModel {
  ExpertSizes sizes;
  bool like_gpt_oss = false;  ///< It has biases, interleaved rows and a clamp.
};

/// Qwen3-30B-A3B, gpt-oss-20b, DeepSeek-V3 on one of eight GPUs, and Mixtral-8x7B on one of two.
inline constexpr auto kExpertModels = std::to_array<ExpertModel>(
    {{{128, 8, 2048, 768}}, {{32, 4, 2880, 2880}, true}, {{256, 8, 7168, 256}}, {{8, 2, 4096, 7168}}});
inline constexpr auto kExpertTokens = std::to_array<std::int64_t>({1, 8, 32, 128, 512, 4096});

/// Random shapes, the same on every machine of a kind. Every second has M under 128, and one in five an N or
/// a K that is no multiple of 16. A larger `count` adds to the shapes of a smaller one.
std::vector<SuiteShape> selection_suite(DeviceKind device, std::uint64_t seed, std::size_t count);

}  // namespace gemmsmith::bench
