// The scales that apply inside the main loop. They go from global memory straight into registers, a step
// ahead of their use, so they may have any strides. Each lane fetches those of one line, and the warp
// shuffles them.
#pragma once

#include "backends/cuda/pipelined/formats.cuh"

namespace gemmsmith::cuda::pipelined {

/// Where the scales of a lane's line lie. Lines beyond N repeat the last, and so do columns beyond K.
template <Tile T>
class ScaleRow {
 public:
  GEMMSMITH_DEVICE ScaleRow(const Params& params, const Patch& patch) : scales_(params.line_scales) {
    static_assert(T.slabs() == 2);
    const int place = Warp<T>::first_line() + Warp<T>::lane();
    const Run run = place < T.n / 2 ? patch.columns(params, 0) : patch.columns(params, 1);
    const std::int64_t line = params.scale_lines(run.first + min(place % (T.n / 2), run.count - 1));
    start_ = patch.batch * scales_.batch_stride + (line >> scales_.line_shift) * scales_.line_stride;
  }

  GEMMSMITH_DEVICE void prefetch(std::uint32_t panel) const {
    if (scales_.data == nullptr) return;
    const int columns = T.math == Math::nvfp4 ? 8 : 1 << scales_.panel_shift;
    ptx::prefetch_line(at(scales_.data, bits_of(scales_.type) / 8, columns * panel));
  }

 protected:
  [[nodiscard]] GEMMSMITH_DEVICE const std::uint8_t* at(const void* data, int bytes,
                                                        std::uint32_t column) const {
    return ptx::skip_bytes(static_cast<const std::uint8_t*>(data) + start_ * bytes,
                           min(column, scales_.last_column), scales_.column_stride * bytes);
  }

  const stages::LineScales& scales_;

 private:
  std::int64_t start_;
};

/// 8-bit weights have one scale in a panel at most.
template <Tile T>
class PanelScale : public ScaleRow<T> {
 public:
  using ScaleRow<T>::ScaleRow;

  GEMMSMITH_DEVICE void load(std::uint32_t panel) {
    if (this->scales_.data == nullptr) return;
    const bool wide = this->scales_.type == DType::f32;
    const std::uint8_t* const from = this->at(this->scales_.data, wide ? 4 : 2, panel);
    ptx::load(code_, from, wide);
    ptx::load_narrow<2>(code_, from, !wide);
  }

  template <Form, int Slices>
  GEMMSMITH_DEVICE void take(std::uint32_t (&words)[Slices]) const {
#pragma unroll
    for (std::uint32_t& word : words)
      word = stages::bits_from_float(stages::decode_scale(code_, this->scales_.type));
  }

 private:
  std::uint32_t code_ = stages::bits_from_float(1);
};

/// INT4 has one, two or four groups in a panel. Only the first slice of a group loads.
template <Tile T>
class GroupScales : public ScaleRow<T> {
 public:
  GEMMSMITH_DEVICE GroupScales(const Params& params, const Patch& patch) : ScaleRow<T>(params, patch) {
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      codes_[slice] =
          params.form.f16 ? stages::Format<Math::int4, true>::kOne : stages::Format<Math::int4, false>::kOne;
      zero_points_[slice] = kDefaultZeroPoint;
    }
  }

  GEMMSMITH_DEVICE void load(std::uint32_t panel) {
    const stages::LineScales& scales = this->scales_;
    load(panel << scales.panel_shift, 0);
    if (scales.panel_shift == 0) return;
    load((2 * panel + 1) << (scales.panel_shift - 1), 2);
    if (scales.panel_shift == 1) return;
    load(4 * panel + 1, 1);
    load(4 * panel + 3, 3);
  }

  template <Form F>
  GEMMSMITH_DEVICE void take(std::uint32_t (&words)[4]) const {
    const auto word = [&](int slice) {
      return stages::Format<Math::int4, F.f16>::word(codes_[slice], zero_points_[slice]);
    };
    words[0] = words[1] = words[2] = words[3] = word(0);
    if (this->scales_.panel_shift == 0) return;
    words[2] = words[3] = word(2);
    if (this->scales_.panel_shift == 1) return;
    words[1] = word(1);
    words[3] = word(3);
  }

