// stages::Formula on vectors: the same operations in the same order, with Highway's exponential.
#if defined(GEMMSMITH_CPU_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_EPILOGUE_INL
#undef GEMMSMITH_CPU_EPILOGUE_INL
#else
#define GEMMSMITH_CPU_EPILOGUE_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/simd/decode-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

using Floats = Vec<float>;
inline constexpr Tag<float> kFloats;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }

HWY_INLINE int lanes_within(std::int64_t count) {
  return static_cast<int>(std::min<std::int64_t>(count, kLanes<float>));
}

HWY_NOINLINE inline Floats load_rare(const void* data, DType type, std::int64_t index, int count) {
  return load_each(data, type, index, count);
}

HWY_NOINLINE inline void store_rare(Floats values, void* data, DType type, std::int64_t index, int count) {
  std::array<float, kLanes<float>> lanes{};
  hn::StoreU(values, kFloats, lanes.data());
  for (int lane = 0; lane < count; ++lane) stages::store_element(data, type, index + lane, lanes[lane]);
}

HWY_INLINE Floats load_floats(const void* data, DType type, std::int64_t index, int count) {
  const auto* run = static_cast<const std::uint8_t*>(data);
  if (count == kLanes<float>) {
    if (type == DType::f32) return hn::LoadU(kFloats, static_cast<const float*>(data) + index);
    if (type == DType::bf16) return load_bf16(run, index);
    if (type == DType::f16) return load_f16(run, index);
  }
  return load_rare(data, type, index, count);
}

HWY_INLINE void store_floats(Floats values, void* data, DType type, std::int64_t index, int count) {
  const hn::Rebind<std::uint16_t, Tag<float>> halves;
  if (count == kLanes<float> && type == DType::f32) {
    hn::StoreU(values, kFloats, static_cast<float*>(data) + index);
  } else if (count == kLanes<float> && type == DType::bf16) {
    const Tag<std::uint32_t> words;
    const auto bits = hn::BitCast(words, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), odd));
    const auto codes =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7FFF), rounded);
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(Tag<std::int32_t>(), codes)), halves,
               static_cast<std::uint16_t*>(data) + index);
#if GEMMSMITH_CPU_AVX
  } else if (count == kLanes<float> && type == DType::f16) {
    const auto codes = hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag<float>>(), values);
    hn::StoreU(hn::BitCast(halves, codes), halves, static_cast<std::uint16_t*>(data) + index);
#endif
  } else {
    store_rare(values, data, type, index, count);
  }
}

HWY_INLINE Floats clamp(Floats x, float low, float high) {
  const Floats capped = hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x);
  return hn::IfThenElse(hn::Lt(capped, splat(low)), splat(low), capped);
}

