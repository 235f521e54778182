// Which pre-passes lead from one form of a problem to another. This needs neither a GPU nor CUDA.
#pragma once

#include <cstddef>
#include <vector>

#include "backends/cuda/prepass/conversion.hpp"

namespace gemmsmith::cuda {

/// `problem` with one input as `type` in `order`: packed, or in rows padded to whole panels. Widening one
/// that `dequantizes` multiplies its scales in; all other scales stay.
Problem with_staged_input(Problem problem, Side side, DType type, Order order);

/// Bytes that the pre-passes read and write.
double restaging_traffic(const Problem& original, const Problem& staged);

/// `staged` is `original` but for a, b, their scales and `constant_weights`. Each operand that differs is
/// converted into the workspace:
///  - to any order, packed included, with other strides and 16-byte alignment;
///  - from 8 or 4 bits to bf16 or f16, K-major with strides that are multiples of 16 bytes, or packed;
///  - an input that `dequantizes` takes its scales along, but for those of the sums. Of nv, that leaves a
///    `tensor` scale that may be null;
///  - scales that vary along K go to another order or ld.
class Staging {
 public:
  struct Pass {
    Side side;
    bool scales;  ///< The input's scales, rather than the input.
    Lines from;
    Lines to;
    std::size_t offset = 0;  ///< Of its result in the workspace.
  };

  /// The workspace's counters and its first `reserved` bytes are left alone. Throws Unsupported if the
  /// problems differ in any other way.
  Staging(const Problem& original, const Problem& staged, std::size_t reserved);

  [[nodiscard]] const std::vector<Pass>& passes() const { return passes_; }
  [[nodiscard]] std::size_t workspace_bytes() const { return workspace_bytes_; }
  [[nodiscard]] Conversion conversion(const Pass& pass, const Operands& operands, void* workspace) const;
  /// The operands of `staged`, once every pass has run.
  [[nodiscard]] Operands staged_operands(Operands operands, void* workspace) const;

 private:
  Problem original_;
  std::vector<Pass> passes_;
  std::size_t workspace_bytes_;
};

}  // namespace gemmsmith::cuda
