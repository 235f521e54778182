#include "backends/cuda/grouped/layer.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/common/packing.hpp"
#include "backends/cuda/elementwise/quantize.hpp"
#include "backends/cuda/grouped/launch.hpp"
#include "backends/cuda/grouped/small_kernels.hpp"
#include "backends/quantizer_setup.hpp"
#include "core/operands.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

/// It writes the product's A and its scales, which lie in the workspace. A given scale is only read.
Quantizer quantizer_for(const Problem& product, const Operands& operands, const void* values,
                        const Matrix& layout, bool scale_is_given) {
  return make_quantizer(
      product, Input::a, values, layout,
      {const_cast<void*>(operands.a), const_cast<void*>(operands.a_scales), nullptr, scale_is_given});
}

/// Dense rows of whole blocks can be joined, which gives the same codes and scales with fewer thread blocks.
Quantizer with_joined_rows(Quantizer rows) {
  constexpr std::int64_t kLeastRows = 1024;
  if (rows.kind != Scaling::block || rows.scale_line_stride * rows.block_k != rows.k) return rows;
  for (; rows.k < kShortRow && rows.lines % 2 == 0 && rows.lines > kLeastRows; rows.lines /= 2) {
    for (std::int64_t* const length :
         {&rows.k, &rows.blocks_along_k, &rows.values.row_stride, &rows.line_stride, &rows.scale_line_stride})
      *length *= 2;
  }
  return rows;
}

/// In the workspace, that lets a kernel read a whole slot's scales from the end of a row.
bool has_padded_scales(const Problem& product) { return product.a_scales.ld % stages::kSlotPanels == 0; }

/// It keeps to as many experts as a wave of tiles has, which is where it still pays.
Prefetch prefetch_for(const Problem& layer, int megabytes, const Device& device) {
  constexpr std::int64_t kLinesOfUnit = 256;
  const Matrix& b = layer.b;
  const bool packed = b.order == Order::packed;
  if (!packed && b.ld != layer.k) return {};
  const std::int64_t bytes =
      bytes_of(b.type, packed ? packed_elements(b.type, layer.n, layer.k) : layer.n * layer.k);
  const std::int64_t wave = stages::ceil_div(kLinesOfUnit * device.compute_units, layer.n);
  return {.expert_stride = packed && b.batch_stride != 0 ? bytes : bytes_of(b.type, b.batch_stride),
          .expert_chunks =
              static_cast<std::uint32_t>(std::min<std::int64_t>(INT32_MAX, bytes / Prefetch::kChunkBytes)),
          .chunks = megabytes * 1'000'000 / Prefetch::kChunkBytes,
          .slots = static_cast<std::uint32_t>(std::min(wave, layer.m * layer.experts.top))};
}

class LayerLauncher final : public Launcher {
 public:
  LayerLauncher(const Problem& layer, const Config& config, const Device& device)
      : layer_(layer),
        staged_(with_staged_tokens(layer)),
        down_(second_product(staged_).problem),
        hidden_rows_(first_product(staged_).problem.d),
        first_(first_product(staged_, config.copies_tokens), config.first, device),
        second_({down_}, config.down.value(), device),
        prefetch_(prefetch_for(layer, config.prefetch_mb, device)),
        copy_stride_(config.copies_tokens ? bytes_of(staged_.a.type, staged_rows(staged_.a.type, layer.k).ld)
                                          : 0),
        sorts_(!config.unsorted),
        device_(device.index) {
    const auto bytes = [](const Problem& product, Operand operand) {
      return extent_of(product, operand).bytes();
    };
    const std::size_t partial_sums = std::max(first_.partial_sum_bytes(), second_.partial_sum_bytes());
    splits_ = partial_sums != 0;
    reserve(kWorkspaceCounterBytes + partial_sums);
    tables_ = {reserve(first_.table_bytes()), reserve(second_.table_bytes())};
    slot_of_row_ = reserve(down_.m * sizeof(std::uint32_t));
    row_of_slot_ = reserve(down_.m * sizeof(std::uint32_t));
    if (layer.prologue.quantizes()) {
      tokens_ = reserve(bytes(staged_, Operand::a));
      token_scales_ = reserve(bytes(staged_, Operand::a_scales));
    }
    copies_ = reserve(down_.m * copy_stride_);
    hidden_ = hidden_codes_ = reserve(bytes_of(hidden_rows_.type, down_.m * hidden_rows_.ld));
    if (quantizes_hidden()) {
      hidden_codes_ = reserve(bytes(down_, Operand::a));
      hidden_scales_ = reserve(bytes(down_, Operand::a_scales));
    }
    results_ = reserve(bytes(down_, Operand::d));
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return bytes_; }
  [[nodiscard]] bool uses_counters() const override { return splits_; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    const Experts& experts = layer_.experts;
    const Operands up = first_operands(operands, workspace.start);
    const Operands down = second_operands(operands, workspace.start);
    Operands rows = up;
    if (copy_stride_ != 0) rows.a = workspace.start + copies_;
    Params first = first_.prepare(rows, scalars, workspace, workspace.start + tables_[0]);
    Params second = second_.prepare(down, {}, workspace, workspace.start + tables_[1]);
    const auto list = [&](std::size_t offset) {
      return sorts_ ? reinterpret_cast<std::uint32_t*>(workspace.start + offset) : nullptr;
    };
    const Sort sort{stages::make_routing(layer_, operands),
                    static_cast<std::uint32_t>(down_.m),
                    list(slot_of_row_),
                    list(row_of_slot_),
                    {first.tiling.table, second.tiling.table}};
    first.routing = second.routing = sort.routing;
    first.unsorted_slots = second.unsorted_slots = sorts_ ? 0 : sort.slots;
    first.sources = {sort.slot_of_row, stages::Divisor(static_cast<std::uint32_t>(experts.top))};
    first.weighs_input = experts.weight_on_input;
    first.has_terms |= experts.weight_on_input;
    first.hidden = stages::make_hidden_formula(layer_, scalars);
    first.makes_hidden = true;
    first.simple &= experts.activation == ExpertActivation::swiglu;
    second.follows_product = second.early_scales = true;
    if (has_padded_scales(down_)) second.scale_path = stages::ScalePath::rows;
    if (layer_.prologue.quantizes() && has_padded_scales(staged_)) first.scale_path = stages::ScalePath::rows;

    const Quantizer tokens = quantizer_for(staged_, up, operands.a, layer_.a, layer_.prologue.static_scale);
    Prefetch prefetch = prefetch_;
    prefetch.weights = static_cast<const std::byte*>(operands.b);
    prepare_layer(sort, layer_.prologue.quantizes() ? &tokens : nullptr, prefetch, native(stream));
    if (copy_stride_ != 0) {
      spread({static_cast<const std::byte*>(up.a), bytes_of(staged_.a.type, staged_.a.ld),
              workspace.start + copies_, copy_stride_, bytes_of(staged_.a.type, staged_.k),
              static_cast<std::uint32_t>(experts.top)},
             sort, native(stream));
    }
    first_(first, native(stream));
    if (quantizes_hidden()) {
      quantize(with_joined_rows(quantizer_for(down_, down, up.d, hidden_rows_, experts.static_scale)),
               native(stream));
    }
    second_(second, native(stream));
    combine({.routing = sort.routing,
             .row_of_slot = sort.row_of_slot,
             .results = down.d,
             .results_ld = down_.d.ld,
             .d = {operands.d, layer_.d.type, layer_.m, layer_.k, layer_.d.ld},
             .top = static_cast<std::uint32_t>(experts.top),
             .weighs = !experts.weight_on_input},
            native(stream));
  }

