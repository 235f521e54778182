// e^x and erfc in f64, for which these GPUs have no instruction. AMD's device library would make ROCm a
// condition of the build.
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

/// It is precise enough for f32. Near 0 it sums a series of positive terms, and beyond that a continued
/// fraction.
inline double complementary_error(double x) {
  constexpr double kOneOverRootOfPi = 0.56418958354775628695;
  constexpr double kReachOfSeries = 2;
  constexpr int kTerms = 24;
  const double size = __builtin_fabs(x);
  const bool is_near = size < kReachOfSeries;
  double nest = is_near ? 1 : size;
  for (int term = kTerms; term > 0; --term)
    nest = is_near ? 1 + nest * size * size / (term + 0.5) : size + 0.5 * term / nest;
  const double bell = kOneOverRootOfPi * exponential(-size * size);
  const double tail = is_near ? 1 - 2 * size * bell * nest : bell / nest;
  return x < 0 ? 2 - tail : tail;
}

}  // namespace gemmsmith::hip
