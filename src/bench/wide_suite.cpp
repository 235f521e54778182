#include "bench/wide_suite.hpp"

#include <random>

namespace gemmsmith::bench {
namespace {

constexpr std::int64_t kMostTokens = 8192;

/// A band holds the M from 2^first up to 2^end.
struct Octaves {
  int first, end;
};

constexpr auto kBandOctaves = std::to_array<Octaves>({{0, 6}, {6, 10}, {10, 13}});

/// Uses only integers and the generator's own bits: distributions and `pow` differ between libraries.
std::int64_t below(std::mt19937_64& random, std::int64_t end) {
  return static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(end));
}

std::int64_t draw_tokens(std::mt19937_64& random, Octaves band) {
  const std::int64_t least = std::int64_t{1} << (band.first + below(random, band.end - band.first));
  return least + below(random, 2 * least == kMostTokens ? least + 1 : least);
}

/// One GPU's qkv, o, gate and up, and down of every model.
std::vector<SuiteWeights> all_weights() {
  std::vector<SuiteWeights> all;
  for (const DenseModel& model : kWideModels) {
    const std::int64_t queries = model.heads * model.head_size / model.shards;
    const std::int64_t keys = model.kv_heads * model.head_size / model.shards;
    const std::int64_t mlp = model.mlp / model.shards;
    all.insert(all.end(), {{queries + 2 * keys, model.hidden},
                           {model.hidden, queries},
                           {2 * mlp, model.hidden},
                           {model.hidden, mlp}});
  }
  return all;
}

}  // namespace

std::vector<SuiteShape> wide_suite(std::uint64_t seed, std::size_t count) {
  std::mt19937_64 random(seed);
  std::vector<SuiteWeights> left;
  std::vector<SuiteShape> shapes;
  while (shapes.size() < count) {
    if (left.empty()) left = all_weights();
    const auto drawn = left.begin() + below(random, std::ssize(left));
    for (const Octaves band : kBandOctaves) shapes.push_back({draw_tokens(random, band), drawn->n, drawn->k});
    left.erase(drawn);
  }
  shapes.resize(count);
  return shapes;
}

}  // namespace gemmsmith::bench
