// What the preload library hands to libgemmsmith. It is plain data, since the former has no C++ runtime.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemmsmith/export.hpp"

namespace gemmsmith::intercept {

/// The values of `cudaDataType`. NVIDIA's enumerations are restated, so that building needs no toolkit.
enum VendorType : int {
  kF32 = 0,
  kF64 = 1,
  kF16 = 2,
  kI8 = 3,
  kI32 = 10,
  kBf16 = 14,
  kE4m3 = 28,
  kE5m2 = 29
};

/// The values of `cublasComputeType_t`.
enum ComputeType : int {
  kSumF16 = 64,
  kSumF32 = 68,
  kSumF64 = 70,
  kSumI32 = 72,
  kSumF32FromF16 = 74,
  kSumF32FromBf16 = 75,
  kSumF32FromTf32 = 77
};

struct VendorMatrix {
  const void* data = nullptr;
  int type = kF32;
  std::int64_t ld = 0;
  std::int64_t batch_stride = 0;
};

/// Device memory that the program has given the vendor's library to work in.
struct VendorWorkspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// One of cuBLAS's GEMM functions, with the settings of its handle.
struct GemmCall {
  int transa = 0;
  int transb = 0;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  const void* alpha = nullptr;
  VendorMatrix a{};
  VendorMatrix b{};
  const void* beta = nullptr;
  VendorMatrix c{};
  int compute_type = kSumF32;
  std::int64_t batch = 1;

  void* handle = nullptr;
  void* stream = nullptr;
  int pointer_mode = 0;
  int math_mode = 0;
  int multiprocessors = 0;  ///< That the call may use; 0 for all.
};

using GetAttribute = int (*)(void* descriptor, int attribute, void* value, std::size_t bytes,
                             std::size_t* written);

struct DescribedMatrix {
  const void* data = nullptr;
  void* layout = nullptr;
};

/// `cublasLtMatmul`, with the functions that read its descriptors, from the same copy of the library.
struct MatmulCall {
  void* description = nullptr;
  const void* alpha = nullptr;
  DescribedMatrix a{};
  DescribedMatrix b{};
  const void* beta = nullptr;
  DescribedMatrix c{};
  DescribedMatrix d{};
  VendorWorkspace workspace{};
  void* stream = nullptr;
  GetAttribute get_description = nullptr;
  GetAttribute get_layout = nullptr;
};

/// None of them throws. The first two return whether they have launched the product.
struct Hooks {
  bool (*gemm)(const GemmCall& call);
  bool (*matmul)(const MatmulCall& call);
  /// A handle of cuBLAS got a workspace, or lost it if that is empty.
  void (*workspace_set)(void* handle, VendorWorkspace workspace);
  /// An executable graph was made, or updated, from a graph.
  void (*instantiated)(void* executable, void* graph);
  void (*launched)(void* executable);
  void (*destroying)(void* graph_or_executable);
};

}  // namespace gemmsmith::intercept

/// Null, after a warning, if every call has to go to the vendor. The number changes with this header.
extern "C" GEMMSMITH_API const gemmsmith::intercept::Hooks* gemmsmith_private_hooks_2();
