// Operands as kernels address them: a pointer, a type and strides, by value.
#pragma once

#include <cstdint>

#include "gemmsmith/problem.hpp"
#include "gemmsmith/stages/common/numbers.hpp"

namespace gemmsmith::stages {

/// A plain matrix in either storage order.
struct InputView {
  const void* data = nullptr;
  DType type = DType::f32;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t batch_stride = 0;

  [[nodiscard]] GEMMSMITH_HD std::int64_t index(std::int64_t batch, std::int64_t row,
                                                std::int64_t column) const {
    return batch * batch_stride + row * row_stride + column * column_stride;
  }
  template <typename Real = float>
  [[nodiscard]] GEMMSMITH_HD Real at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return load_element<Real>(data, type, index(batch, row, column));
  }
};

inline InputView make_input_view(const void* data, const Matrix& matrix) {
  const bool by_rows = matrix.order == Order::row_major;
  return {data, matrix.type, by_rows ? matrix.ld : 1, by_rows ? 1 : matrix.ld, matrix.batch_stride};
}

/// Scales as a matrix [blocks of lines, blocks of K]. An axis that has one block has a stride of 0.
inline InputView make_block_scale_view(const void* data, const Scales& scales) {
  if (!varies_along_k(scales.kind))
    return {data, scale_type(scales), scales.kind == Scaling::rowwise ? 1 : 0, 0, scales.batch_stride};
  return make_input_view(data, {.type = scale_type(scales),
                                .order = scales.order,
                                .ld = scales.ld,
                                .batch_stride = scales.batch_stride});
}

struct OutputView {
  void* data = nullptr;
  DType type = DType::f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t ld = 0;
  std::int64_t batch_stride = 0;

  [[nodiscard]] GEMMSMITH_HD std::int64_t index(std::int64_t batch, std::int64_t row,
                                                std::int64_t column) const {
    return batch * batch_stride + row * ld + column;
  }
  template <typename Real>
  GEMMSMITH_HD void store(std::int64_t batch, std::int64_t row, std::int64_t column, Real value) const {
    store_element(data, type, index(batch, row, column), value);
  }
};

/// The part of an input's scaling that is constant along K, and so applies to finished sums.
struct ScaleView {
  const float* data = nullptr;
  std::int64_t stride = 0;  ///< 0 for one scale, 1 for one a line.
  std::int64_t batch_stride = 0;

  [[nodiscard]] GEMMSMITH_HD float at(std::int64_t batch, std::int64_t line) const {
    return data != nullptr ? data[batch * batch_stride + line * stride] : 1.0F;
  }
};

/// Whether these are the scales that a ScaleView reads. Kernels multiply all others in as they go along K.
constexpr bool scales_sums(const Scales& scales) {
  return (scales.kind == Scaling::tensor || scales.kind == Scaling::rowwise) &&
         scales.type == ScaleType::standard;
}

/// With `global_each`, every matrix of the batch has a global scale of its own.
inline ScaleView make_scale_view(const void* data, const float* global_scale, const Scales& scales,
                                 bool global_each = false) {
  if (format_of(scales.kind).has_global_scale) return {global_scale, 0, global_each ? 1 : 0};
  if (!scales_sums(scales)) return {};
  return {static_cast<const float*>(data), scales.kind == Scaling::rowwise ? 1 : 0, scales.batch_stride};
}

/// One value an output channel.
struct BiasView {
  const void* data = nullptr;
  DType type = DType::f32;
  std::int64_t batch_stride = 0;

  template <typename Real = float>
  [[nodiscard]] GEMMSMITH_HD Real at(std::int64_t batch, std::int64_t column) const {
    if (data == nullptr) return 0;
    const std::int64_t index = batch * batch_stride + column;
    // Only sums of 64 bits meet a bias of another type, which keeps the others' code short.
    if constexpr (sizeof(Real) == sizeof(float)) return load_float(data, type, index);
    return load_element<Real>(data, type, index);
  }
};

}  // namespace gemmsmith::stages
