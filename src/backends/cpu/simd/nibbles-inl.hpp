// The decoders of 4-bit codes. They look each code up in a table, which a Format picks by the scale.
#if defined(GEMMSMITH_CPU_NIBBLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_NIBBLES_INL
#undef GEMMSMITH_CPU_NIBBLES_INL
#else
#define GEMMSMITH_CPU_NIBBLES_INL
#endif

#include "backends/cpu/simd/decode-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

template <DType kStored, Scaling kScaling>
struct NibbleTraits : DecoderTraits<kStored> {
  static constexpr int kScaleLines = 1;
  static constexpr int kScaleDepth = scale_block_k(kScaling);
  static constexpr int kVectors = std::min(DecoderTraits<kStored>::kVectors, kScaleDepth / kLanes<float>);
};

/// Each scale has a table, so that scaling costs nothing.
template <Scaling kScaling>
struct Fp4 : NibbleTraits<DType::e2m1, kScaling> {
  const NibbleTable* tables = fp4_tables(kScaling);

  HWY_INLINE const NibbleTable& table(const std::uint8_t* scale) const { return tables[*scale]; }
  static HWY_INLINE Vec<float> scaled(Vec<float> values, const std::uint8_t* /*scale*/) { return values; }
};

using Mxfp4 = Fp4<Scaling::mx>;
using Nvfp4 = Fp4<Scaling::nv>;

/// Each zero point has a table.
template <Scaling kScaling>
struct Int4Groups : NibbleTraits<DType::u4, kScaling> {
  static constexpr bool kShiftsGroups = kScaling == Scaling::group32;
  const NibbleTable* tables = int4_tables();

  HWY_INLINE const NibbleTable& table(const std::uint8_t* scale) const {
    return tables[reinterpret_cast<const DecodedScale*>(scale)->zero_point];
  }
  static HWY_INLINE Vec<float> factor(const std::uint8_t* scale) {
    return hn::Set(Tag<float>(), reinterpret_cast<const DecodedScale*>(scale)->scale);
  }
  static HWY_INLINE Vec<float> scaled(Vec<float> values, const std::uint8_t* scale) {
    return hn::Mul(values, factor(scale));
  }
};

/// The first serves every size of groups, and the second those of 128 or a whole channel.
using Int4 = Int4Groups<Scaling::group32>;
using WideInt4 = Int4Groups<Scaling::group128>;

#if GEMMSMITH_CPU_AVX
using Bytes = Vec<std::uint8_t>;

HWY_INLINE Bytes repeat_eight_bytes(const std::uint8_t* from) {
  std::uint64_t stored = 0;
  std::memcpy(&stored, from, sizeof stored);
  return hn::BitCast(Tag<std::uint8_t>(), hn::Set(Tag<std::uint64_t>(), stored));
}
#endif

#if HWY_TARGET == HWY_AVX2

HWY_INLINE Bytes load_bytes(const std::uint8_t* from) { return hn::LoadU(Tag<std::uint8_t>(), from); }

/// Finds both bytes of 32 bf16 values at once. In each half, byte 8i + 2j + h of `codes` goes to lane j of
/// vector 2i + h.
template <int kVectors>
HWY_INLINE Vectors<float, kVectors> look_up(Bytes low_table, Bytes high_table, Bytes codes) {
  const Tag<std::uint8_t> bytes;
  const Tag<std::uint32_t> pairs;
  const Bytes low = hn::TableLookupBytes(low_table, codes);
  const Bytes high = hn::TableLookupBytes(high_table, codes);
  Vectors<float, kVectors> words;
#pragma GCC unroll 2
  for (int v = 0; v < kVectors; v += 2) {
    const auto both = hn::BitCast(
        pairs, v == 0 ? hn::InterleaveLower(bytes, low, high) : hn::InterleaveUpper(bytes, low, high));
    words[v] = hn::BitCast(Tag<float>(), hn::ShiftLeft<16>(both));
    words[v + 1] = hn::BitCast(Tag<float>(), hn::And(both, hn::Set(pairs, 0xFFFF0000)));
  }
  return words;
}

