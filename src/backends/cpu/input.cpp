#include "backends/cpu/input.hpp"

#include <algorithm>
#include <bit>

#include "backends/cpu/packing.hpp"

namespace gemmsmith::cpu {

const float* code_values(DType type) {
  constexpr std::size_t kTypes = static_cast<std::size_t>(DType::e8m0) + 1;
  static const auto tables = [] {
    std::array<std::array<float, 256>, kTypes> values{};
    for (const DType each : {DType::e4m3, DType::e5m2, DType::e4m3_fnuz, DType::e5m2_fnuz, DType::e8m0}) {
      for (std::size_t index = 0; index < 256; ++index) {
        const auto code = static_cast<std::uint8_t>(index);
        values[static_cast<std::size_t>(each)][index] =
            each == DType::e8m0 ? stages::decode_e8m0(code) : stages::decode_fp8(each, code);
      }
    }
    return values;
  }();
  return tables[static_cast<std::size_t>(type)].data();
}

Input::Input(const void* data, const Matrix& matrix, std::int64_t origin, const TypeKernels& kernels)
    : kernels_(&kernels),
      data_(static_cast<const std::uint8_t*>(data) + bytes_of(matrix.type, origin)),
      bits_(bits_of(matrix.type)),
      ld_(matrix.ld) {}

Input Input::a(const Problem& problem, const Operands& operands, std::int64_t batch,
               const TypeKernels& kernels) {
  Input input(operands.a, problem.a, batch * problem.a.batch_stride, kernels);
  input.along_k_ = problem.a.order == Order::row_major;
  input.batch_ = batch;
  input.scaling_ = problem.a_scales.kind;
  input.scales_ = stages::make_block_scale_view(operands.a_scales, problem.a_scales);
  input.lines_share_scales_ = !varies_along_k(input.scaling_);
  return input;
}

Input Input::b(const Problem& problem, const Operands& operands, std::int64_t batch,
               const TypeKernels& kernels) {
  const bool packed = problem.b.order == Order::packed;
  const bool own_packing = packed && problem.b.batch_stride != 0;
  Input input(operands.b, problem.b,
              batch * (own_packing ? packed_elements(problem) : problem.b.batch_stride), kernels);
  input.along_k_ = problem.b.order == Order::col_major;
  if (packed) {
    input.ld_ = kStrip;
    input.strip_stride_ = packed_index(problem.k, 0, kStrip);
  }
  input.batch_ = batch;
  input.scaling_ = problem.b_scales.kind;
  input.scales_ = stages::make_block_scale_view(operands.b_scales, problem.b_scales);
  input.lines_share_scales_ = input.scaling_ <= Scaling::block;
  return input;
}

std::int64_t Input::offset(std::int64_t line, std::int64_t k) const {
  return (along_k_ ? line * ld_ + k : line / kStrip * strip_stride_ + line % kStrip + k * ld_) * bits_ / 8;
}

Block Input::block(Range lines, Range depth, float* scales) const {
  Block block{.data = data_ + offset(lines.first, depth.first),
              .stride = ld_ * bits_ / 8,
              .lines = static_cast<int>(lines.count),
              .depth = static_cast<int>(depth.count),
              .scales = scales};
  if (kernels_->scale_unit != 0) read_scales(lines, depth, scales, block);
  return block;
}

void Input::read_scales(Range lines, Range depth, float* scales, Block& block) const {
  constexpr int kLinesPerBlockScale = 128;
  constexpr int kWholeDepth = 30;
  const bool varies = varies_along_k(scaling_);
  const float unit = kernels_->scale_unit;
  block.scale_shift = varies ? std::countr_zero(static_cast<unsigned>(scale_block_k(scaling_))) : kWholeDepth;
  const std::int64_t first = depth.first >> block.scale_shift;
  const std::int64_t steps = ((depth.count - 1) >> block.scale_shift) + 1;
  const std::int64_t line_step = along_k_ ? steps : 1;
  const std::int64_t depth_step = along_k_ ? 1 : kStrip;

  if (lines_share_scales_) {
    block.scale_stride = along_k_ ? 0 : kStrip;
    for (std::int64_t step = 0; step < steps; ++step) {
      const float scale = varies ? scales_.at(batch_, lines.first / kLinesPerBlockScale, first + step) : 1;
      std::fill_n(scales + step * depth_step, depth_step, unit * scale);
    }
    return;
  }

  block.scale_stride = static_cast<int>(along_k_ ? steps : kStrip);
  if (!along_k_ && lines.count < kStrip) std::fill_n(scales, steps * kStrip, 0.0F);
  const auto copy = [&](const auto* stored, const auto& value_of) {
    const std::int64_t stride = scales_.column_stride;
    for (std::int64_t line = 0; line < lines.count; ++line) {
      const auto* from = stored + scales_.index(batch_, lines.first + line, first);
      float* to = scales + line * line_step;
      for (std::int64_t step = 0; step < steps; ++step) to[step * depth_step] = value_of(from[step * stride]);
    }
  };
  if (scales_.type == DType::f32) {
    copy(static_cast<const float*>(scales_.data), [unit](float scale) { return unit * scale; });
  } else {
    // Only FP4 has these scales, and its unit is 1.
    copy(static_cast<const std::uint8_t*>(scales_.data),
         [values = code_values(scales_.type)](std::uint8_t code) { return values[code]; });
  }
}

}  // namespace gemmsmith::cpu
