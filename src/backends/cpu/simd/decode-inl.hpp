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

#include "backends/cpu/code_tables.hpp"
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

HWY_INLINE Vec<float> load_bf16(const std::uint8_t* run, std::int64_t index) {
#if HWY_TARGET == HWY_AVX2
  // A broadcasting load needs no arithmetic unit, which leaves one shuffle to do.
  const Tag<std::uint8_t> bytes;
  const auto places =
      hn::Add(hn::Mul(hn::Iota(Tag<std::uint32_t>(), 0), hn::Set(Tag<std::uint32_t>(), 0x02020000)),
              hn::Set(Tag<std::uint32_t>(), 0x01008080));
  return hn::BitCast(Tag<float>(), hn::TableLookupBytesOr0(hn::LoadDup128(bytes, run + 2 * index), places));
#else
  const auto bits = hn::PromoteTo(Tag<std::uint32_t>(), load_narrow<std::uint16_t>(run, index));
  return hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(bits));
#endif
}

HWY_INLINE Vec<float> load_f16(const std::uint8_t* run, std::int64_t index) {
  // Highway's emulated conversion loses infinity and NaN.
  if constexpr (kIsa.lanes == 1) return load_each(run, DType::f16, index);
  return from_f16_bits(load_narrow<std::uint16_t>(run, index));
}

/// A decoder's `load(run, index, scale)` gives the vectors of words that start at element `index` of a run.
/// `scale` points at their scale as it is stored.
template <DType kStored, typename WordType = float>
struct DecoderTraits {
  using Word = WordType;
  static constexpr DType kType = kStored;
  static constexpr int kBits = bits_of(kStored);
  static constexpr int kVectors = vectors_per_load(kIsa, kStored);
  static constexpr int kWordDepth = 1;
  static constexpr int kLoadsPerStep = 1;
  /// A power of two that the words must still be multiplied by.
  static constexpr float kUnit = 1;
  /// The lines and the elements along K that share a scale.
  static constexpr int kScaleLines = 128;
  static constexpr int kScaleDepth = 128;
  /// Whether `Block::group_shift` widens that depth.
  static constexpr bool kShiftsGroups = false;
  /// Whether the loads leave the scales out, and `factors` gives those of a whole step's sums.
  static constexpr bool kScalesSums = false;
};

template <typename Word, int kCount = 1>
using Vectors = std::array<Vec<Word>, kCount>;

template <typename Word>
struct Verbatim : DecoderTraits<sizeof(Word) == 8 ? DType::f64 : DType::f32, Word> {
  static HWY_INLINE Vectors<Word> load(const std::uint8_t* run, std::int64_t index,
                                       const std::uint8_t* /*scale*/) {
    return {hn::LoadU(Tag<Word>(), reinterpret_cast<const Word*>(run) + index)};
  }
};

struct Bf16 : DecoderTraits<DType::bf16> {
  static HWY_INLINE Vectors<float> load(const std::uint8_t* run, std::int64_t index,
                                        const std::uint8_t* /*scale*/) {
    return {load_bf16(run, index)};
  }
};

struct F16 : DecoderTraits<DType::f16> {
  static HWY_INLINE Vectors<float> load(const std::uint8_t* run, std::int64_t index,
                                        const std::uint8_t* /*scale*/) {
    return {load_f16(run, index)};
  }
};

template <DType kStored>
struct Fp8 : DecoderTraits<kStored> {
  const float* values = fp8_values(kStored);

  HWY_INLINE Vectors<float> load(const std::uint8_t* run, std::int64_t index,
                                 const std::uint8_t* scale) const {
    const auto codes = hn::PromoteTo(Tag<std::int32_t>(), load_narrow<std::uint8_t>(run, index));
    return {hn::Mul(hn::GatherIndex(Tag<float>(), values, codes),
                    hn::Set(Tag<float>(), *reinterpret_cast<const float*>(scale)))};
  }
};

#if GEMMSMITH_CPU_AVX
/// These types fit into f16, but for a power of two, and its conversion takes subnormals at full speed.
template <DType kStored>
struct Fp8ThroughF16 : DecoderTraits<kStored> {
  using DecoderTraits<kStored>::kVectors;
  using Halves = hn::FixedTag<std::int16_t, 16>;
  static constexpr float kUnit = 1 << (15 - stages::fp8_format(kStored).bias);

  static HWY_INLINE hn::Vec<Halves> as_f16(hn::Vec<Halves> codes) {
    if constexpr (kStored == DType::e5m2) return hn::ShiftLeft<8>(codes);
    // The sign fills the exponent's top bit too, which must be set for NaN alone.
    const auto bits = hn::ShiftLeft<7>(codes);
    const auto top = hn::Set(Halves(), 0x4000);
    // NaN is all ones, so only it carries into that bit.
    if constexpr (kStored == DType::e4m3)
      return hn::Xor(bits, hn::And(hn::Add(bits, hn::Set(Halves(), 0x80)), top));
    return hn::Or(hn::AndNot(top, bits),
                  hn::VecFromMask(Halves(), hn::Eq(codes, hn::Set(Halves(), INT8_MIN))));
  }

  static HWY_INLINE Vectors<float, kVectors> unscaled(const std::uint8_t* run, std::int64_t index) {
    const auto codes =
        hn::LoadU(hn::Rebind<std::int8_t, Halves>(), reinterpret_cast<const std::int8_t*>(run) + index);
    const auto bits = as_f16(hn::PromoteTo(Halves(), codes));
    if constexpr (kVectors == 1) {
      return {from_f16_bits(bits)};
    } else {
      return {from_f16_bits(hn::LowerHalf(bits)), from_f16_bits(hn::UpperHalf(hn::Half<Halves>(), bits))};
    }
  }