template <typename Format>
struct Nibbles : Format {
  using Format::kVectors;

  HWY_INLINE Vectors<float, kVectors> load(const std::uint8_t* run, std::int64_t index,
                                           const std::uint8_t* scale) const {
    // Puts the codes where `look_up` leaves them in order.
    static constexpr std::array<std::uint8_t, 32> kSources{0,  4, 0,  4,  1,  5,  1,  5,  8,  12, 8,
                                                           12, 9, 13, 9,  13, 2,  6,  2,  6,  3,  7,
                                                           3,  7, 10, 14, 10, 14, 11, 15, 11, 15};
    const Tag<std::uint16_t> halves;
    const std::uint8_t* from = run + (index >> 1);
    const Bytes stored = kVectors == 4 ? hn::LoadDup128(Tag<std::uint8_t>(), from) : repeat_eight_bytes(from);
    const auto spread = hn::BitCast(halves, hn::TableLookupBytes(stored, load_bytes(kSources.data())));
    const auto codes = hn::And(hn::OddEven(hn::ShiftRight<4>(spread), spread), hn::Set(halves, 0x0F0F));
    const NibbleTable& table = this->table(scale);
    auto words = look_up<kVectors>(load_bytes(table.low_bytes.data()), load_bytes(table.high_bytes.data()),
                                   hn::BitCast(Tag<std::uint8_t>(), codes));
#pragma GCC unroll 4
    for (Vec<float>& values : words) values = Format::scaled(values, scale);
    return words;
  }
};

/// Dot products take K in any order, so this one leaves the codes where they lie, and the tokens are shuffled
/// to match. Each half of a vector has a table of its own. Two loads share 32 bytes: one takes the low
/// nibbles and the other the high ones, or under scales of 16 each takes both of every other 8 bytes.
template <typename Format>
struct NibblesForDots : Format {
  using Format::kScaleDepth;
  static constexpr int kVectors = 4;
  static constexpr int kLoadsPerStep = 2;
  static constexpr bool kScalesSums = Format::kType == DType::u4;
  /// From the scale of a vector's lower half to that of its upper half.
  static constexpr int kScalesInHalf = 32 / kScaleDepth;

  /// The element that each word of a step stands for.
  static constexpr auto kOrder = [] {
    std::array<std::uint8_t, 32 * kLoadsPerStep> order{};
    for (int word = 0; word < 32 * kLoadsPerStep; ++word) {
      int eighth = word / 16 % 2;
      int nibble = word / 32 % 2;
      if (kScaleDepth == 16) std::swap(eighth, nibble);
      const int byte = word / 4 % 2 * 16 + eighth * 8 + word % 4 * 2 + word / 8 % 2;
      order[word] = static_cast<std::uint8_t>(2 * byte + nibble);
    }
    return order;
  }();

  static HWY_INLINE Bytes codes(const std::uint8_t* run, int part) {
    const Bytes stored = load_bytes(run);
    const Bytes low = hn::And(stored, hn::Set(Tag<std::uint8_t>(), 15));
    const Bytes high = hn::ShiftRight<4>(stored);
    if constexpr (kScaleDepth != 16) return part % 2 == 0 ? low : high;
    const Tag<std::uint64_t> eights;
    const auto first = hn::BitCast(eights, low);
    const auto second = hn::BitCast(eights, high);
    return hn::BitCast(Tag<std::uint8_t>(), part == 0 ? hn::InterleaveLower(eights, first, second)
                                                      : hn::InterleaveUpper(eights, first, second));
  }

  template <typename Vector>
  static HWY_INLINE Vector halves(Vector lower, Vector upper) {
    if constexpr (kScalesInHalf == 0) return lower;
    return hn::ConcatUpperLower(hn::DFromV<Vector>(), upper, lower);
  }

