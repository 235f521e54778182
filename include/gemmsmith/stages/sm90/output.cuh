// Finished values on their way from registers to D.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/ptx/convert.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/window.cuh"

namespace gemmsmith::stages {

template <Tile T>
class Output {
 public:
  static constexpr int kCount = Window<T>::kCount;
  using Values = float[kCount];

  GEMMSMITH_DEVICE explicit Output(const Block<T>& block) : block_(block), d_(block.params.formula.d) {
    if (block.params.output == OutputPath::tma && threadIdx.x == 0) ptx::prefetch_map(&block.params.d_map);
  }

  /// Shared memory must outlive the stores that read it.
  GEMMSMITH_DEVICE ~Output() {
    if (T.stages_output() && block_.lane == 0) ptx::wait_for_stores();
  }

  /// Windows that wait in shared memory are written over from here on.
  GEMMSMITH_DEVICE void begin_tile() {
    buffer_ = 0;
    wrapped_ = false;
  }

  /// For any type and path.
  GEMMSMITH_DEVICE void store(const Job& job, const Window<T>& window, const Values& values) {
    if (d_.type == DType::f32) return store_words(job, window, values);
    if constexpr (T.loop().writes_fp8) {
      if (is_fp8(d_.type)) return store_fp8(job, window, values);
    }
    if (T.stages_output() && block_.params.output == OutputPath::tma)
      return store_by_tma(job, window, values);
    if constexpr (T.swapped) {
      store_halves(job, window, values);
    } else {
      store_by_rows(job, window, values);
    }
  }

  /// For `OutputPath::tma`. The store runs on while the warp starts its next tile.
  GEMMSMITH_DEVICE void store_by_tma(const Job& job, const Window<T>& window, const Values& values) {
    // A box would reach into the next group.
    if (T.grouped && block_.tokens_left(job, window.corner_token) < (T.swapped ? kWidth : 16))
      return store_halves(job, window, values);
    const std::uint32_t batch = T.grouped && d_.batch_stride == 0 ? 0 : job.work.batch;
    const std::uint32_t buffers = block_.params.shared.windows_per_warp;
    if (wrapped_ && buffers > 1) {
      ptx::wait_for_stores<1>();
    } else if (buffer_ == 0) {
      ptx::wait_for_stores();
    }
    __syncwarp();
    const std::uint32_t staged = stage(values);
    ptx::publish_to_tma();
    __syncwarp();
    if (block_.lane == 0) {
      ptx::store_box(&block_.params.d_map,
                     {job.line + window.corner_line, job.token + window.corner_token, 0, batch},
                     block_.address(staged), block_.params.d_policy);
    }
    if (++buffer_ == buffers) {
      buffer_ = 0;
      wrapped_ = true;
    }
  }

  /// For 16-bit types, straight from the registers.
  GEMMSMITH_DEVICE void store_halves(const Job& job, const Window<T>& window, const Values& values) const {
    std::uint32_t pairs[kCount / 2];
    pack(values, pairs);
    for_each<std::uint16_t>(job, window,
                            [&](int i, std::uint16_t& to) { to = pairs[i / 2] >> (i % 2 * 16); });
  }

  /// For f32 and i32. Four lanes fill a 32-byte sector, so shared memory would add nothing.
  template <typename Word>
  GEMMSMITH_DEVICE void store_words(const Job& job, const Window<T>& window,
                                    const Word (&values)[kCount]) const {
    const auto bits = [&](int i) { return ptx::bits_of_sum(values[i]); };
    if (!T.swapped && block_.params.paired_output) {
      for_each<std::uint32_t, 2>(job, window, [&](int i, std::uint32_t& to) {
        reinterpret_cast<uint2&>(to) = {bits(i), bits(i + 1)};
      });
    } else {
      for_each<std::uint32_t>(job, window, [&](int i, std::uint32_t& to) { to = bits(i); });
    }
  }

 private:
  static constexpr int kWidth = T.window();
  static constexpr int kWindowBytes = T.window_bytes();

