// How each stored type becomes a vector of words. Like its neighbours, this file is read once for each
// instruction set, hence Highway's form of include guard.
#if defined(GEMMSMITH_CPU_DECODE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_DECODE_INL
#undef GEMMSMITH_CPU_DECODE_INL
#else
#define GEMMSMITH_CPU_DECODE_INL
#endif

#include <hwy/highway.h>

#include <cstring>

#include "backends/cpu/input.hpp"
#include "backends/cpu/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Word>
using Tag = hn::ScalableTag<Word>;
template <typename Word>
using Vec = hn::Vec<Tag<Word>>;
template <typename Word>
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<Word>()));

#undef GEMMSMITH_CPU_AVX
#define GEMMSMITH_CPU_AVX (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)

#if GEMMSMITH_CPU_AVX
inline constexpr InstructionSet kIsa = HWY_TARGET == HWY_AVX3 ? kAvx512 : kAvx2;
#elif HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
inline constexpr InstructionSet kIsa = kPortable;
#else
inline constexpr InstructionSet kIsa = kNeon;
#endif

/// One `Narrow` for each lane of a vector of f32, starting at element `index`.
template <typename Narrow>
HWY_INLINE auto load_narrow(const std::uint8_t* run, std::int64_t index) {
  return hn::LoadU(hn::Rebind<Narrow, Tag<float>>(), reinterpret_cast<const Narrow*>(run) + index);
}

/// The slow way, which serves every type. Lanes from `count` on are zero.
HWY_INLINE Vec<float> load_each(const void* data, DType type, std::int64_t index, int count = kLanes<float>) {
  std::array<float, kLanes<float>> values{};
  for (int lane = 0; lane < count; ++lane) values[lane] = stages::load_element(data, type, index + lane);
  return hn::LoadU(Tag<float>(), values.data());
}

template <typename Bits>
HWY_INLINE Vec<float> from_f16_bits(Bits bits) {
  return hn::PromoteTo(Tag<float>(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag<float>>(), bits));
}

// A decoder's `load(run, index)` gives the vector of words that starts at element `index` of a run.

template <typename WordType, int kStoredBits, int kUnit = 0, int kElements = 1>
struct DecoderTraits {
  using Word = WordType;
  static constexpr int kBits = kStoredBits;
  static constexpr int kScaleUnit = kUnit;
  static constexpr int kWordDepth = kElements;
};

template <typename Word>
struct Verbatim : DecoderTraits<Word, 8 * sizeof(Word)> {
  static HWY_INLINE Vec<Word> load(const std::uint8_t* run, std::int64_t index) {
    return hn::LoadU(Tag<Word>(), reinterpret_cast<const Word*>(run) + index);
  }
};

struct Bf16 : DecoderTraits<float, 16> {
  static HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) {
    const auto bits = hn::PromoteTo(Tag<std::uint32_t>(), load_narrow<std::uint16_t>(run, index));
    return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(bits));
  }
};

struct F16 : DecoderTraits<float, 16> {
  static HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) {
    // Highway's emulated conversion loses infinity and NaN.
    if constexpr (kIsa.lanes == 1) return load_each(run, DType::f16, index);
    return from_f16_bits(load_narrow<std::uint16_t>(run, index));
  }
};

template <DType kType>
struct Fp8 : DecoderTraits<float, 8, 1> {
  const float* values = code_values(kType);

  HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) const {
    const auto codes = hn::PromoteTo(Tag<std::int32_t>(), load_narrow<std::uint8_t>(run, index));
    return hn::GatherIndex(Tag<float>(), values, codes);
  }
};

#if GEMMSMITH_CPU_AVX

// These FP8 types fit into f16, whose conversion handles subnormals at full speed.
using HalfBits = hn::Rebind<std::int16_t, Tag<float>>;

HWY_INLINE hn::Vec<HalfBits> e4m3_as_f16(const std::uint8_t* run, std::int64_t index) {
  const auto codes = hn::PromoteTo(HalfBits(), load_narrow<std::int8_t>(run, index));
  return hn::AndNot(hn::Set(HalfBits(), 0x4000), hn::ShiftLeft<7>(codes));
}