  HWY_INLINE Vectors<float, kVectors> load(const std::uint8_t* run, const std::uint8_t* scale,
                                           std::int64_t next_scale, int part) const {
    if constexpr (kScaleDepth == 16) scale += part * next_scale;
    const NibbleTable& lower = this->table(scale);
    const NibbleTable& upper = this->table(scale + kScalesInHalf * next_scale);
    return look_up<kVectors>(halves(load_bytes(lower.low_bytes.data()), load_bytes(upper.low_bytes.data())),
                             halves(load_bytes(lower.high_bytes.data()), load_bytes(upper.high_bytes.data())),
                             codes(run, part));
  }

  static HWY_INLINE Vec<float> factors(const std::uint8_t* scale, std::int64_t next_scale) {
    return halves(Format::factor(scale), Format::factor(scale + kScalesInHalf * next_scale));
  }
};

/// Where one zero point covers a cache line, arithmetic beats the tables, since it needs no shuffling unit.
/// Four codes get 16 bits of ones above them. A mask then leaves one code, and the exponent under which it
/// counts in units: that is the number 2^n + code, and taking 2^n + zero point from it is exact.
template <>
struct NibblesForDots<WideInt4> : WideInt4 {
  static constexpr int kVectors = 4;
  static constexpr int kLoadsPerStep = 4;
  static constexpr bool kScalesSums = true;

  /// Load `part` takes that code of each four.
  static constexpr auto kOrder = [] {
    std::array<std::uint8_t, 128> order{};
    for (int word = 0; word < 128; ++word) {
      const int four = word / 16 % 2 * 16 + word / 4 % 2 * 8 + word / 8 % 2 * 4 + word % 4;
      order[word] = static_cast<std::uint8_t>(4 * four + word / 32);
    }
    return order;
  }();

  /// By code and part.
  static constexpr auto kBiased = [] {
    std::array<std::array<std::uint32_t, kLoadsPerStep>, 16> bits{};
    for (std::uint32_t code = 0; code < 16; ++code) {
      for (int part = 0; part < kLoadsPerStep; ++part)
        bits[code][part] = (150 - 4 * part) << 23 | code << 4 * part;
    }
    return bits;
  }();

  static HWY_INLINE Vectors<float, kVectors> load(const std::uint8_t* run, const std::uint8_t* scale,
                                                  std::int64_t /*next_scale*/, int part) {
    const Tag<std::uint16_t> fours;
    const auto biased = [part](std::uint32_t code) HWY_ATTR {
      return hn::BitCast(Tag<float>(), hn::Set(Tag<std::uint32_t>(), kBiased[code][part]));
    };
    const Vec<float> zero_point = biased(reinterpret_cast<const DecodedScale*>(scale)->zero_point);
    const auto ones = hn::Set(fours, 0xFFFF);
    Vectors<float, kVectors> words;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const auto stored = hn::BitCast(fours, load_bytes(run + v / 2 * 32));
      const auto wide =
          v % 2 == 0 ? hn::InterleaveLower(fours, stored, ones) : hn::InterleaveUpper(fours, stored, ones);
      words[v] = hn::Sub(hn::And(hn::BitCast(Tag<float>(), wide), biased(15)), zero_point);
    }
    return words;
  }

  static HWY_INLINE Vec<float> factors(const std::uint8_t* scale, std::int64_t /*next_scale*/) {
    return factor(scale);
  }
};

#else

#if HWY_TARGET == HWY_AVX3
/// The permutation ignores the bits above its index, so nothing is masked.
HWY_INLINE Vec<float> look_up(Vec<float> values, Vec<std::uint32_t> codes) {
  using Indices = decltype(hn::IndicesFromVec(Tag<float>(), codes));
  return hn::TableLookupLanes(values, Indices{codes.raw});
}
#endif

