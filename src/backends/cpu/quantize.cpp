#include "backends/cpu/quantize.hpp"

#include <algorithm>
#include <vector>

#include "backends/cpu/parallel.hpp"

namespace gemmsmith::cpu {

void quantize(const Quantizer& quantizer, int threads) {
  constexpr std::int64_t kWorthThreads = 16384;
  const int team = quantizer.lines * quantizer.k >= kWorthThreads ? threads : 1;
  const std::int64_t blocks = quantizer.blocks();
  const auto share_of = [&](std::int64_t part) {
    return std::pair(blocks * part / team, blocks * (part + 1) / team);
  };
  if (quantizer.measures_tensor()) {
    std::vector<std::uint32_t> of_part(team);
    parallel_for(team, team, [&](std::int64_t part, int /*thread*/) {
      std::uint32_t largest = 0;
      for (auto [block, end] = share_of(part); block < end; ++block)
        largest = std::max(largest, quantizer.largest_in({block}));
      of_part[part] = largest;
    });
    *quantizer.tensor_scale = quantizer.tensor_scale_for(std::ranges::max(of_part));
  }
  parallel_for(team, team, [&](std::int64_t part, int /*thread*/) {
    for (auto [block, end] = share_of(part); block < end; ++block)
      quantizer.encode({block}, quantizer.kind == Scaling::tensor ? 0 : quantizer.largest_in({block}));
  });
}

}  // namespace gemmsmith::cpu
