#include "backends/experts/layer.hpp"

#include <algorithm>
#include <utility>

#include "backends/quantizer_setup.hpp"
#include "core/operands.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::experts {
namespace {

constexpr int kWidePiece = 16;

std::int64_t aligned_ld(DType type, std::int64_t columns) {
  return stages::round_up<std::int64_t>(columns, kWidePiece / bytes_of(type, 1));
}

/// One of the layer's products, with a row for each slot in A and D.
Problem over_slots(const Problem& layer, Problem product) {
  product.m = layer.m * layer.experts.top;
  product.grouping = Grouping::offsets;
  product.a = {.type = product.a.type, .ld = aligned_ld(product.a.type, product.k)};
  product.d = {.type = product.d.type, .ld = aligned_ld(product.d.type, product.n)};
  product.a_scales = with_dense_strides(product).a_scales;
  return product;
}

Problem first_product(const Problem& layer) {
  Problem product = up_product(layer);
  product.epilogue = {};
  product.d.type = DType::f32;
  return over_slots(layer, product);
}

Problem second_product(const Problem& layer) {
  Problem product = down_product(layer);
  if (layer.experts.has_down_bias)
    product.epilogue = {
        .has_bias = true, .bias_type = layer.epilogue.bias_type, .bias_batch_stride = layer.k};
  return over_slots(layer, product);
}

/// The target is row-major, and its rows are aligned if `alignment` allows wide pieces.
RowCopy copy_between(const Extent& from, int alignment, const Extent& to) {
  const auto element = static_cast<int>(bytes_of(from.type, 1));
  const bool by_rows = from.order == Order::row_major;
  const int in_wide = kWidePiece / element;
  const bool wide =
      by_rows && alignment == kWidePiece && from.ld % in_wide == 0 && from.columns % in_wide == 0;
  const int each = wide ? in_wide : 1;
  return {.from_row_stride = by_rows ? from.ld / each : 1,
          .from_piece_stride = by_rows ? 1 : from.ld,
          .to_row_stride = to.ld / each,
          .pieces = from.columns / each,
          .piece_bytes = element * each};
}

class LayerLauncher final : public Launcher {
 public:
  LayerLauncher(const Problem& layer, Steps steps)
      : layer_(layer), up_(first_product(layer)), down_(second_product(layer)), run_(std::move(steps.run)) {
    if (!up_.empty()) up_launcher_ = steps.bind_up({up_, seam_of(layer)});
    if (!down_.empty()) down_launcher_ = steps.bind_down({down_});
    for (const Launcher* launcher : {up_launcher_.get(), down_launcher_.get()})
      bytes_ = std::max(bytes_, launcher != nullptr ? launcher->workspace_bytes() : 0);
    const auto size_of = [](const Problem& product, Operand operand) {
      return extent_of(product, operand).bytes();
    };
    rows_ = reserve(bytes_of(DType::i32, up_.m));
    ends_ = reserve(bytes_of(DType::i32, layer.batch));
    tokens_ = reserve(std::max({size_of(up_, Operand::a), size_of(down_, Operand::a)}));
    scales_ = reserve(std::max(size_of(up_, Operand::a_scales), size_of(down_, Operand::a_scales)));
    results_ = reserve(std::max(size_of(up_, Operand::d), size_of(down_, Operand::d)));
    hidden_ = quantizes() ? reserve(saturating_fma(down_.m, bytes_of(layer.d.type, hidden_ld()))) : tokens_;
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return bytes_; }
  [[nodiscard]] bool uses_counters() const override { return false; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    std::byte* const memory = workspace.start;
    auto* const ends = reinterpret_cast<std::int32_t*>(memory + ends_);
    const Slots slots{stages::make_routing(layer_, operands), up_.m,
                      static_cast<std::int32_t>(layer_.experts.top),
                      reinterpret_cast<std::int32_t*>(memory + rows_)};
    Operands product{.a = memory + tokens_, .d = memory + results_, .groups = ends};
    run_(SortSlots{slots, ends}, stream);
    if (up_launcher_) {
      run_(gathering(slots, operands, memory), stream);
      product.a_scales = gathers_scales() ? memory + scales_ : operands.a_scales;
      product.b = operands.b;
      product.b_scales = operands.b_scales;
      product.b_global_scale = operands.b_global_scale;
      product.b_zero_points = operands.b_zero_points;
      up_launcher_->launch(product, {}, workspace, stream);
      run_(activating(slots, operands, scalars, memory), stream);
    }
    if (down_launcher_) {
      // A static scale is only read.
      void* const scales = layer_.experts.static_scale
                               ? static_cast<void*>(const_cast<float*>(operands.hidden_scale))
                               : memory + scales_;
      if (quantizes()) {
        run_(make_quantizer(down_, Input::a, memory + hidden_, {.type = layer_.d.type, .ld = hidden_ld()},
                            {memory + tokens_, scales, nullptr, layer_.experts.static_scale}),
             stream);
      }
      product.a_scales = scales;
      product.b = operands.down;
      product.b_scales = operands.down_scales;
      product.b_global_scale = operands.down_global_scale;
      product.b_zero_points = operands.down_zero_points;
      product.bias = operands.down_bias;
      down_launcher_->launch(product, {}, workspace, stream);
    }
    run_(CombineSlots{.slots = slots,
                      .results = memory + results_,
                      .results_ld = down_.d.ld,
                      .d = {operands.d, layer_.d.type, layer_.m, layer_.k, layer_.d.ld},
                      .weighs = !layer_.experts.weight_on_input},
         stream);
  }