HWY_INLINE Floats sigmoid(Floats x) {
  // The exponential is only defined on a range, beyond which the result is 0 or 1 already.
  constexpr float kReach = 100;
  const Floats power = hn::Exp(kFloats, hn::Neg(clamp(x, -kReach, kReach)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Div(splat(1), hn::Add(splat(1), power)));
}

HWY_INLINE Floats swish(Floats x) { return hn::Mul(x, sigmoid(x)); }

HWY_INLINE Floats activate(const stages::Formula<float>& formula, Floats x) {
  switch (formula.activation) {
    case Activation::none: return x;
    case Activation::relu: return hn::IfThenZeroElse(hn::Lt(x, splat(0)), x);
    case Activation::clamp: return clamp(x, formula.clamp_min, formula.clamp_max);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::gelu: {
      const Floats cubic = hn::MulAdd(hn::Mul(splat(0.044715F), x), x, splat(1));
      return hn::Mul(x, sigmoid(hn::Mul(hn::Mul(splat(1.5957691216057308F), x), cubic)));
    }
    case Activation::swish:
    case Activation::swiglu: break;
  }
  return swish(x);
}

HWY_INLINE Floats plus_c(const stages::Formula<float>& formula, Floats value, std::int64_t batch,
                         std::int64_t row, std::int64_t column, int count) {
  const stages::InputView& c = formula.c;
  if (c.data == nullptr) return value;
  return hn::MulAdd(splat(formula.beta), load_floats(c.data, c.type, c.index(batch, row, column), count),
                    value);
}

/// Formula::linear for `count` columns. `sums` points at the first one's.
HWY_INLINE Floats linear(const stages::Formula<float>& formula, const TileSums& tile, const float* sums,
                         Floats row_factor, std::int64_t row, std::int64_t column, int count) {
  const auto& [bias, bias_type, bias_batch_stride] = formula.bias;
  const stages::ScaleView& scale = formula.b_scale;
  Floats sum = hn::LoadU(kFloats, sums);
  if (tile.input == DType::i8) sum = hn::ConvertTo(kFloats, hn::BitCast(Tag<std::int32_t>(), sum));
  const Floats factor = scale.stride == 0 ? splat(scale.at(tile.batch, 0))
                                          : load_floats(scale.data, DType::f32,
                                                        tile.batch * scale.batch_stride + column, count);
  const Floats offset = bias == nullptr
                            ? splat(0)
                            : load_floats(bias, bias_type, tile.batch * bias_batch_stride + column, count);
  const Floats value = hn::MulAdd(hn::Mul(sum, row_factor), factor, offset);
  return formula.c_is_last ? value : plus_c(formula, value, tile.batch, row, column, count);
}

inline void finish(const stages::Formula<float>& shared_formula, const TileSums& shared_tile) {
  // Copies, which the stores to D cannot alias.
  const stages::Formula<float> formula = shared_formula;
  const TileSums tile = shared_tile;
  const stages::OutputView& d = formula.d;
  const Floats d_scale = splat(formula.d_scale != nullptr ? *formula.d_scale : 1);
  for (std::int64_t i = 0; i < tile.rows.count; ++i) {
    const std::int64_t row = tile.rows.first + i;
    const Floats row_factor = splat(formula.row_factor(tile.batch, row));
    for (std::int64_t j = 0; j < tile.columns.count; j += kLanes<float>) {
      const std::int64_t column = tile.columns.first + j;
      const int count = lanes_within(tile.columns.count - j);
      Floats value = activate(
          formula, linear(formula, tile, tile.sums.row<float>(i) + j, row_factor, row, column, count));
      if (formula.gated()) {
        const float* up = tile.up_sums.row<float>(i) + j;
        value = hn::Mul(value, linear(formula, tile, up, row_factor, row, column + d.columns, count));
      }
      if (formula.c_is_last) value = plus_c(formula, value, tile.batch, row, column, count);
      store_floats(hn::Mul(value, d_scale), d.data, d.type, d.index(tile.batch, row, column), count);
    }
  }
}

template <typename Sum>
void finish_each(const stages::Formula<double>& formula, const TileSums& tile) {
  const stages::OutputView& d = formula.d;
  const bool bare = formula.alpha == 1 && formula.c.data == nullptr && formula.bias.data == nullptr &&
                    formula.activation == Activation::none && formula.d_scale == nullptr;
  for (std::int64_t i = 0; i < tile.rows.count; ++i) {
    const std::int64_t row = tile.rows.first + i;
    const Sum* sums = tile.sums.row<Sum>(i);
    if (bare) {
      std::copy_n(sums, tile.columns.count,
                  static_cast<Sum*>(d.data) + d.index(tile.batch, row, tile.columns.first));
      continue;
    }
    for (std::int64_t j = 0; j < tile.columns.count; ++j) {
      formula.store(tile.batch, row, tile.columns.first + j, sums[j],
                    formula.gated() ? tile.up_sums.row<Sum>(i)[j] : 0);
    }
  }
}

/// For f64 and i32, where D has the type of the sums and the inputs have no scales.
inline void finish_wide(const stages::Formula<double>& formula, const TileSums& tile) {
  (tile.input == DType::f64 ? finish_each<double> : finish_each<std::int32_t>)(formula, tile);
}

inline void silu_and_mul(DType type, const void* gate, const void* up, void* out, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += kLanes<float>) {
    const int lanes = lanes_within(count - i);
    const Floats product = hn::Mul(swish(load_floats(gate, type, i, lanes)), load_floats(up, type, i, lanes));
    store_floats(product, out, type, i, lanes);
  }
}

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