  template <typename Element, int Stride = 1, typename Visit>
  GEMMSMITH_DEVICE void for_each(const Job& job, const Window<T>& window, Visit visit) const {
    const std::uint32_t token = job.token + window.token;
    const std::uint32_t line = job.line + window.line;
    Window<T>::template for_each<Stride>(
        static_cast<Element*>(d_.data) + d_.index(job.work.batch, token, line), d_.ld,
        block_.tokens_left(job, window.token), static_cast<int>(d_.columns - line), visit);
  }

  GEMMSMITH_DEVICE void pack(const Values& values, std::uint32_t (&pairs)[kCount / 2]) const {
    if (d_.type == DType::bf16) {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) pairs[i / 2] = ptx::pack_bf16(values[i], values[i + 1]);
    } else {
#pragma unroll
      for (int i = 0; i < kCount; i += 2) pairs[i / 2] = ptx::pack_f16(values[i], values[i + 1]);
    }
  }

  /// Where 16 bytes of a token lie in a staged window. Windows of 64 or 128 bytes are swizzled as TMA
  /// expects.
  GEMMSMITH_DEVICE static std::uint32_t staged_offset(std::uint32_t token, std::uint32_t octet) {
    if (T.swapped) return token * 32 + octet * 16;
    return token * kWidth * 2 + (kWidth % 32 == 0 ? octet ^ (token % 8 * kWidth / 64) : octet) * 16;
  }

  /// Rounds to 16 bits and writes the window to shared memory, token by token. Returns where.
  GEMMSMITH_DEVICE std::uint32_t stage(const Values& values) const {
    const SharedLayout& shared = block_.params.shared;
    const std::uint32_t staged =
        shared.windows + (block_.warp * shared.windows_per_warp + buffer_) * kWindowBytes;
    const std::uint32_t lane = block_.lane;
    std::uint32_t pairs[kCount / 2];
    pack(values, pairs);
#pragma unroll
    for (int i = 0; i < kWidth / 16; ++i) {
      const std::uint32_t offset = T.swapped ? staged_offset(16 * i + lane / 16 * 8 + lane % 8, lane / 8 % 2)
                                             : staged_offset(lane % 16, 2 * i + lane / 16);
      ptx::store_matrices<T.swapped>(block_.address(staged + offset), &pairs[4 * i]);
    }
    return staged;
  }

  /// For a D that TMA cannot address: the warp writes 64 contiguous bytes at a time.
  GEMMSMITH_DEVICE void store_by_rows(const Job& job, const Window<T>& window, const Values& values) const {
    __syncwarp();
    const std::uint32_t staged = stage(values);
    __syncwarp();
    const std::uint32_t token = job.token + window.corner_token;
    const int tokens_left = block_.tokens_left(job, window.corner_token);
#pragma unroll 1
    for (std::uint32_t column = block_.lane; column < kWidth; column += 32) {
      const std::uint32_t line = job.line + window.corner_line + column;
      if (line >= d_.columns) break;
      std::uint16_t* to = static_cast<std::uint16_t*>(d_.data) + d_.index(job.work.batch, token, line);
      std::uint16_t codes[16];
#pragma unroll
      for (int row = 0; row < 16; ++row) {
        codes[row] =
            block_.template pointer<std::uint16_t>(staged + staged_offset(row, column / 8))[column % 8];
      }
#pragma unroll
      for (int row = 0; row < 16; ++row, to += d_.ld) {
        if (row < tokens_left) *to = codes[row];
      }
    }
  }

  GEMMSMITH_DEVICE void store_fp8(const Job& job, const Window<T>& window, const Values& values) const {
    std::uint16_t pairs[kCount / 2];
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      pairs[i / 2] = d_.type == DType::e4m3 ? ptx::pack_e4m3(values[i], values[i + 1])
                                            : ptx::pack_e5m2(values[i], values[i + 1]);
    }
    for_each<std::uint8_t>(job, window, [&](int i, std::uint8_t& to) { to = pairs[i / 2] >> (i % 2 * 8); });
  }

  const Block<T>& block_;
  const OutputView& d_;
  std::uint32_t buffer_ = 0;
  bool wrapped_ = false;
};

}  // namespace gemmsmith::stages
