#include "backends/cpu/input.hpp"

#include <algorithm>
#include <bit>

#include "backends/cpu/scratch.hpp"

namespace gemmsmith::cpu {

Input::Input(const void* data, DType type, const Layout& layout, const void* scale_data, const Scales& scales,
             std::int64_t batch, const TypeKernels& kernels)
    : kernels_(&kernels),
      type_(type),
      layout_(layout),
      data_(static_cast<const std::uint8_t*>(data) + bytes_of(type, batch * layout.batch_stride)),
      batch_(batch),
      scaling_(scales.kind),
      scales_(stages::make_block_scale_view(scale_data, scales)) {}

Input Input::a(const Problem& problem, const Operands& operands, std::int64_t batch, const Kernels& kernels) {
  const Layout layout{problem.a.order == Order::row_major, problem.a.ld, kGroup, problem.a.batch_stride};
  Input input(operands.a, problem.a.type, layout, operands.a_scales, problem.a_scales, batch,
              kernels.for_input(problem.a.type, problem.a_scales.kind));
  // FP8 tokens carry both units, which spares the weights a multiplication.
  input.constant_scale_ =
      input.kernels_->unit * kernels.for_input(problem.b.type, problem.b_scales.kind).unit;
  input.scales_rows_ = input.scaling_ == Scaling::block;
  return input;
}

Input Input::b(const Problem& problem, const Operands& operands, std::int64_t batch, const Kernels& kernels,
               DecodedScale* decoded) {
  const DType type = problem.b.type;
  const bool as_floats = problem.weight_only() && type == DType::i8;
  Input input(operands.b, type, weight_layout(problem), operands.b_scales, problem.b_scales, batch,
              as_floats ? *kernels.int8_as_floats : kernels.for_input(type, problem.b_scales.kind));
  if (problem.weight_only()) input.constant_scale_ = input.kernels_->unit;
  if (decodes_scales(problem)) input.decoded_ = decoded;
  input.decode_scales_ = kernels.decode_scales;
  if (problem.b_scales.has_zero_points) input.zero_points_ = operands.b_zero_points;
  return input;
}

Input Input::from_seam(std::int64_t line) const {
  if (line == 0) return *this;
  Input rest = *this;
  rest.data_ += bytes_of(type_, layout_.index(line, 0));
  const auto blocks = stages::ceil_div<std::int64_t>(line, format_of(scaling_).block_channels);
  rest.scales_.data =
      static_cast<const std::byte*>(scales_.data) + bytes_of(scales_.type, scales_.index(0, blocks, 0));
  return rest;
}

Block Input::block(Range lines, Range depth) const {
  Block block{.data = data_ + bytes_of(type_, layout_.index(lines.first, depth.first)),
              .stride = bytes_of(type_, layout_.ld),
              .group_stride = bytes_of(type_, layout_.group_stride),
              .lines = static_cast<int>(lines.count),
              .depth = static_cast<int>(depth.count),
              .scales = reinterpret_cast<const std::uint8_t*>(&constant_scale_),
              .first_line = lines.first};
  if (decoded_ != nullptr) {
    decode_scales(lines, depth, block);
  } else if (varies_along_k(scaling_) && !scales_rows_) {
    const std::int64_t first = scales_.index(batch_, 0, depth.first / scale_block_k(scaling_));
    block.scales = static_cast<const std::uint8_t*>(scales_.data) + bytes_of(scales_.type, first);
    block.scale_line_stride = bytes_of(scales_.type, scales_.row_stride);
    block.scale_depth_stride = bytes_of(scales_.type, scales_.column_stride);
  }
  return block;
}

void Input::decode_scales(Range lines, Range depth, Block& block) const {
  const ScaleFormat& format = format_of(scaling_);
  const auto blocks_of = [](Range range, std::int64_t size) {
    return size == 0 ? Range{0, 1}
                     : Range{range.first / size, stages::ceil_div(range.end(), size) - range.first / size};
  };
  const Range rows = blocks_of(lines, format.block_channels);
  const Range columns = blocks_of(depth, format.block_k);
  // Whole rows without padding are one run, which spares short ones their calls and their ragged ends.
  const bool one_run =
      format.block_k != 0 && scales_.column_stride == 1 && scales_.row_stride == columns.count;
  const std::int64_t rows_in_run = one_run ? rows.count : 1;
  for (std::int64_t row = 0; row < rows.count; row += rows_in_run) {
    DecodedScale* const out = decoded_ + row * columns.count;
    decode_scales_(
        {scales_.data, scales_.type, zero_points_, scales_.index(batch_, rows.first + row, columns.first),
         scales_.column_stride, rows_in_run * columns.count, constant_scale_},
        out);
    // Scales that are constant along K apply to the sums.
    if (format.block_k == 0) out->scale = constant_scale_;
  }
  block.scales = reinterpret_cast<const std::uint8_t*>(decoded_);
  block.scale_line_stride = columns.count * std::int64_t{sizeof(DecodedScale)};
  block.first_line = lines.first % format.block_channels;
  if (format.block_k == 0) return;
  block.scale_depth_stride = sizeof(DecodedScale);
  block.group_shift =
      std::countr_zero(static_cast<unsigned>(format.block_k / scale_block_k(Scaling::group32)));
}

Prefetcher Input::prefetcher(Range lines, Range depth, std::int64_t rows) const {
  constexpr std::int64_t kPace = Prefetcher::kPaceProducts / 8;
  if (depth.count == 0) return {};
  const bool by_groups = !layout_.along_k && layout_.group_stride != kGroup;
  std::int64_t run = layout_.along_k ? depth.count : lines.count;
  std::int64_t runs = layout_.along_k ? lines.count : depth.count;
  if (by_groups) {
    run = depth.count * kGroup;
    runs = stages::ceil_div(lines.count, kGroup);
  }
  const auto address =
      std::bit_cast<std::uintptr_t>(data_) + bytes_of(type_, layout_.index(lines.first, depth.first));
  return {.address = address,
          .run_end = address + bytes_of(type_, run),
          .run_bytes = bytes_of(type_, run),
          .stride = bytes_of(type_, by_groups ? layout_.group_stride : layout_.ld),
          .runs_left = runs,
          .pace = stages::ceil_div(kPace * bits_of(type_), rows)};
}

void Input::apply_row_scales(Range rows, Range depth, const Words& panel) const {
  constexpr std::int64_t kSpan = scale_block_k(Scaling::block);
  if (!scales_rows_) return;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    auto* words = panel.row<float>(row);
    for (std::int64_t first = 0; first < depth.count; first += kSpan) {
      const float scale = scales_.at(batch_, rows.first + row, (depth.first + first) / kSpan);
      const std::int64_t end = std::min(first + kSpan, depth.count);
#pragma omp simd
      for (std::int64_t k = first; k < end; ++k) words[k] *= scale;
    }
  }
}

void Input::scale_sums(std::int64_t rows, Range lines, const Words& sums) const {
  if (varies_along_k(scaling_) || scales_.type == DType::f32) return;
  for (std::int64_t first = 0; first < lines.count; first += kStrip) {
    const std::int64_t count = std::min(kStrip, lines.count - first);
    std::array<float, kStrip> scales{};
    for (std::int64_t i = 0; i < count; ++i) scales[i] = scales_.at(batch_, lines.first + first + i, 0);
    for (std::int64_t row = 0; row < rows; ++row) {
      float* const words = sums.row<float>(row) + first;
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) words[i] *= scales[i];
    }
  }
}

}  // namespace gemmsmith::cpu
