#include "workload/models/deployment.hpp"

#include <algorithm>

#include "core/refuse.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

constexpr auto kCallers = std::to_array<std::string_view>({"", "cublas", "transformers", "optimize", "vllm"});

}  // namespace

Caller parse_caller(std::string_view name) {
  const auto* const found = std::ranges::find(kCallers, to_lower(name));
  if (found == kCallers.end())
    refuse("--for is {}, but must be vllm, optimize, cublas or transformers", excerpt(name));
  return static_cast<Caller>(found - kCallers.begin());
}

std::string_view name_of(Caller caller) { return kCallers.at(static_cast<std::size_t>(caller)); }

Storage parse_storage(std::string_view name) {
  for (const auto& [known, scaling] : {std::pair{"int4", Scaling::group128},
                                       {"int4_g64", Scaling::group64},
                                       {"int4_g32", Scaling::group32}}) {
    if (same_letters(name, known))
      return {.precision = Precision::int4_weight, .scaling = scaling, .zero_points = true};
  }
  return {parse_precision(name)};
}

std::vector<std::int64_t> serving_tokens() {
  std::vector<std::int64_t> tokens;
  for (std::int64_t m = 1; m <= 16384; m += m < 8 || m >= 512 ? m : m < 256 ? 8 : 16) tokens.push_back(m);
  return tokens;
}

}  // namespace gemmsmith::workload
