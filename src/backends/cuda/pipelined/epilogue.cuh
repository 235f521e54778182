// From a window of finished sums to D.
#pragma once

#include "backends/cuda/pipelined/window.cuh"
#include "gemmsmith/stages/ptx/convert.cuh"

namespace gemmsmith::cuda::pipelined {

/// It takes any types and alignment. All kernels share its code.
inline __device__ __noinline__ void store_element(const stages::Formula<float>& formula, std::uint32_t batch,
                                                  int row, int column, float sum, float up_sum) {
  formula.store(batch, row, column, sum, up_sum);
}

/// A thread finishes four columns in each of the tile's two runs, for some neighbouring tokens.
template <Tile T>
class Epilogue {
 public:
  GEMMSMITH_DEVICE Epilogue(const Params& params, const Patch& patch) : params_(params), patch_(patch) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Run run = patch.columns(params, i);
      runs_[i] = {run.first + column(), run.count - column()};
    }
  }

  /// Draws the terms that come from DRAM into L2.
  GEMMSMITH_DEVICE void prefetch() const {
    if (thread_ >= kRowThreads) return;
#pragma unroll
    for (const Run& run : runs_) {
      if (run.count <= 0) continue;
      const stages::ScaleView& scales = formula_.b_scale;
      const stages::BiasView& bias = formula_.bias;
      if (scales.stride != 0)
        ptx::prefetch_line(scales.data + patch_.batch * scales.batch_stride + run.first);
      if (bias.data != nullptr) {
        ptx::prefetch_line(static_cast<const std::uint16_t*>(bias.data) +
                           (patch_.batch * bias.batch_stride + run.first) *
                               (bias.type == DType::f32 ? 2 : 1));
      }
    }
  }

  GEMMSMITH_DEVICE void store(const Window<T>& window) const {
    const int each = stages::ceil_div(window.rows(), T.threads() / kRowThreads);
    const int first = thread_ / kRowThreads * each;
    const int end = min(first + each, window.rows());
    if (runs_[0].count <= 0 || first >= end) return;
    if (params_.in_quads) return store_quads(window, first, end);
#pragma unroll 1
    for (int i = 8 * first; i < 8 * end; ++i) {
      const int row = i / 8;
      const int second = i / 4 % 2;
      const Run run = second != 0 ? runs_[1] : runs_[0];
      if (i % 4 >= run.count || (second != 0 && formula_.gated())) continue;
      const auto sum = [&](int in_run) {
        const int place = column() + in_run * T.n / 2;
        return static_cast<float>(window.quad(row, place).at[i % 4]);
      };
      store_element(formula_, patch_.batch, token(window, row), run.first + i % 4, sum(second), sum(1));
    }
  }

 private:
  static constexpr int kRowThreads = T.n / 8;
  using Values = float[2][4];
  using Addends = uint2[2];

  [[nodiscard]] GEMMSMITH_DEVICE int column() const { return thread_ % kRowThreads * 4; }
  [[nodiscard]] GEMMSMITH_DEVICE int token(const Window<T>& window, int row) const {
    return patch_.tokens.first + window.first_row() + row;
  }

  /// It keeps the formula's order of operations. A row's C is loaded while the row before is finished.
  GEMMSMITH_DEVICE void store_quads(const Window<T>& window, int first, int end) const {
    Addends next = {};
    load_addends(next, token(window, first));
    Values scales;
    Values biases;
    load_terms(scales, biases);
    if (params_.is_bare) return store_bare(window, first, end, scales, biases);
#pragma unroll 1
    for (int row = first; row < end; ++row) {
      const Addends addends = {next[0], next[1]};
      if (row + 1 < end) load_addends(next, token(window, row + 1));
      Values values;
      read(values, window, row, scales, biases);
      if (!formula_.c_is_last) add(values, addends);
      if (formula_.activation != Activation::none) activate(values);
      if (formula_.c_is_last) add(values, addends);
      write(values[0], token(window, row), runs_[0].first);
      if (runs_[1].count > 0 && !formula_.gated()) write(values[1], token(window, row), runs_[1].first);
    }
  }

  /// The usual epilogue has a loop without branches, in which the rows overlap.
  GEMMSMITH_DEVICE void store_bare(const Window<T>& window, int first, int end, const Values& scales,
                                   const Values& biases) const {
    const stages::OutputView& d = formula_.d;
    auto* to =
        static_cast<std::uint16_t*>(d.data) + d.index(patch_.batch, token(window, first), runs_[0].first);
#pragma unroll 2
    for (int row = first; row < end; ++row, to += d.ld) {
      Values values;
      read(values, window, row, scales, biases);
      *reinterpret_cast<uint2*>(to) = pack(values[0]);
      if (runs_[1].count > 0) *reinterpret_cast<uint2*>(to + T.n / 2) = pack(values[1]);
    }
  }

  GEMMSMITH_DEVICE void read(Values& values, const Window<T>& window, int row, const Values& scales,
                             const Values& biases) const {
    const float factor = formula_.row_factor(patch_.batch, token(window, row));
#pragma unroll
    for (int run = 0; run < 2; ++run) {
      const Quad<Sum<T>> sums = window.quad(row, column() + run * T.n / 2);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        values[run][i] = std::fma(static_cast<float>(sums.at[i]) * factor, scales[run][i], biases[run][i]);
    }
  }

  [[nodiscard]] GEMMSMITH_DEVICE uint2 pack(const float (&values)[4]) const {
    const auto& [x, y, z, w] = values;
    return formula_.d.type == DType::f16 ? uint2{ptx::pack_f16(x, y), ptx::pack_f16(z, w)}
                                         : uint2{ptx::pack_bf16(x, y), ptx::pack_bf16(z, w)};
  }

  GEMMSMITH_DEVICE void load_terms(Values& scales, Values& biases) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      scales[i / 4][i % 4] = 1;
      biases[i / 4][i % 4] = 0;
    }
    if (formula_.b_scale.data == nullptr && formula_.bias.data == nullptr) return;
