// The formula applied to a warp's finished sums, window by window, in the order that formula.hpp fixes.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "gemmsmith/stages/ptx/wgmma.cuh"
#include "gemmsmith/stages/sm90/addend.cuh"
#include "gemmsmith/stages/sm90/held_windows.cuh"
#include "gemmsmith/stages/sm90/output.cuh"
#include "gemmsmith/stages/sm90/terms.cuh"

namespace gemmsmith::stages {

/// Stands in for a step of the caller's own.
struct Unchanged {
  GEMMSMITH_DEVICE float operator()(float value, std::uint32_t /*batch*/, std::uint32_t /*token*/,
                                    std::uint32_t /*line*/) const {
    return value;
  }
};

template <Tile T>
class TileEpilogue {
 public:
  GEMMSMITH_DEVICE explicit TileEpilogue(const Block<T>& block)
      : block_(block), formula_(block.params.formula), output_(block) {}

  /// Every consumer warp calls this for every job; `finished` is what `reduce` returned. `last_step` maps
  /// each value just before it is rounded, including those beyond the edges of D, which are then dropped.
  template <typename Step = Unchanged>
  GEMMSMITH_DEVICE void run(const Job& job, Sums<T>& sums, bool finished, Step last_step = {}) {
    static_cast<void>(run_holding<0>(job, sums, finished, false, last_step));
  }

  /// If it `may_hold`, it can leave windows to the caller, who stores them before the next job's turn.
  template <int Held, typename Step = Unchanged>
  [[nodiscard]] GEMMSMITH_DEVICE HeldWindows<T, Held> run_holding(const Job& job, Sums<T>& sums,
                                                                  bool finished, bool may_hold,
                                                                  Step last_step = {}) {
    if (block_.params.has_terms) apply_terms(block_, sums, phase_);
    phase_ ^= 1;
    if (adds_c_at_once()) Addend<T>(block_, sums).add(finished);
    const auto held = finished ? finish<Held>(job, sums, may_hold, last_step) : HeldWindows<T, Held>{};
    // Without this meeting point, ptxas takes the loop over the jobs out of the uniform registers.
    __syncwarp();
    return held;
  }

  /// It stands in for `run` in a warp that has no sums.
  GEMMSMITH_DEVICE void skip() {
    if (block_.params.has_terms) {
      ptx::wait(block_.terms_full(), phase_);
      ptx::arrive(block_.terms_empty());
    }
    phase_ ^= 1;
  }

 private:
  static constexpr int kCount = Window<T>::kCount;
  static constexpr int kToUp = Window<T>::kToUp;
  using Values = float[kCount];
  using Sum = typename Sums<T>::Value;
  using Raw = Sum[kCount];

  /// The windows of an ungated tile end here, and those of a gated one at `kEnd`.
  static constexpr int kPlainEnd = Window<T>::kPerWarp;
  static constexpr int kEnd = Window<T>::kEnd;

  [[nodiscard]] GEMMSMITH_DEVICE bool adds_c_at_once() const {
    return !T.grouped && block_.params.addend_steps != 0;
  }

  template <int Held, typename Step>
  GEMMSMITH_DEVICE HeldWindows<T, Held> finish(const Job& job, Sums<T>& sums, bool may_hold, Step last_step) {
    if (!block_.params.simple) {
      run_in_full(job, sums, last_step);
    } else if (block_.gated()) {
      run_simple<T.can_gate(), 0>(job, sums, last_step);
    } else if (Held > 0 && may_hold) {
      return run_simple<false, Held>(job, sums, last_step);
    } else {
      run_simple<false, 0>(job, sums, last_step);
    }
    return {};
  }

  /// A jump is likely to miss the instruction cache, so the common cases run straight through.
  template <bool Gated, int Held, typename Step>
  GEMMSMITH_DEVICE HeldWindows<T, Held> run_simple(const Job& job, Sums<T>& sums, Step last_step) {
    HeldWindows<T, Held> held{.target = {block_, job}, .left = Held};
    formula_.d.type == DType::f16 ? store_windows<Gated, DType::f16>(job, sums, last_step, held)
                                  : store_windows<Gated, DType::bf16>(job, sums, last_step, held);
    return held;
  }

  template <bool Gated, DType Type, typename Step, int Held>
  GEMMSMITH_DEVICE void store_windows(const Job& job, Sums<T>& sums, Step last_step,
                                      HeldWindows<T, Held>& held) {
    constexpr int kFirst = Gated ? Window<T>::kFirstGated : 0;
#pragma unroll
    for (int index = kFirst; index < (Gated ? kEnd : kPlainEnd); ++index) {
      if constexpr (Gated) {
        if ((index - kFirst) / kToUp % 2 == 1) continue;
      }
      const Window<T> window(block_, index);
      if (T.grouped && window.corner_token >= job.tokens) continue;
      Values values;
      map(values, [&](int i, float) { return sums.value(Window<T>::first_sum(index) + i); });
      if constexpr (Gated) {
        map(values, [&](int i, float gate) {
          const float up = sums.value(Window<T>::first_sum(index + kToUp) + i);
          return T.grouped ? block_.params.hidden.swiglu(gate, up) : swish(gate) * up;
        });
      }
      apply_step(job, window, values, last_step);
      const auto pairs = Output<T>::template pack<Type>(values);
      if (Held > 0 && index >= held.kFirst) {
        held.pairs[index - held.kFirst] = pairs;
      } else if constexpr (T.stages_output()) {
        if (!block_.trims_off(window.column)) held.target.store(block_, window, pairs);
      } else {
        output_.store_halves(job, window, pairs);
      }
    }
  }