 private:
  GEMMSMITH_DEVICE void load(std::uint32_t column, int slice) {
    const stages::LineScales& scales = this->scales_;
    ptx::load_narrow<2>(codes_[slice], this->at(scales.data, 2, column), scales.data != nullptr);
    if (scales.zero_points != nullptr)
      ptx::load_narrow<1>(zero_points_[slice], this->at(scales.zero_points, 1, column), true);
  }

  std::uint32_t codes_[4];
  std::uint32_t zero_points_[4];
};

/// MXFP4 has a byte for each slice, and NVFP4 two. Those that do not lie in whole words are waited for at
/// once.
template <Tile T>
class ByteScales : public ScaleRow<T> {
 public:
  using ScaleRow<T>::ScaleRow;

  GEMMSMITH_DEVICE void load(std::uint32_t panel) {
    const stages::LineScales& scales = this->scales_;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const std::uint32_t column = 4 * (kWords * panel + i);
      if (scales.in_quads) {
        ptx::load(codes_[i], this->at(scales.data, 1, column), column <= scales.last_column);
        continue;
      }
      codes_[i] = 0;
#pragma unroll
      for (int byte = 0; byte < 4; ++byte)
        codes_[i] |= *this->at(scales.data, 1, column + byte) * 1U << 8 * byte;
    }
  }

  template <Form F>
  GEMMSMITH_DEVICE void take(std::uint32_t (&words)[4]) const {
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      if constexpr (T.math == Math::nvfp4) {
        words[slice] = stages::Format<Math::nvfp4, F.f16>::word(codes_[slice / 2] >> slice % 2 * 16);
      } else {
        words[slice] = stages::bits_from_float(stages::decode_e8m0(codes_[0] >> 8 * slice));
      }
    }
  }

 private:
  static constexpr int kWords = T.math == Math::nvfp4 ? 2 : 1;

  std::uint32_t codes_[kWords] = {};
};

template <Tile T>
using WeightScales =
    std::conditional_t<T.weight_bytes() == stages::kPanelBytes, PanelScale<T>,
                       std::conditional_t<T.math == Math::int4, GroupScales<T>, ByteScales<T>>>;

/// The block scales of FP8 tokens. Other tokens have none, and then this is no code.
template <Tile T>
class TokenScales {
 public:
  GEMMSMITH_DEVICE TokenScales(const Params& params, const Patch& patch) : params_(params), patch_(patch) {
#pragma unroll
    for (std::uint32_t& code : next_) code = stages::bits_from_float(1);
  }

  GEMMSMITH_DEVICE void load(std::uint32_t panel) {
    const stages::InputView& scales = params_.token_scales;
    if (scales.data == nullptr) return;
#pragma unroll
    for (int i = 0; i < kWords && T.loop().promotes; ++i) {
      const int token = min(Warp<T>::first_token() + 32 * i + Warp<T>::lane(), patch_.tokens.count - 1);
      const std::int64_t index = scales.index(patch_.batch, patch_.tokens.first + token,
                                              min(panel, params_.line_scales.last_column));
      ptx::load(next_[i], static_cast<const float*>(scales.data) + index);
    }
  }

  /// Makes the scales that were loaded last the current ones.
  GEMMSMITH_DEVICE void take() {
#pragma unroll
    for (int i = 0; i < kWords; ++i) current_[i] = next_[i];
  }

  /// The scale of this lane's first or second token in an octet.
  [[nodiscard]] GEMMSMITH_DEVICE float of(int octet, int second) const {
    if (!T.loop().promotes) return 1;
    const int lane = octet % 4 * 8 + Warp<T>::lane() % 4 * 2 + second;
    return stages::float_from_bits(__shfl_sync(~0U, current_[octet / 4], lane));
  }

 private:
  static constexpr int kWords = stages::ceil_div(T.octets(), 4);

  const Params& params_;
  const Patch& patch_;
  std::uint32_t next_[kWords];
  std::uint32_t current_[kWords] = {};
};

}  // namespace gemmsmith::cuda::pipelined