  static HWY_INLINE Vectors<float, kVectors> load(const std::uint8_t* run, std::int64_t index,
                                                  const std::uint8_t* scale) {
    auto words = unscaled(run, index);
#pragma GCC unroll 2
    for (Vec<float>& values : words)
      values = hn::Mul(values, hn::Set(Tag<float>(), *reinterpret_cast<const float*>(scale)));
    return words;
  }
};

template <>
struct Fp8<DType::e4m3> : Fp8ThroughF16<DType::e4m3> {};
template <>
struct Fp8<DType::e4m3_fnuz> : Fp8ThroughF16<DType::e4m3_fnuz> {};
template <>
struct Fp8<DType::e5m2> : Fp8ThroughF16<DType::e5m2> {};
#endif

#if HWY_TARGET == HWY_AVX2
/// A step is a cache line, under one scale.
struct E4m3ForDots : Fp8<DType::e4m3> {
  static constexpr int kLoadsPerStep = 4;
  static constexpr bool kScalesSums = true;

  static HWY_INLINE Vectors<float, kVectors> load(const std::uint8_t* run, const std::uint8_t* /*scale*/,
                                                  std::int64_t /*next_scale*/, int part) {
    return unscaled(run, part * kVectors * kLanes<float>);
  }
  static HWY_INLINE Vec<float> factors(const std::uint8_t* scale, std::int64_t /*next_scale*/) {
    return hn::Set(Tag<float>(), *reinterpret_cast<const float*>(scale));
  }
};
#else
using E4m3ForDots = Fp8<DType::e4m3>;
#endif

struct Int8AsFloats : DecoderTraits<DType::i8> {
  static HWY_INLINE Vectors<float> load(const std::uint8_t* run, std::int64_t index,
                                        const std::uint8_t* /*scale*/) {
    return {hn::ConvertTo(Tag<float>(),
                          hn::PromoteTo(Tag<std::int32_t>(), load_narrow<std::int8_t>(run, index)))};
  }
};

#if HWY_TARGET == HWY_SCALAR

struct Int8 : DecoderTraits<DType::i8, std::int32_t> {
  static HWY_INLINE Vectors<Word> load(const std::uint8_t* run, std::int64_t index,
                                       const std::uint8_t* /*scale*/) {
    return {hn::PromoteTo(Tag<Word>(), load_narrow<std::int8_t>(run, index))};
  }
};

HWY_INLINE Vec<std::int32_t> multiply_add(Vec<std::int32_t> a, Vec<std::int32_t> b, Vec<std::int32_t> sum) {
  return hn::Add(hn::Set(Tag<std::int32_t>(), hn::GetLane(a) * hn::GetLane(b)), sum);
}

#else

struct Int8 : DecoderTraits<DType::i8, std::int32_t> {
  static constexpr int kWordDepth = 2;

  static HWY_INLINE Vectors<Word> load(const std::uint8_t* run, std::int64_t index,
                                       const std::uint8_t* /*scale*/) {
    const hn::Rebind<std::int8_t, Tag<std::int16_t>> stored;
    const auto codes = hn::LoadU(stored, reinterpret_cast<const std::int8_t*>(run) + index);
    return {hn::BitCast(Tag<Word>(), hn::PromoteTo(Tag<std::int16_t>(), codes))};
  }

  /// Pairs the elements of two runs that lie across K.
  static HWY_INLINE Vectors<Word> load_pairs(const std::uint8_t* run, const std::uint8_t* next,
                                             std::int64_t index) {
    const auto even = hn::PromoteTo(Tag<Word>(), load_narrow<std::int8_t>(run, index));
    const auto odd = hn::PromoteTo(Tag<Word>(), load_narrow<std::int8_t>(next, index));
    return {hn::OrAnd(hn::ShiftLeft<16>(odd), even, hn::Set(Tag<Word>(), 0xFFFF))};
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

/// Words in one load, and the elements in one step along K.
template <typename Decoder>
inline constexpr int kLoadWords = kLanes<typename Decoder::Word> * Decoder::kVectors;
template <typename Decoder>
inline constexpr int kStep = kLoadWords<Decoder> * Decoder::kWordDepth * Decoder::kLoadsPerStep;

/// Where the scales of a block's line start, and the distance from there to the one at depth `k`.
template <typename Decoder>
HWY_INLINE const std::uint8_t* scales_of(const Block& block, std::size_t line) {
  return block.scales + (block.first_line + line) / Decoder::kScaleLines * block.scale_line_stride;
}

template <typename Decoder>
HWY_INLINE std::size_t scale_offset(const Block& block, std::size_t k) {
  const int shift = Decoder::kShiftsGroups ? block.group_shift : 0;
  return (k / Decoder::kScaleDepth >> shift) * block.scale_depth_stride;
}

/// The words from `line` on, of a run across K. `next` is the second run of a word that takes two.
template <typename Decoder>
HWY_INLINE auto load_across(const Decoder& decoder, const std::uint8_t* run, const std::uint8_t* next,
                            std::int64_t line, const std::uint8_t* scale) {
  if constexpr (Decoder::kWordDepth == 2) {
    return decoder.load_pairs(run, next, line);
  } else {
    return decoder.load(run, line, scale);
  }
}

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
