#include "core/extent.hpp"

namespace gemmsmith {

std::int64_t Extent::matrix_elements() const {
  if (order == Order::packed || rows == 0 || columns == 0) return 0;
  return saturating_fma(runs() - 1, ld, run_length());
}

std::int64_t Extent::elements() const {
  const std::int64_t one = matrix_elements();
  return one == 0 || batch == 0 ? 0 : saturating_fma(batch - 1, batch_stride, one);
}

int alignment_class(const Matrix& matrix, std::int64_t batch) {
  if (matrix.order == Order::packed) return 16;
  const auto low_bytes = [&](std::int64_t stride) { return bytes_of(matrix.type, stride % 32); };
  const std::int64_t all =
      matrix.alignment | 16 | low_bytes(matrix.ld) | (batch > 1 ? low_bytes(matrix.batch_stride) : 0);
  return static_cast<int>(all & -all);
}

}  // namespace gemmsmith
