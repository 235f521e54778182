// Compiles only if our declarations of the runtime agree with HIP's own header. check-declarations.sh runs
// it.
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

#include <type_traits>

#include "backends/hip/runtime.hpp"

namespace gemmsmith::hip {

/// The type that we declare in its place: int for an enumeration, and void for what a handle points to.
template <typename Type>
struct Plain {
  using type =
      std::conditional_t<std::is_enum_v<Type>, int, std::conditional_t<std::is_class_v<Type>, void, Type>>;
  static_assert(sizeof(std::conditional_t<std::is_enum_v<Type>, Type, int>) == sizeof(int));
};

template <typename Type>
struct Plain<Type*> {
  using type = typename Plain<Type>::type*;
};

template <typename Result, typename... Arguments>
auto plain(Result (*)(Arguments...)) -> typename Plain<Result>::type (*)(typename Plain<Arguments>::type...);

// The header overloads this one for C++.
constexpr hipError_t (*hipMallocAsync)(void**, size_t, hipStream_t) = ::hipMallocAsync;

#define GEMMSMITH_COMPARE(name, ...) \
  static_assert(std::is_same_v<decltype(plain(hip##name)), decltype(Runtime::name)>, #name);
GEMMSMITH_HIP_FUNCTIONS(GEMMSMITH_COMPARE)

constexpr bool same(long ours, long theirs) { return ours == theirs; }

static_assert(same(kSuccess, hipSuccess));
static_assert(same(kNoDevice, hipErrorNoDevice));
static_assert(same(kMemcpyDefault, hipMemcpyDefault));
static_assert(same(kStreamDefault, hipStreamDefault));
static_assert(same(kStreamNonBlocking, hipStreamNonBlocking));
static_assert(same(kCaptureModeRelaxed, hipStreamCaptureModeRelaxed));
static_assert(same(kCaptureActive, hipStreamCaptureStatusActive));
static_assert(same(kClockKhz, hipDeviceAttributeClockRate));
static_assert(same(kL2Bytes, hipDeviceAttributeL2CacheSize));
static_assert(same(kMajor, hipDeviceAttributeComputeCapabilityMajor));
static_assert(same(kMinor, hipDeviceAttributeComputeCapabilityMinor));
static_assert(same(kMultiprocessors, hipDeviceAttributeMultiprocessorCount));
static_assert(same(kLdsBytes, hipDeviceAttributeMaxSharedMemoryPerBlock));
static_assert(HIP_VERSION / 10'000'000 == HIP_VERSION_MAJOR &&
              HIP_VERSION / 100'000 % 100 == HIP_VERSION_MINOR);
#if HIP_VERSION_MAJOR >= 7
static_assert(same(kChiplets, hipDeviceAttributeNumberOfXccs));
#endif

}  // namespace gemmsmith::hip
