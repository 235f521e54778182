// Finished values on their way from registers to D.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/ptx/convert.cuh"
#include "gemmsmith/stages/sm90/staging.cuh"

namespace gemmsmith::stages {

template <Tile T>
class Output {
 public:
  static constexpr int kCount = Window<T>::kCount;
  using Values = float[kCount];
  using Pairs = stages::Pairs<T>;

  GEMMSMITH_DEVICE explicit Output(const Block<T>& block) : block_(block), d_(block.params.formula.d) {}

  /// For any type and path.
  GEMMSMITH_DEVICE void store(const Job& job, const Window<T>& window, const Values& values) const {
    if (d_.type == DType::f32) return store_words(job, window, values);
    if constexpr (T.loop().writes_fp8) {
      if (is_fp8(d_.type)) return store_fp8(job, window, values);
    }
    const Pairs pairs = d_.type == DType::f16 ? pack<DType::f16>(values) : pack<DType::bf16>(values);
    if constexpr (T.stages_output()) {
      if (block_.params.output == OutputPath::octets)
        return OctetStore<T>(block_, job).store(block_, window, pairs);
    }
    if constexpr (T.swapped) {
      store_halves(job, window, pairs);
    } else {
      store_by_rows(job, window, pairs);
    }
  }

  /// For 16-bit types, straight from the registers.
  GEMMSMITH_DEVICE void store_halves(const Job& job, const Window<T>& window, const Pairs& pairs) const {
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

  template <DType Type>
  GEMMSMITH_DEVICE static Pairs pack(const Values& values) {
    Pairs pairs;
#pragma unroll
    for (int i = 0; i < kCount; i += 2)
      pairs[i / 2] = Type == DType::f16 ? ptx::pack_f16(values[i], values[i + 1])
                                        : ptx::pack_bf16(values[i], values[i + 1]);
    return pairs;
  }

 private:
  static constexpr int kWidth = T.window();

  template <typename Element, int Stride = 1, typename Visit>
  GEMMSMITH_DEVICE void for_each(const Job& job, const Window<T>& window, Visit visit) const {
    const std::uint32_t token = job.token + window.token;
    const std::uint32_t line = job.line + window.line;
    Window<T>::template for_each<Stride>(
        static_cast<Element*>(d_.data) + d_.index(job.work.batch, token, line), d_.ld,
        block_.tokens_left(job, window.token), block_.lines_left(job, window.line), visit);
  }

  /// For a D that is not aligned: the warp writes 64 contiguous bytes at a time.
  GEMMSMITH_DEVICE void store_by_rows(const Job& job, const Window<T>& window, const Pairs& pairs) const {
    const std::uint32_t lane = block_.lane_anew();
    Staging<T>::write(block_, Staging<T>::first_row(block_, lane), pairs, false);
    const std::uint32_t token = job.token + window.corner_token;
    const int tokens_left = block_.tokens_left(job, window.corner_token);
#pragma unroll 1
    for (std::uint32_t column = lane; column < kWidth; column += 32) {
      const std::uint32_t line = job.line + window.corner_line + column;
      if (block_.lines_left(job, window.corner_line + column) <= 0) break;
      std::uint16_t* to = static_cast<std::uint16_t*>(d_.data) + d_.index(job.work.batch, token, line);
      std::uint16_t codes[16];
#pragma unroll
      for (int row = 0; row < 16; ++row) {
        codes[row] =
            block_.template pointer<std::uint16_t>(Staging<T>::offset(block_, row, column / 8))[column % 8];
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
};

}  // namespace gemmsmith::stages