 private:
  [[nodiscard]] bool quantizes_hidden() const { return down_.a_scales.kind != Scaling::none; }

  /// Returns the offset of that much more workspace.
  std::size_t reserve(std::size_t bytes) {
    return std::exchange(bytes_, bytes_ + stages::round_up(bytes, kWorkspaceAlignment));
  }

  [[nodiscard]] Operands first_operands(Operands operands, std::byte* workspace) const {
    operands.d = workspace + hidden_;
    if (!layer_.prologue.quantizes()) return operands;
    operands.a = workspace + tokens_;
    operands.a_scales = workspace + token_scales_;
    if (layer_.prologue.static_scale) operands.a_scales = operands.static_scale;
    return operands;
  }

  [[nodiscard]] Operands second_operands(const Operands& operands, std::byte* workspace) const {
    Operands down{.a = workspace + hidden_codes_,
                  .b = operands.down,
                  .d = workspace + results_,
                  .bias = operands.down_bias,
                  .a_scales = workspace + hidden_scales_,
                  .b_scales = operands.down_scales,
                  .b_global_scale = operands.down_global_scale,
                  .b_zero_points = operands.down_zero_points};
    if (layer_.experts.static_scale) down.a_scales = operands.hidden_scale;
    return down;
  }

  Problem layer_;
  Problem staged_;
  Problem down_;
  Matrix hidden_rows_;
  ProductLaunch first_;
  ProductLaunch second_;
  Prefetch prefetch_;
  std::int64_t copy_stride_;  ///< It is 0 unless the tokens are copied.
  bool sorts_;
  bool splits_ = false;
  int device_;
  std::size_t bytes_ = 0;
  // These are offsets in the workspace.
  std::array<std::size_t, 2> tables_{};
  std::size_t slot_of_row_ = 0;
  std::size_t row_of_slot_ = 0;
  std::size_t tokens_ = 0;
  std::size_t token_scales_ = 0;
  std::size_t copies_ = 0;
  std::size_t hidden_ = 0;
  std::size_t hidden_codes_ = 0;
  std::size_t hidden_scales_ = 0;
  std::size_t results_ = 0;
};

}  // namespace

Problem with_staged_tokens(Problem layer) {
  const Prologue prologue = std::exchange(layer.prologue, {});
  if (!prologue.quantizes()) return layer;
  layer.a = staged_rows(prologue.quantize_to.type, layer.k);
  layer.a_scales = staged_scales(prologue.quantize_to.scaling, layer.k);
  return layer;
}

std::unique_ptr<const Launcher> bind_layer(const Problem& layer, const Config& config, const Device& device) {
  return std::make_unique<LayerLauncher>(layer, config, device);
}

}  // namespace gemmsmith::cuda::grouped
