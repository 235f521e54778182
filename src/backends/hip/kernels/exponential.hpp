// e^x in f64, for which these GPUs have no instruction. AMD's device library would make ROCm a condition of
// the build.
#pragma once

namespace gemmsmith::hip {

inline double exponential(double x) {
  constexpr double kLog2OfE = 0x1.71547652b82fep0;
  constexpr double kLn2 = 0x1.62e42fefa39efp-1;
  constexpr double kRestOfLn2 = 0x1.abc9e3b39803fp-56;
  constexpr double kOutOfRange = 800;
  constexpr int kTerms = 14;
  if (__builtin_isnan(x) != 0) return x;
  x = __builtin_fmin(__builtin_fmax(x, -kOutOfRange), kOutOfRange);
  const double twos = __builtin_rint(x * kLog2OfE);
  const double rest = __builtin_fma(-twos, kRestOfLn2, __builtin_fma(-twos, kLn2, x));
  double series = 1;
  for (int term = kTerms; term > 0; --term) series = __builtin_fma(series, rest / term, 1);
  return __builtin_ldexp(series, static_cast<int>(twos));
}

}  // namespace gemmsmith::hip
