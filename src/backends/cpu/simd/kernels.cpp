// The instance list: Highway reads this file once for each instruction set.
#include "backends/cpu/kernels.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/code_tables.hpp"
#include "backends/experts/passes.hpp"

// A few targets keep the build short. Other processors than x86 get their baseline alone.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#elif defined(__aarch64__)
// Register tiles need vectors of a known size.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_COMPILE_ONLY_STATIC
#else
#define HWY_COMPILE_ONLY_SCALAR
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.hpp"
#include "backends/cpu/simd/experts-inl.hpp"
#include "backends/cpu/simd/nibbles-inl.hpp"
#include "backends/cpu/simd/panels-inl.hpp"
#include "backends/cpu/simd/products-inl.hpp"
#include "backends/cpu/simd/squares-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {
namespace {

template <typename Decoder, typename DotDecoder = Decoder, int kRows = kMaxTileRows>
constexpr TypeKernels instantiate(const TypeKernels* words) {
  constexpr bool kLiesAcross = !is_4bit(Decoder::kType);
  if constexpr (kRows == 0) {
    TypeKernels kernels{.word_depth = Decoder::kWordDepth,
                        .unit = Decoder::kUnit,
                        .step = kStep<DotDecoder>,
                        .read_along = read_along<Decoder>,
                        .transpose = transpose<typename Decoder::Word>,
                        .words = words};
    if constexpr (kLiesAcross) kernels.read_across = read_across<Decoder>;
    if constexpr (requires { DotDecoder::kOrder; }) kernels.step_order = DotDecoder::kOrder;
    return kernels;
  } else {
    TypeKernels kernels = instantiate<Decoder, DotDecoder, kRows - 1>(words);
    if constexpr (kLiesAcross && outer_tile_vectors(kIsa, kRows) > 0)
      kernels.outer[kRows] = outer_products<Decoder, kRows>;
    if constexpr (dot_tile_columns(kIsa, Decoder::kType, kRows) > 0)
      kernels.dot[kRows] = dot_products<DotDecoder, kRows>;
    return kernels;
  }
}

template <typename Word>
constexpr TypeKernels kWordInstances = instantiate<Verbatim<Word>>(nullptr);
template <typename Decoder, typename DotDecoder = Decoder>
constexpr TypeKernels kInstances = instantiate<Decoder, DotDecoder>(&kWordInstances<typename Decoder::Word>);

const TypeKernels& for_input(DType type, Scaling scaling) {
  switch (type) {
    case DType::f64: return kInstances<Verbatim<double>>;
    case DType::f16: return kInstances<F16>;
    case DType::bf16: return kInstances<Bf16>;
    case DType::e4m3: return kInstances<Fp8<DType::e4m3>, E4m3ForDots>;
    case DType::e5m2: return kInstances<Fp8<DType::e5m2>>;
    case DType::e4m3_fnuz: return kInstances<Fp8<DType::e4m3_fnuz>>;
    case DType::e5m2_fnuz: return kInstances<Fp8<DType::e5m2_fnuz>>;
    case DType::i8: return kInstances<Int8>;
    case DType::e2m1:
      return scaling == Scaling::mx ? kInstances<Nibbles<Mxfp4>, NibblesForDots<Mxfp4>>
                                    : kInstances<Nibbles<Nvfp4>, NibblesForDots<Nvfp4>>;
    case DType::u4:
      return scale_block_k(scaling) % WideInt4::kScaleDepth == 0
                 ? kInstances<Nibbles<Int4>, NibblesForDots<WideInt4>>
                 : kInstances<Nibbles<Int4>, NibblesForDots<Int4>>;
    case DType::f32:
    case DType::i32:
    case DType::e8m0: break;
  }
  return kInstances<Verbatim<float>>;
}

constexpr Kernels kKernels{kIsa,
                           for_input,
                           &kInstances<Int8AsFloats>,
                           decode_scales,
                           finish,
                           finish_wide,
                           silu_and_mul,
                           swiglu_slot,
                           combine_slots,
                           kSquareKernels<std::uint16_t>,
                           kSquareKernels<std::uint8_t>,
                           turn_squares};

}  // namespace
}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemmsmith::cpu {

// Asking the compiler's runtime rather than Highway's spares users a shared library.
std::span<const Kernels> supported_kernels() {
  static const std::vector<Kernels> supported = [] {
    std::vector<Kernels> list;
#if HWY_TARGETS & HWY_AVX3 && HWY_STATIC_TARGET != HWY_AVX3
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw")) {
      list.push_back(N_AVX3::kKernels);
    }
#endif
#if HWY_TARGETS & HWY_AVX2 && HWY_STATIC_TARGET != HWY_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
      list.push_back(N_AVX2::kKernels);
    }
#endif
    list.push_back(HWY_STATIC_DISPATCH(kKernels));
#ifdef __x86_64__
    if (InstructionSet& best = list.front().isa; best.name == kAvx512.name) {
      best.has_int8_dots = __builtin_cpu_supports("avx512vnni");
      // Intel's cores multiply bf16 no faster with them than as f32.
      best.has_bf16_dots = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
    }
#endif
    return list;
  }();
  return supported;
}

}  // namespace gemmsmith::cpu
#endif
