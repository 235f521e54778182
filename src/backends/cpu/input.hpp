#pragma once

#include <cstdint>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/packing.hpp"

namespace gemmsmith::cpu {

/// A or B of one product, seen as lines by K whatever its storage.
class Input {
 public:
  static Input a(const Problem& problem, const Operands& operands, std::int64_t batch,
                 const Kernels& kernels);
  /// `decoded` is scratch memory for the scales of one block.
  static Input b(const Problem& problem, const Operands& operands, std::int64_t batch, const Kernels& kernels,
                 DecodedScale* decoded);

  /// The lines from one at which blocks of scales start anew. Only FP8 has one beside 0.
  [[nodiscard]] Input from_seam(std::int64_t line) const;

  [[nodiscard]] const TypeKernels& kernels() const { return *kernels_; }
  [[nodiscard]] bool along_k() const { return layout_.along_k; }

  /// Unless `depth` starts where a scale does, it lies under one. Lines across K start with a group. The
  /// block lasts until the next one is asked for.
  [[nodiscard]] Block block(Range lines, Range depth) const;
  /// Paced to get through these lines while `rows` rows are multiplied by as many others.
  [[nodiscard]] Prefetcher prefetcher(Range lines, Range depth, std::int64_t rows) const;
  /// Scales the converted rows of a block-scaled A. All other scales along K are applied by conversion.
  void apply_row_scales(Range rows, Range depth, const Words& panel) const;
  /// Applies the scales that are constant along K, if the epilogue cannot read their type.
  void scale_sums(std::int64_t rows, Range lines, const Words& sums) const;

 private:
  Input(const void* data, DType type, const Layout& layout, const void* scale_data, const Scales& scales,
        std::int64_t batch, const TypeKernels& kernels);

  void decode_scales(Range lines, Range depth, Block& block) const;

  const TypeKernels* kernels_;
  DType type_;
  Layout layout_;
  const std::uint8_t* data_;
  std::int64_t batch_;
  Scaling scaling_;
  stages::InputView scales_;
  float constant_scale_ = 1;  ///< What conversion applies to FP8 where it reads no scales.
  bool scales_rows_ = false;
  DecodedScale* decoded_ = nullptr;  ///< Null where the decoders read scales as they are stored.
  decltype(Kernels::decode_scales) decode_scales_ = nullptr;
  const std::uint8_t* zero_points_ = nullptr;
};

}  // namespace gemmsmith::cpu