 private:
  [[nodiscard]] bool quantizes() const { return layer_.a_scales.kind != Scaling::none; }
  [[nodiscard]] bool gathers_scales() const { return quantizes() && layer_.a_scales.kind != Scaling::tensor; }
  [[nodiscard]] std::int64_t hidden_ld() const { return aligned_ld(layer_.d.type, down_.k); }

  /// Returns the offset of that much more workspace.
  std::size_t reserve(std::int64_t bytes) {
    constexpr std::int64_t kBeyondAnyMemory = std::int64_t{1} << 58;
    if (bytes > kBeyondAnyMemory) throw Unsupported("the layer's slots need more than 2^58 bytes");
    const std::size_t offset = stages::round_up(bytes_, kWorkspaceAlignment);
    bytes_ = offset + stages::round_up<std::size_t>(bytes, kWorkspaceAlignment);
    return offset;
  }

  [[nodiscard]] GatherTokens gathering(const Slots& slots, const Operands& operands,
                                       std::byte* memory) const {
    const auto copy = [&](Operand operand, int alignment, const void* from, void* to) {
      RowCopy result = copy_between(extent_of(layer_, operand), alignment, extent_of(up_, operand));
      result.from = from;
      result.to = to;
      return result;
    };
    return {slots, copy(Operand::a, layer_.a.alignment, operands.a, memory + tokens_),
            gathers_scales() ? copy(Operand::a_scales, sizeof(float), operands.a_scales, memory + scales_)
                             : RowCopy{}};
  }

  [[nodiscard]] ActivateSums activating(const Slots& slots, const Operands& operands, const Scalars& scalars,
                                        std::byte* memory) const {
    const Epilogue& epilogue = layer_.epilogue;
    const bool interleaved = layer_.experts.interleaved;
    return {
        .slots = slots,
        .sums = reinterpret_cast<const float*>(memory + results_),
        .sums_ld = up_.d.ld,
        .bias = {epilogue.has_bias ? operands.bias : nullptr, epilogue.bias_type, epilogue.bias_batch_stride},
        .formula = stages::make_hidden_formula(layer_, scalars),
        .hidden = {memory + hidden_, layer_.d.type, down_.m, down_.k, hidden_ld()},
        .column_step = interleaved ? 2 : 1,
        .up_distance = interleaved ? 1 : layer_.n - down_.k,
        .weighs = layer_.experts.weight_on_input};
  }

  Problem layer_;
  Problem up_;
  Problem down_;
  std::function<void(const Pass&, Stream)> run_;
  std::unique_ptr<const Launcher> up_launcher_;
  std::unique_ptr<const Launcher> down_launcher_;
  std::size_t bytes_ = kWorkspaceCounterBytes;
  // These are offsets in the workspace. The two products use the same three for A, its scales and D.
  std::size_t rows_ = 0;
  std::size_t ends_ = 0;
  std::size_t tokens_ = 0;
  std::size_t scales_ = 0;
  std::size_t results_ = 0;
  std::size_t hidden_ = 0;
};

}  // namespace

std::int64_t seam_of(const Problem& problem) {
  const int block = format_of(problem.b_scales.kind).block_channels;
  const bool has_halves = problem.routed() && problem.experts.gated() && !problem.experts.interleaved;
  return has_halves && block > 1 && problem.n / 2 % block != 0 ? problem.n / 2 : 0;
}

std::unique_ptr<const Launcher> compose_layer(const Problem& layer, Steps steps) {
  return std::make_unique<LayerLauncher>(layer, std::move(steps));
}

}  // namespace gemmsmith::experts
