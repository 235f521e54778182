#pragma once

#include <cstdint>

#include "backends/cpu/kernels.hpp"

namespace gemmsmith::cpu {

/// The values of all 256 codes of an FP8 type or e8m0.
const float* code_values(DType type);

/// A or B of one product, seen as lines by K whatever its storage.
class Input {
 public:
  static Input a(const Problem& problem, const Operands& operands, std::int64_t batch,
                 const TypeKernels& kernels);
  static Input b(const Problem& problem, const Operands& operands, std::int64_t batch,
                 const TypeKernels& kernels);

  [[nodiscard]] const TypeKernels& kernels() const { return *kernels_; }
  [[nodiscard]] bool along_k() const { return along_k_; }
  /// Bytes from a line to the one `lines` further on. Where runs lie across K, it counts whole strips.
  [[nodiscard]] std::int64_t distance(std::int64_t lines) const { return offset(lines, 0); }

  /// `scales` receives the block's scales. Unless `depth` starts where a scale does, it lies under one.
  [[nodiscard]] Block block(Range lines, Range depth, float* scales) const;

 private:
  Input(const void* data, const Matrix& matrix, std::int64_t origin, const TypeKernels& kernels);

  [[nodiscard]] std::int64_t offset(std::int64_t line, std::int64_t k) const;
  void read_scales(Range lines, Range depth, float* scales, Block& block) const;

  const TypeKernels* kernels_;
  const std::uint8_t* data_;
  int bits_;
  bool along_k_ = false;
  std::int64_t ld_;
  std::int64_t strip_stride_ = kStrip;  ///< Elements from strip to strip, where runs lie across K.
  std::int64_t batch_ = 0;
  Scaling scaling_ = Scaling::none;
  stages::InputView scales_;
  bool lines_share_scales_ = true;  ///< Within a strip.
};

}  // namespace gemmsmith::cpu
