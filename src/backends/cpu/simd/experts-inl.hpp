// The passes of a layer of experts on vectors: the same operations in the same order, with Highway's
// exponential.
#if defined(GEMMSMITH_CPU_EXPERTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_EXPERTS_INL
#undef GEMMSMITH_CPU_EXPERTS_INL
#else
#define GEMMSMITH_CPU_EXPERTS_INL
#endif

#include "backends/cpu/simd/epilogue-inl.hpp"
#include "backends/experts/passes.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

inline void swiglu_slot(const experts::ActivateSums& shared_pass, std::int64_t slot) {
  constexpr int kCount = kLanes<float>;
  // A copy, which the stores cannot alias.
  const experts::ActivateSums pass = shared_pass;
  const std::int32_t row = pass.slots.rows[slot];
  if (row < 0) return;
  const stages::BiasView& bias = pass.bias;
  const std::int64_t bias_row = pass.slots.routing.expert_of(slot) * bias.batch_stride;
  const Floats factor = splat(pass.factor_of(slot));
  const auto linear = [&](std::int64_t at, int count) HWY_ATTR {
    return hn::MulAdd(
        load_floats(pass.sums, DType::f32, row * pass.sums_ld + at, count), factor,
        bias.data == nullptr ? splat(0) : load_floats(bias.data, bias.type, bias_row + at, count));
  };
  const auto& [activation, slope, limit, offset] = pass.formula;
  const stages::OutputView& hidden = pass.hidden;
  for (std::int64_t column = 0; column < hidden.columns; column += kCount) {
    const int count = lanes_within(hidden.columns - column);
    Floats gate;
    Floats up;
    if (pass.column_step == 1) {
      gate = linear(column, count);
      up = linear(column + pass.up_distance, count);
    } else {
      std::array<float, 2 * kCount> pairs{};
      for (int i = 0; i < 2 * count; i += kCount)
        hn::StoreU(linear(2 * column + i, lanes_within(2 * count - i)), kFloats, pairs.data() + i);
      hn::LoadInterleaved2(kFloats, pairs.data(), gate, up);
    }
    gate = hn::IfThenElse(hn::Gt(gate, splat(limit)), splat(limit), gate);
    const Floats value = hn::Mul(hn::Mul(gate, sigmoid(hn::Mul(splat(slope), gate))),
                                 hn::Add(clamp(up, -limit, limit), splat(offset)));
    store_floats(value, hidden.data, hidden.type, hidden.index(0, row, column), count);
  }
}

inline void combine_slots(const experts::CombineSlots& pass, std::int64_t token) {
  struct Term {
    std::int64_t start;
    float factor;
  };
  std::array<Term, kMostSlots> terms;
  std::size_t used = 0;
  for (std::int64_t slot = token * pass.slots.top; slot < (token + 1) * pass.slots.top; ++slot) {
    if (pass.slots.rows[slot] >= 0)
      terms[used++] = {pass.slots.rows[slot] * pass.results_ld, pass.factor_of(slot)};
  }
  const stages::OutputView d = pass.d;
  for (std::int64_t column = 0; column < d.columns; column += kLanes<float>) {
    const int count = lanes_within(d.columns - column);
    Floats sum = splat(0);
    for (const Term& term : std::span(terms.data(), used))
      sum =
          hn::MulAdd(splat(term.factor), load_floats(pass.results, d.type, term.start + column, count), sum);
    store_floats(sum, d.data, d.type, d.index(0, token, column), count);
  }
}

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