#pragma unroll
    for (int run = 0; run < 2; ++run) {
      const int first = runs_[run].count > 0 ? runs_[run].first : runs_[0].first;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        scales[run][i] = formula_.b_scale.at(patch_.batch, first + i);
        biases[run][i] = formula_.bias.at(patch_.batch, first + i);
      }
    }
  }

  GEMMSMITH_DEVICE void load_addends(Addends& to, int row) const {
    const stages::InputView& c = formula_.c;
    if (c.data == nullptr) return;
    const auto* const from = static_cast<const std::uint16_t*>(c.data) + c.index(patch_.batch, row, 0);
    to[0] = *reinterpret_cast<const uint2*>(from + runs_[0].first);
    if (runs_[1].count > 0 && !(formula_.gated() && formula_.c_is_last))
      to[1] = *reinterpret_cast<const uint2*>(from + runs_[1].first);
  }

  GEMMSMITH_DEVICE void add(Values& values, const Addends& addends) const {
    if (formula_.c.data == nullptr) return;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const auto code =
          static_cast<std::uint16_t>((i % 4 < 2 ? addends[i / 4].x : addends[i / 4].y) >> i % 2 * 16);
      const float addend =
          formula_.c.type == DType::f16 ? stages::decode_f16(code) : stages::decode_bf16(code);
      values[i / 4][i % 4] = std::fma(formula_.beta, addend, values[i / 4][i % 4]);
    }
  }

  GEMMSMITH_DEVICE void activate(Values& values) const {
    formula_.with_activation([&](auto function) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        values[0][i] = function(values[0][i]) * (formula_.gated() ? values[1][i] : 1);
        values[1][i] = function(values[1][i]);
      }
    });
  }

  GEMMSMITH_DEVICE void write(const float (&values)[4], int row, int first) const {
    const stages::OutputView& d = formula_.d;
    const std::int64_t index = d.index(patch_.batch, row, first);
    const auto& [x, y, z, w] = values;
    if (d.type == DType::f32) {
      *reinterpret_cast<Quad<float>*>(static_cast<float*>(d.data) + index) = {x, y, z, w};
    } else {
      *reinterpret_cast<uint2*>(static_cast<std::uint16_t*>(d.data) + index) = pack(values);
    }
  }

  const Params& params_;
  const stages::Formula<float>& formula_ = params_.formula;
  const Patch& patch_;
  const int thread_ = ptx::late_thread();
  Run runs_[2];  ///< They start at this thread's column.
};

}  // namespace gemmsmith::cuda::pipelined
