// Host side: TMA's descriptions of arrays.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/cuda/driver.cuh"
#include "gemmsmith/stages/sm90/params.hpp"

namespace gemmsmith::stages {

/// An array of elements of one, two or four bytes, innermost dimension first. Its address comes later.
struct BoxedArray {
  int element_bytes = 2;
  std::array<std::int64_t, 4> extents{};
  std::array<std::int64_t, 3> strides{};  ///< In elements. Those of a single entry are ignored.
  std::array<std::uint32_t, 3> box{};
  bool swizzled = true;  ///< For boxes that are 64 or 128 bytes wide.
};

inline TensorMap make_tensor_map(const BoxedArray& array) {
  static auto* const encode = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  std::array<cuuint64_t, 4> extents{};
  std::array<cuuint64_t, 3> strides{};
  for (std::size_t i = 0; i < extents.size(); ++i) extents[i] = array.extents[i];
  for (std::size_t i = 0; i < strides.size(); ++i) {
    strides[i] = extents[i + 1] == 1 ? 16 : array.strides[i] * array.element_bytes;
  }
  const std::array<cuuint32_t, 4> box = {array.box[0], array.box[1], array.box[2], 1};
  const std::array<cuuint32_t, 4> dense = {1, 1, 1, 1};
  const auto swizzle =
      box[0] * array.element_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
  constexpr std::array kTypes = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                 CU_TENSOR_MAP_DATA_TYPE_UINT32};
  TensorMap map;
  const CUresult status =
      encode(reinterpret_cast<CUtensorMap*>(&map), kTypes.at(array.element_bytes / 2), 4, &map,
             extents.data(), strides.data(), box.data(), dense.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             array.swizzled ? swizzle : CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw Error("cuTensorMapEncodeTiled failed with status " + std::to_string(status));
  return map;
}

inline void set_address(TensorMap& map, const void* data) {
  static auto* const replace =
      driver_function<decltype(cuTensorMapReplaceAddress)>("cuTensorMapReplaceAddress");
  const CUresult status = replace(reinterpret_cast<CUtensorMap*>(&map), const_cast<void*>(data));
  if (status != CUDA_SUCCESS)
    throw Error("cuTensorMapReplaceAddress failed with status " + std::to_string(status));
}

}  // namespace gemmsmith::stages