template <>
struct Fp8<DType::e4m3> : DecoderTraits<float, 8, 256> {
  static HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) {
    const auto bits = e4m3_as_f16(run, index);
    // Only NaN, being all ones, carries into the exponent's top bit, which makes it NaN in f16 too.
    const auto carried = hn::Add(bits, hn::Set(HalfBits(), 0x80));
    return from_f16_bits(hn::OrAnd(bits, carried, hn::Set(HalfBits(), 0x4000)));
  }
};

template <>
struct Fp8<DType::e4m3_fnuz> : DecoderTraits<float, 8, 128> {
  static HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) {
    const auto bits = e4m3_as_f16(run, index);
    const auto nan = hn::VecFromMask(HalfBits(), hn::Eq(bits, hn::Set(HalfBits(), INT16_MIN)));
    return from_f16_bits(hn::Or(bits, nan));
  }
};

template <>
struct Fp8<DType::e5m2> : DecoderTraits<float, 8, 1> {
  static HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) {
    return from_f16_bits(hn::ShiftLeft<8>(hn::PromoteTo(HalfBits(), load_narrow<std::int8_t>(run, index))));
  }
};

/// Moves each nibble to the bottom of its lane and looks it up in a register. The permutation ignores the
/// bits above its index, so nothing is masked.
struct Fp4 : DecoderTraits<float, 4, 1> {
  using Bits = Tag<std::uint32_t>;
  using Indices = decltype(hn::IndicesFromVec(Tag<float>(), hn::Zero(Bits())));
  static constexpr std::array<float, 16> kValues{0,     0.5,  1,  1.5,  2,  3,  4,  6,
                                                 -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};

  static HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) {
    const auto lane = hn::Iota(Bits(), 0);
    const auto values = hn::LoadU(Tag<float>(), kValues.data());
    hwy::UnsignedFromSize<kLanes<float> / 2> stored = 0;
    std::memcpy(&stored, run + (index >> 1), sizeof stored);
    const auto copies = hn::BitCast(Bits(), hn::Set(Tag<decltype(stored)>(), stored));
#if HWY_TARGET == HWY_AVX3
    const auto bytes = hn::TableLookupBytes(copies, hn::ShiftRight<1>(lane));
    const auto codes = hn::Shr(bytes, hn::ShiftLeft<2>(hn::And(lane, hn::Set(Bits(), 1))));
    return hn::TableLookupLanes(values, Indices{codes.raw});
#else
    // Eight lanes hold only the magnitudes. Flipping the top bits by the whole code sets the sign, and the
    // table is flipped beforehand to undo the rest.
    const auto codes = hn::Shr(copies, hn::ShiftLeft<2>(lane));
    const auto flipped = hn::Xor(values, hn::BitCast(Tag<float>(), hn::ShiftLeft<28>(lane)));
    return hn::Xor(hn::TableLookupLanes(flipped, Indices{codes.raw}),
                   hn::BitCast(Tag<float>(), hn::ShiftLeft<28>(codes)));
#endif
  }
};

#else

struct Fp4 : DecoderTraits<float, 4, 1> {
  static HWY_INLINE Vec<float> load(const std::uint8_t* run, std::int64_t index) {
    return load_each(run, DType::e2m1, index);
  }
};

#endif

#if HWY_TARGET == HWY_SCALAR

struct Int8 : DecoderTraits<std::int32_t, 8> {
  static HWY_INLINE Vec<Word> load(const std::uint8_t* run, std::int64_t index) {
    return hn::PromoteTo(Tag<Word>(), load_narrow<std::int8_t>(run, index));
  }
};

HWY_INLINE Vec<std::int32_t> multiply_add(Vec<std::int32_t> a, Vec<std::int32_t> b, Vec<std::int32_t> sum) {
  return hn::Add(hn::Set(Tag<std::int32_t>(), hn::GetLane(a) * hn::GetLane(b)), sum);
}

#else

