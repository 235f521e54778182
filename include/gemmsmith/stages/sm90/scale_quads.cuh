// Four neighbouring entries of a line's scales, on their way from memory. L1 looks up each lane's line by
// itself, so one wide load takes no longer than a narrow one.
#pragma once

#include <cstdint>
#include <type_traits>

#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/formats.cuh"
#include "gemmsmith/stages/sm90/line_scales.hpp"

namespace gemmsmith::stages {

/// `start` is where the line's scales begin in their batch.
struct QuadPlace {
  const LineScales& scales;
  std::uint32_t batch;
  std::uint32_t start;
  std::uint32_t quad;

  template <typename Element>
  [[nodiscard]] GEMMSMITH_DEVICE const Element* at(const void* data, std::uint32_t column) const {
    return ptx::skip_bytes(static_cast<const Element*>(data) + batch * scales.batch_stride +
                               min(column, scales.last_column) * scales.column_stride,
                           start, sizeof(Element));
  }

  /// Returns the quad's elements side by side.
  template <typename Element, typename Whole>
  [[nodiscard]] GEMMSMITH_DEVICE Whole load(const void* data) const {
    constexpr std::uint32_t kCount = sizeof(Whole) / sizeof(Element);
    if (scales.in_quads)
      return __ldca(
          reinterpret_cast<const Whole*>(at<Element>(data, min(quad, scales.last_column / kCount) * kCount)));
    Whole all = 0;
#pragma unroll
    for (std::uint32_t i = 0; i < kCount; ++i)
      all |= Whole{__ldca(at<Element>(data, quad * kCount + i))} << 8 * sizeof(Element) * i;
    return all;
  }
};

template <Math Loop, bool F16>
class ScaleQuad;

template <bool F16>
class ScaleQuad<Math::int4, F16> {
 public:
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place) {
    // nvcc skips default member initialisers in arrays of arrays.
    scales_ = Format<Math::int4, F16>::kOne * 0x0001000100010001;
    zero_points_ = kDefaultZeroPoint * 0x01010101;
    if (place.scales.data != nullptr) scales_ = place.load<std::uint16_t, std::uint64_t>(place.scales.data);
    if (place.scales.zero_points != nullptr)
      zero_points_ = place.load<std::uint8_t, std::uint32_t>(place.scales.zero_points);
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t word(const LineScales& /*scales*/, int entry) const {
    return Format<Math::int4, F16>::word(static_cast<std::uint32_t>(scales_ >> 16 * entry),
                                         zero_points_ >> 8 * entry);
  }

 private:
  std::uint64_t scales_;
  std::uint32_t zero_points_;
};

template <bool F16>
class ScaleQuad<Math::nvfp4, F16> {
 public:
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place) {
    scales_ = place.load<std::uint8_t, std::uint64_t>(place.scales.data);
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t word(const LineScales& /*scales*/, int entry) const {
    return Format<Math::nvfp4, F16>::word(static_cast<std::uint32_t>(scales_ >> 16 * entry));
  }

 private:
  std::uint64_t scales_;
};

/// Here a warp's lines mostly share their scales, so each entry is read when it is needed.
template <bool F16>
class ScaleQuad<Math::bytes, F16> {
 public:
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place) {
    batch_ = place.batch;
    start_ = place.start;
    quad_ = place.quad;
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t word(const LineScales& scales, int entry) const {
    const QuadPlace place{scales, batch_, start_, quad_};
    if (scales.data == nullptr) return __float_as_uint(1);
    if (scales.type == DType::f32) return __ldca(place.at<std::uint32_t>(scales.data, 4 * quad_ + entry));
    const std::uint16_t code = __ldca(place.at<std::uint16_t>(scales.data, 4 * quad_ + entry));
    return __float_as_uint(scales.type == DType::f16 ? decode_f16(code) : decode_bf16(code));
  }

 private:
  std::uint32_t batch_;
  std::uint32_t start_;
  std::uint32_t quad_;
};

}  // namespace gemmsmith::stages
