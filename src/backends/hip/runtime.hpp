// The HIP runtime, opened at run time and declared here, so that a build needs nothing of ROCm.
// tests/hip/declarations.hip compares these declarations with HIP's own header.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "gemmsmith/operands.hpp"

namespace gemmsmith::hip {

using Status = int;
/// A module, a function, an event, a graph or its executable.
using Handle = void*;

inline constexpr Status kSuccess = 0;
inline constexpr Status kNoDevice = 100;
inline constexpr int kMemcpyDefault = 4;
inline constexpr unsigned kStreamDefault = 0;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kCaptureActive = 1;

/// Asked for one by one, since the struct of a device's properties changed between versions.
enum Attribute : int {
  kClockKhz = 5,
  kL2Bytes = 19,
  kMajor = 23,
  kMinor = 61,
  kMultiprocessors = 63,
  kLdsBytes = 74,
  kChiplets = 10018,  ///< From HIP 7 on.
};

/// Calls X(name without "hip", type) for each.
#define GEMMSMITH_HIP_FUNCTIONS(X)                                                                           \
  X(DeviceGetAttribute, Status(int*, int, int))                                                              \
  X(DeviceGetName, Status(char*, int, int))                                                                  \
  X(DeviceSynchronize, Status())                                                                             \
  X(DeviceTotalMem, Status(std::size_t*, int))                                                               \
  X(EventCreate, Status(Handle*))                                                                            \
  X(EventDestroy, Status(Handle))                                                                            \
  X(EventElapsedTime, Status(float*, Handle, Handle))                                                        \
  X(EventRecord, Status(Handle, Stream))                                                                     \
  X(EventSynchronize, Status(Handle))                                                                        \
  X(Free, Status(void*))                                                                                     \
  X(FreeAsync, Status(void*, Stream))                                                                        \
  X(GetDevice, Status(int*))                                                                                 \
  X(GetDeviceCount, Status(int*))                                                                            \
  X(GetErrorString, const char*(Status))                                                                     \
  X(GetLastError, Status())                                                                                  \
  X(GraphDestroy, Status(Handle))                                                                            \
  X(GraphExecDestroy, Status(Handle))                                                                        \
  X(GraphInstantiateWithFlags, Status(Handle*, Handle, unsigned long long))                                  \
  X(GraphLaunch, Status(Handle, Stream))                                                                     \
  X(Malloc, Status(void**, std::size_t))                                                                     \
  X(MallocAsync, Status(void**, std::size_t, Stream))                                                        \
  X(MemGetInfo, Status(std::size_t*, std::size_t*))                                                          \
  X(MemcpyAsync, Status(void*, const void*, std::size_t, int, Stream))                                       \
  X(MemsetAsync, Status(void*, int, std::size_t, Stream))                                                    \
  X(ModuleGetFunction, Status(Handle*, Handle, const char*))                                                 \
  X(ModuleLaunchKernel, Status(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                               Stream, void**, void**))                                                      \
  X(ModuleLoadData, Status(Handle*, const void*))                                                            \
  X(RuntimeGetVersion, Status(int*))                                                                         \
  X(SetDevice, Status(int))                                                                                  \
  X(StreamBeginCapture, Status(Stream, int))                                                                 \
  X(StreamCreateWithFlags, Status(Stream*, unsigned))                                                        \
  X(StreamDestroy, Status(Stream))                                                                           \
  X(StreamEndCapture, Status(Stream, Handle*))                                                               \
  X(StreamGetCaptureInfo, Status(Stream, int*, unsigned long long*))                                         \
  X(StreamSynchronize, Status(Stream))                                                                       \
  X(ThreadExchangeStreamCaptureMode, Status(int*))

struct Runtime {
#define GEMMSMITH_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  GEMMSMITH_HIP_FUNCTIONS(GEMMSMITH_DECLARE)
#undef GEMMSMITH_DECLARE
};

/// Opens the copy that the process has already loaded, or else version 7 or 6. Throws Error if it cannot.
const Runtime& runtime();

/// Throws Error, naming `what` and the status, unless the status is success.
void check(Status status, const char* what);

struct Version {
  int major;
  int minor;
};

Version runtime_version();

/// Makes a device current for a scope.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int index_;
  int previous_ = 0;
};

/// For a scope, lets this thread allocate and wait while it or another thread captures a graph.
class RelaxedCapture {
 public:
  RelaxedCapture() { runtime().ThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { runtime().ThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  int mode_ = kCaptureModeRelaxed;
};

/// A handle or memory, with the function that releases it.
using Owned = std::unique_ptr<void, Status (*)(void*)>;

/// These use the current device. By default a stream does not wait for the null stream.
Owned make_stream(unsigned flags = kStreamNonBlocking);
Owned allocate(std::size_t bytes);

/// Both follow the stream's work, and finish before they return. Either side may be host memory.
void copy(void* to, const void* from, std::size_t bytes, Stream stream);
void fill(void* to, std::byte value, std::size_t bytes, Stream stream);

}  // namespace gemmsmith::hip
