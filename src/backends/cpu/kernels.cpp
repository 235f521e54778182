// The instance list: Highway reads this file once for each instruction set.
#include "backends/cpu/kernels.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/input.hpp"

// A few targets keep the build short. Other processors than x86 get their baseline alone.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_DISABLED_TARGETS (~(HWY_NEON | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#define HWY_COMPILE_ONLY_STATIC
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/epilogue-inl.hpp"
#include "backends/cpu/simd/panels-inl.hpp"
#include "backends/cpu/simd/products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {
namespace {

template <typename Decoder, int kRows = kMaxTileRows>
constexpr TypeKernels instantiate() {
  using Word = typename Decoder::Word;
  if constexpr (kRows == 0) {
    return {.word_depth = Decoder::kWordDepth,
            .scale_unit = Decoder::kScaleUnit,
            .read_along = read_along<Decoder>,
            .read_across = read_across<Decoder>,
            .transpose = transpose<Word>};
  } else {
    TypeKernels kernels = instantiate<Decoder, kRows - 1>();
    if constexpr (has_tile(kIsa, false, kRows)) {
      kernels.panel[kRows] = outer_products<Verbatim<Word>, kRows, true>;
      kernels.outer[kRows] = outer_products<Decoder, kRows, false>;
    }
    if constexpr (has_tile(kIsa, true, kRows)) kernels.dot[kRows] = dot_products<Decoder, kRows>;
    return kernels;
  }
}

template <typename Decoder>
constexpr TypeKernels kInstances = instantiate<Decoder>();

const TypeKernels& for_type(DType type) {
  switch (type) {
    case DType::f64: return kInstances<Verbatim<double>>;
    case DType::f16: return kInstances<F16>;
    case DType::bf16: return kInstances<Bf16>;
    case DType::e4m3: return kInstances<Fp8<DType::e4m3>>;
    case DType::e5m2: return kInstances<Fp8<DType::e5m2>>;
    case DType::e4m3_fnuz: return kInstances<Fp8<DType::e4m3_fnuz>>;
    case DType::e5m2_fnuz: return kInstances<Fp8<DType::e5m2_fnuz>>;
    case DType::i8: return kInstances<Int8>;
    case DType::e2m1: return kInstances<Fp4>;
    default: return kInstances<Verbatim<float>>;
  }
}

constexpr Kernels kKernels{kIsa, for_type, finish, finish_wide, silu_and_mul};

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
    return list;
  }();
  return supported;
}

}  // namespace gemmsmith::cpu
#endif
