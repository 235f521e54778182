#include "backends/cpu/normalize.hpp"

#include "backends/cpu/parallel.hpp"

namespace gemmsmith::cpu {

void normalize(const Normalizer& normalizer, int threads) {
  constexpr std::int64_t kWorthThreads = 16384;
  const stages::OutputView& out = normalizer.out;
  parallel_for(out.rows, out.rows * out.columns >= kWorthThreads ? threads : 1,
               [&](std::int64_t row, int /*thread*/) {
                 // The stores cannot alias a copy, so the compiler takes the types out of the loops.
                 const Normalizer own = normalizer;
                 double squares = 0;
                 for (std::int64_t column = 0; column < own.out.columns; ++column) {
                   const double value = own.gather(row, column);
                   squares += value * value;
                 }
                 const float factor = own.factor(static_cast<float>(squares));
                 for (std::int64_t column = 0; column < own.out.columns; ++column)
                   own.finish(row, column, factor);
               });
}

}  // namespace gemmsmith::cpu