  /// A loop, which keeps the code short enough for the instruction cache and the compiler.
  template <typename Step>
  GEMMSMITH_DEVICE void run_in_full(const Job& job, Sums<T>& sums, Step last_step) {
    const bool gated = block_.gated();
#pragma unroll 1
    for (int index = 0; index < kEnd; ++index) {
      if (Window<T>::kGatesApart && gated != (index >= kPlainEnd)) continue;
      const Window<T> window(block_, index);
      if (block_.tokens_left(job, window.corner_token) <= 0 || (gated && window.corner_line >= T.n / 2))
        continue;
      Raw raw;
      select(sums, index, raw);
      if constexpr (T.loop().integer_sums) {
        if (formula_.d.type == DType::i32) {
          store_integers(job, window, raw);
          continue;
        }
      }
      Values values;
      map(values, [&](int i, float) { return std::bit_cast<float>(raw[i]); });
      const bool makes_hidden = T.grouped && block_.params.makes_hidden;
      const bool adds_c = !T.grouped && formula_.c.data != nullptr && !adds_c_at_once();
      if (adds_c && !formula_.c_is_last) add_c(job, window, values);
      if (!makes_hidden) activate(values);
      Values up = {};
      if (gated) {
        select(sums, index + kToUp, raw);
        map(up, [&](int i, float) { return std::bit_cast<float>(raw[i]); });
        if (!makes_hidden) map(values, [&](int i, float gate) { return gate * up[i]; });
      }
      if (makes_hidden)
        block_.params.hidden.with_function([&](auto function) { map_in_turns(values, up, function); });
      if (adds_c && formula_.c_is_last) add_c(job, window, values);
      if (formula_.d_scale != nullptr)
        map(values, [scale = *formula_.d_scale](int, float x) { return x * scale; });
      apply_step(job, window, values, last_step);
      output_.store(job, window, values);
    }
  }

  /// Registers cannot be indexed, so this branches to the right set of moves.
  template <int Index = 0>
  GEMMSMITH_DEVICE static void select(Sums<T>& sums, int index, Raw& raw) {
    if constexpr (Index + 1 < kEnd) {
      if (index != Index) return select<Index + 1>(sums, index, raw);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) raw[i] = sums[Window<T>::first_sum(Index) + i];
    ptx::pin(raw);
  }

  template <typename Function>
  GEMMSMITH_DEVICE static void map(Values& values, Function function) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values[i] = function(i, values[i]);
  }

  GEMMSMITH_DEVICE void add_c(const Job& job, const Window<T>& window, Values& values) const {
    const InputView& c = formula_.c;
    const std::uint32_t token = job.token + window.token;
    const std::uint32_t line = job.line + window.line;
    const std::int64_t first = job.work.batch * c.batch_stride + token * c.row_stride + line;
    const auto tokens_left = block_.tokens_left(job, window.token);
    const auto lines_left = block_.lines_left(job, window.line);
    std::uint32_t words[kCount] = {};
    const auto load = [&](const auto* data) {
      Window<T>::for_each(data + first, c.row_stride, tokens_left, lines_left,
                          [&](int i, auto word) { words[i] = word; });
    };
    c.type == DType::f32 ? load(static_cast<const std::uint32_t*>(c.data))
                         : load(static_cast<const std::uint16_t*>(c.data));
    const int shift = c.type == DType::bf16 ? 16 : 0;
    map(values, [&](int i, float value) {
      return fmaf(formula_.beta,
                  c.type == DType::f16 ? decode_f16(words[i]) : __uint_as_float(words[i] << shift), value);
    });
  }

  GEMMSMITH_DEVICE void activate(Values& values) const {
    if (formula_.activation == Activation::none) return;
    Values unused = {};
    formula_.with_activation(
        [&](auto function) { map_in_turns(values, unused, [&](float x, float) { return function(x); }); });
  }

  /// A long function takes half of a wide window at a time, which spares registers and code.
  GEMMSMITH_DEVICE static void map_in_turns(Values& values, Values& others, auto function) {
    constexpr int kHalf = kCount / 2;
#pragma unroll(kCount > 16 ? 1 : 2)
    for (int turn = 0; turn < 2; ++turn) {
#pragma unroll
      for (int i = 0; i < kHalf; ++i) {
        values[i] = std::exchange(values[kHalf + i], function(values[i], others[i]));
        others[i] = others[kHalf + i];
      }
    }
  }

  template <typename Step>
  GEMMSMITH_DEVICE static void apply_step(const Job& job, const Window<T>& window, Values& values,
                                          Step step) {
    map(values, [&](int i, float value) {
      return step(value, job.work.batch, job.token + window.token + Window<T>::token_of(i),
                  job.line + window.line + Window<T>::line_of(i));
    });
  }

  /// A float would round sums above 2^24.
  GEMMSMITH_DEVICE void store_integers(const Job& job, const Window<T>& window, Raw& raw) const {
    const double alpha = block_.params.exact_alpha;
    if (alpha != 1) {
#pragma unroll
      for (int& sum : raw) sum = __double2int_rn(alpha * sum);
    }
    output_.store_words(job, window, raw);
  }

  const Block<T>& block_;
  const Formula<float>& formula_;
  Output<T> output_;
  std::uint32_t phase_ = 0;
};

}  // namespace gemmsmith::stages
