// The passes around grouped products are written once for every device. A pass has `items()`, and a whole
// team calls it for each. A team is a GPU's block or one thread of the CPU, and has these members:
//
//     int thread, threads;
//     std::int32_t* shared;  // One word for each thread.
//     void sync() const;
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::experts {

/// The threads of a GPU's team.
inline constexpr int kTeamThreads = 256;

struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

GEMMSMITH_HD std::int64_t lesser(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

/// This thread's part of `count` things. The parts follow one another in the order of the threads.
template <typename Team>
GEMMSMITH_HD Span share_of(const Team& team, std::int64_t count) {
  const auto each = stages::ceil_div<std::int64_t>(count, team.threads);
  return {lesser(team.thread * each, count), lesser((team.thread + 1) * each, count)};
}

/// Every thread brings a number, and gets those of the first `count` threads folded into one, from 0.
template <typename Team, typename Fold>
GEMMSMITH_HD std::int32_t fold_over(const Team& team, int count, std::int32_t own, Fold fold) {
  team.shared[team.thread] = own;
  team.sync();
  std::int32_t result = 0;
#if defined(__CUDA_ARCH__) || defined(__AMDGCN__)
#pragma unroll 8
#endif
  for (int thread = 0; thread < count; ++thread) result = fold(result, team.shared[thread]);
  team.sync();
  return result;
}

template <typename Team>
GEMMSMITH_HD std::int32_t sum_over(const Team& team, int count, std::int32_t own) {
  return fold_over(team, count, own, [](std::int32_t a, std::int32_t b) { return a + b; });
}

}  // namespace gemmsmith::experts