struct Int8 : DecoderTraits<std::int32_t, 8, 0, 2> {
  static HWY_INLINE Vec<Word> load(const std::uint8_t* run, std::int64_t index) {
    const hn::Rebind<std::int8_t, Tag<std::int16_t>> stored;
    const auto codes = hn::LoadU(stored, reinterpret_cast<const std::int8_t*>(run) + index);
    return hn::BitCast(Tag<Word>(), hn::PromoteTo(Tag<std::int16_t>(), codes));
  }

  /// Pairs the elements of two runs that lie across K.
  static HWY_INLINE Vec<Word> load(const std::uint8_t* run, const std::uint8_t* next, std::int64_t index) {
    const auto even = hn::PromoteTo(Tag<Word>(), load_narrow<std::int8_t>(run, index));
    const auto odd = hn::PromoteTo(Tag<Word>(), load_narrow<std::int8_t>(next, index));
    return hn::OrAnd(hn::ShiftLeft<16>(odd), even, hn::Set(Tag<Word>(), 0xFFFF));
  }
};

HWY_INLINE Vec<std::int32_t> multiply_add(Vec<std::int32_t> a, Vec<std::int32_t> b, Vec<std::int32_t> sum) {
  const Tag<std::int32_t> words;
  const Tag<std::int16_t> halves;
  auto high = hn::Zero(words);
  const auto low = hn::ReorderWidenMulAccumulate(words, hn::BitCast(halves, a), hn::BitCast(halves, b),
                                                 hn::Zero(words), high);
  return hn::Add(sum, hn::RearrangeToOddPlusEven(low, high));
}

#endif

template <typename Floats>
HWY_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
  return hn::MulAdd(a, b, sum);
}

/// Elements of a run along K that make one vector.
template <typename Decoder>
inline constexpr int kStep = kLanes<typename Decoder::Word> * Decoder::kWordDepth;

/// Up to one vector's worth of stored bytes, followed by zeros, so that a ragged end can be loaded whole.
struct Padded {
  std::array<std::uint8_t, HWY_MAX_BYTES> bytes{};

  Padded(const std::uint8_t* run, int bits, int index, int count) {
    std::memcpy(bytes.data(), run + index * bits / 8, static_cast<std::size_t>(count * bits + 7) / 8);
  }
};

/// The scaled words at depth `k` of a run along K.
template <typename Decoder>
HWY_INLINE auto load_along(const Decoder& decoder, const std::uint8_t* run, std::int64_t k,
                           const float* scales, int scale_shift) {
  if constexpr (Decoder::kScaleUnit == 0) {
    return decoder.load(run, k);
  } else {
    return hn::Mul(decoder.load(run, k), hn::Set(Tag<float>(), scales[k >> scale_shift]));
  }
}

/// The words of a line from `k` to the block's end, which is less than a vector away.
template <typename Decoder>
HWY_NOINLINE Vec<typename Decoder::Word> load_end(const Decoder& decoder, const Block& block, int line,
                                                  int k) {
  const int count = block.depth - k;
  const Padded end(block.data + line * block.stride, Decoder::kBits, k, count);
  if constexpr (Decoder::kScaleUnit == 0) {
    return decoder.load(end.bytes.data(), 0);
  } else {
    // The last byte may hold a stray nibble, and zero times a scale need not be zero.
    const float* scale = block.scales + line * block.scale_stride + (k >> block.scale_shift);
    return hn::IfThenElseZero(hn::FirstN(Tag<float>(), count),
                              load_along(decoder, end.bytes.data(), 0, scale, 0));
  }
}

/// The scaled words from `line` on, of runs across K. `next` is the second run of a word that takes two.
template <typename Decoder>
HWY_INLINE auto load_across(const Decoder& decoder, const std::uint8_t* run, const std::uint8_t* next,
                            std::int64_t line, const float* scales) {
  if constexpr (Decoder::kWordDepth == 2) {
    return decoder.load(run, next, line);
  } else if constexpr (Decoder::kScaleUnit == 0) {
    return decoder.load(run, line);
  } else {
    return hn::Mul(decoder.load(run, line), hn::LoadU(Tag<float>(), scales + line));
  }
}

/// Fetches into L2, where a line waits without taking one of L1's few slots for misses.
HWY_INLINE void prefetch_far(const std::uint8_t* address) { __builtin_prefetch(address, 0, 2); }

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