template <typename Format>
struct Nibbles : Format {
  HWY_INLINE Vectors<float> load(const std::uint8_t* run, std::int64_t index,
                                 const std::uint8_t* scale) const {
    const NibbleTable& table = this->table(scale);
#if HWY_TARGET == HWY_AVX3
    const Tag<std::uint32_t> words;
    const auto lane = hn::Iota(words, 0);
    const auto bytes = hn::TableLookupBytes(repeat_eight_bytes(run + (index >> 1)), hn::ShiftRight<1>(lane));
    const auto codes = hn::Shr(bytes, hn::ShiftLeft<2>(hn::And(lane, hn::Set(words, 1))));
    return {look_up(Format::scaled(hn::Load(Tag<float>(), table.values.data()), scale), codes)};
#else
    std::array<float, kLanes<float>> values{};
    for (float& value : values) {
      value = table.values[(run[index >> 1] >> ((index & 1) * 4)) & 15];
      ++index;
    }
    return {Format::scaled(hn::LoadU(Tag<float>(), values.data()), scale)};
#endif
  }
};

#if HWY_TARGET == HWY_AVX3
/// Dot products take K in any order, and the tokens are shuffled to match. The load repeats a scale's 16
/// bytes four times, and each copy gives another code of its four words.
template <typename Format>
struct RepeatedNibbles : Format {
  static constexpr int kVectors = 2;

  /// The element that each word of a step stands for.
  static constexpr auto kOrder = [] {
    std::array<std::uint8_t, 32> order{};
    for (int word = 0; word < 32; ++word) order[word] = static_cast<std::uint8_t>(word % 4 * 8 + word / 4);
    return order;
  }();

  HWY_INLINE Vectors<float, kVectors> load(const std::uint8_t* run, std::int64_t index,
                                           const std::uint8_t* scale) const {
    const Tag<std::uint32_t> words;
    const auto stored = hn::BitCast(words, hn::LoadDup128(Tag<std::uint8_t>(), run + (index >> 1)));
    const auto values = Format::scaled(hn::Load(Tag<float>(), this->table(scale).values.data()), scale);
    const auto shifts = [&](std::uint32_t first)
                            HWY_ATTR { return hn::AndNot(hn::Set(words, 3), hn::Iota(words, first)); };
    return {look_up(values, hn::Shr(stored, shifts(0))), look_up(values, hn::Shr(stored, shifts(16)))};
  }
};

/// Where one scale covers a cache line, its table is scaled once, and each shift of the line gives another
/// code of its 16 words.
template <typename Format>
struct ShiftedNibbles : Format {
  static constexpr int kVectors = 4;
  static constexpr int kLoadsPerStep = 2;

  static constexpr auto kOrder = [] {
    std::array<std::uint8_t, 128> order{};
    for (int word = 0; word < 128; ++word) order[word] = static_cast<std::uint8_t>(word % 16 * 8 + word / 16);
    return order;
  }();

  HWY_INLINE Vectors<float, kVectors> load(const std::uint8_t* run, const std::uint8_t* scale,
                                           std::int64_t /*next_scale*/, int part) const {
    const auto stored = hn::BitCast(Tag<std::uint32_t>(), hn::LoadU(Tag<std::uint8_t>(), run));
    const auto codes = part == 0 ? stored : hn::ShiftRight<16>(stored);
    const auto values = Format::scaled(hn::Load(Tag<float>(), this->table(scale).values.data()), scale);
    return {look_up(values, codes), look_up(values, hn::ShiftRight<4>(codes)),
            look_up(values, hn::ShiftRight<8>(codes)), look_up(values, hn::ShiftRight<12>(codes))};
  }
};

template <typename Format>
using NibblesForDots = std::conditional_t<
    Format::kScaleDepth == 16, Nibbles<Format>,
    std::conditional_t<Format::kScaleDepth == 128, ShiftedNibbles<Format>, RepeatedNibbles<Format>>>;
#else
template <typename Format>
using NibblesForDots = Nibbles<Format>;
#endif

#endif

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
