// Four neighbouring entries of a line's scales, on their way from memory. L1 looks up each lane's line by
// itself, so one wide load takes no longer than a narrow one.
#pragma once

#include <cstdint>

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

  /// L2 is coherent, so this is safe even while the previous kernel writes the scales.
  template <typename Element>
  GEMMSMITH_DEVICE void prefetch(const void* data, std::uint32_t count) const {
    if (data != nullptr) ptx::prefetch_line(at<Element>(data, quad * count));
  }

  /// Returns the quad's elements side by side.
  template <typename Element, typename Whole>
  [[nodiscard]] GEMMSMITH_DEVICE Whole load(const void* data) const {
    constexpr std::uint32_t kCount = sizeof(Whole) / sizeof(Element);
    Whole all = 0;
    if (scales.in_quads) {
      ptx::load_ahead(all, at<Element>(data, min(quad, scales.last_column / kCount) * kCount), true);
      return all;
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kCount; ++i)
      all |= Whole{__ldca(at<Element>(data, quad * kCount + i))} << 8 * sizeof(Element) * i;
    return all;
  }
};

/// A quad serves 2 to the power of `quad_shift` panels, and gives the `Words` of each.
template <Math Loop, bool F16>
class ScaleQuad;

class Int4Quad {
 public:
  GEMMSMITH_DEVICE static void prefetch(const QuadPlace& place) {
    place.prefetch<std::uint16_t>(place.scales.data, 4);
    place.prefetch<std::uint8_t>(place.scales.zero_points, 4);
  }

 protected:
  /// `one` stands in for scales that the epilogue applies.
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place, std::uint64_t one) {
    scales_ = one * 0x0001000100010001;
    zero_points_ = kDefaultZeroPoint * 0x01010101;
    if (place.scales.data != nullptr) scales_ = place.load<std::uint16_t, std::uint64_t>(place.scales.data);
    if (place.scales.zero_points != nullptr)
      zero_points_ = place.load<std::uint8_t, std::uint32_t>(place.scales.zero_points);
  }
  // These leave other entries in the upper bits.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t scale(std::uint32_t entry) const {
    return scales_ >> 16 * entry;
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t zero_point(std::uint32_t entry) const {
    return zero_points_ >> 8 * entry;
  }

 private:
  std::uint64_t scales_;
  std::uint32_t zero_points_;
};

/// A line has a word for each block of 32, so an entry may fill several.
template <bool F16>
class ScaleQuad<Math::int4, F16> : public Int4Quad {
 public:
  using Words = uint4;

  GEMMSMITH_DEVICE static std::uint32_t quad_shift(const LineScales& scales) {
    return 2 - scales.panel_shift;
  }
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place) { Int4Quad::fetch(place, Weights::kOne); }

  [[nodiscard]] GEMMSMITH_DEVICE Words words(const LineScales& scales, std::uint32_t panel) const {
    const auto word = [&](std::uint32_t block) {
      const std::uint32_t entry = (4 * panel + block) >> quad_shift(scales);
      return Weights::word(scale(entry), zero_point(entry));
    };
    const std::uint32_t first = word(0);
    if (scales.panel_shift == 0) return {first, first, first, first};
    return {first, word(1), word(2), word(3)};
  }

 private:
  using Weights = Format<Math::int4, F16>;
};

template <>
class ScaleQuad<Math::w4a8, false> : public Int4Quad {
 public:
  using Words = Fp8Weights::Scale;

  GEMMSMITH_DEVICE static std::uint32_t quad_shift(const LineScales& /*scales*/) { return 2; }
  /// Scales that the epilogue applies are f32, so the 1 is read as bf16.
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place) {
    Int4Quad::fetch(place, Format<Math::int4, false>::kOne);
  }

  [[nodiscard]] GEMMSMITH_DEVICE Words words(const LineScales& scales, std::uint32_t panel) const {
    const DType type = scales.type == DType::f16 ? DType::f16 : DType::bf16;
    return Fp8Weights::scale(decode_scale(scale(panel), type), zero_point(panel));
  }
};

template <bool F16>
class ScaleQuad<Math::nvfp4, F16> {
 public:
  using Words = uint4;

  GEMMSMITH_DEVICE static std::uint32_t quad_shift(const LineScales& /*scales*/) { return 0; }
  GEMMSMITH_DEVICE static void prefetch(const QuadPlace& place) {
    place.prefetch<std::uint8_t>(place.scales.data, 8);
  }
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place) {
    scales_ = place.load<std::uint8_t, std::uint64_t>(place.scales.data);
  }
  [[nodiscard]] GEMMSMITH_DEVICE Words words(const LineScales& /*scales*/, std::uint32_t /*panel*/) const {
    const auto word = [&](int entry) {
      return Format<Math::nvfp4, F16>::word(static_cast<std::uint32_t>(scales_ >> 16 * entry));
    };
    return {word(0), word(1), word(2), word(3)};
  }

 private:
  std::uint64_t scales_;
};

/// Here a warp's lines mostly share their scales, so one entry at a time is enough.
template <bool F16>
class ScaleQuad<Math::bytes, F16> {
 public:
  using Words = float;

  GEMMSMITH_DEVICE static std::uint32_t quad_shift(const LineScales& /*scales*/) { return 0; }
  GEMMSMITH_DEVICE static void prefetch(const QuadPlace& place) {
    place.scales.type == DType::f32 ? place.prefetch<float>(place.scales.data, 1)
                                    : place.prefetch<std::uint16_t>(place.scales.data, 1);
  }
  GEMMSMITH_DEVICE void fetch(const QuadPlace& place) {
    const void* const data = place.scales.data;
    if (data == nullptr) return;
    code_ = place.scales.type == DType::f32 ? __ldca(place.at<std::uint32_t>(data, place.quad))
                                            : __ldca(place.at<std::uint16_t>(data, place.quad));
  }
  [[nodiscard]] GEMMSMITH_DEVICE Words words(const LineScales& scales, std::uint32_t /*panel*/) const {
    return scales.data != nullptr ? decode_scale(code_, scales.type) : 1;
  }

 private:
  std::uint32_t code_ = 0;
};

}  // namespace gemmsmith::stages
