#include "backends/cuda/direct/family.hpp"

#include <algorithm>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/common/lines.hpp"
#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/direct/candidates.hpp"
#include "backends/cuda/direct/kernels.hpp"
#include "backends/cuda/direct/params.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/cuda/dependent_launch.cuh"
#include "gemmsmith/stages/cuda/graph_edge.cuh"
#include "model/hopper/direct.hpp"

namespace gemmsmith::cuda::direct {
namespace {

using model::hopper::kDirectTiles;

/// Of each line. More would delay the previous kernel.
constexpr std::uint32_t kPrefetchedPanels = 8;
/// For each multiprocessor, beside an ordinary kernel. That one waits for memory's latency, which more would
/// lengthen by as much as they gain.
constexpr std::int64_t kPrefetchedBytesBeside = 16 * 1024;

Input describe(const Problem& problem, Side side) {
  const Lines lines = lines_of(problem, side);
  const auto bytes = [&](std::int64_t elements) {
    return static_cast<std::uint32_t>(bytes_of(lines.type, elements));
  };
  return {.batch_stride = bytes_of(lines.type, lines.batch_stride),
          .line_stride = bytes(lines.line_stride()),
          .panel_stride = bytes(lines.index(0, 0, panel_elements(lines.type)))};
}

Input describe(const Scales& scales) {
  if (!varies_along_k(scales.kind)) return {};
  const stages::InputView view = stages::make_block_scale_view(nullptr, scales);
  const std::int64_t bytes = bytes_of(view.type, 1);
  // A panel has one f32 or four e8m0.
  return {.batch_stride = bytes * view.batch_stride,
          .line_stride = static_cast<std::uint32_t>(bytes * view.row_stride),
          .panel_stride = static_cast<std::uint32_t>(4 * view.column_stride)};
}

/// In the last round, the next kernel's first loads fill the gap between the two. A layer measures faster if
/// that kernel is admitted at once, except with 8-bit weights.
std::uint32_t admitting_panel(const Problem& problem, const model::hopper::DirectTile& tile,
                              std::uint32_t panels) {
  if (problem.weights_are_fixed() && bits_of(problem.b.type) != 8) return 0;
  return panels - std::min<std::uint32_t>(panels, tile.round());
}

class DirectLauncher final : public Launcher {
 public:
  DirectLauncher(const Problem& problem, std::size_t instance, const Device& device)
      : problem_(problem),
        kernel_(kernel_of(instance, problem.a.type == DType::f16)),
        blocks_(static_cast<unsigned>(count_blocks(problem, kDirectTiles.at(instance), device))),
        threads_(kDirectTiles.at(instance).threads()),
        general_(model::hopper::needs_general_form(problem)),
        overlaps_(overlaps_launches(device)),
        device_(device.index) {
    for (const void* function : {kernel_.usual, kernel_.general}) {
      check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, kernel_.shared_bytes),
            "loading a direct kernel");
    }
    const model::hopper::DirectTile& tile = kDirectTiles.at(instance);
    const auto panels = stages::ceil_div<std::uint32_t>(problem.k, tile.panel_k());
    const auto pairs = static_cast<std::uint32_t>(problem.n / 2);
    const bool packed = problem.b.order == Order::packed;
    const std::int64_t running = std::min<std::int64_t>(blocks_, tile.residents * device.compute_units);
    const std::int64_t panel_bytes = problem.n * tile.weight_line_bytes() * running / blocks_;
    panels_beside_ = static_cast<std::uint32_t>(std::min<std::int64_t>(
        panels, (kPrefetchedBytesBeside * device.compute_units + panel_bytes / 2) / panel_bytes));
    params_ = {.a = describe(problem, Side::a),
               .b = describe(problem, Side::b),
               .a_scales = describe(problem.a_scales),
               .b_scales = describe(problem.b_scales),
               .k = static_cast<std::uint32_t>(problem.k),
               .panels = panels,
               .pairs = pairs,
               .pairs_each = pairs / blocks_,
               .blocks_with_more = pairs % blocks_,
               // Packed weights go straight into registers instead.
               .prefetched_panels = packed ? 0 : std::min(kPrefetchedPanels, panels),
               .admitting_panel = admitting_panel(problem, tile, panels),
               .packed = packed,
               .f16 = problem.a.type == DType::f16,
               .integer_weights = problem.b.type == DType::i8,
               .early_weights = problem.weights_are_fixed(),
               .early_scales = problem.constant_weights,
               .formula = {}};
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace /*workspace*/,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    Params params = with_operands(operands, scalars);
    stages::GraphEdge edge(native(stream), overlaps_);
    if (edge.start() == stages::Start::beside) {
      params.early_weights = params.early_scales = false;
      params.prefetched_panels = panels_beside_;
    }
    cudaLaunchAttribute overlap = stages::dependent_launch(edge.start() == stages::Start::when_admitted);
    const cudaLaunchConfig_t config{.gridDim = dim3(blocks_, static_cast<unsigned>(problem_.batch)),
                                    .blockDim = dim3(threads_),
                                    .dynamicSmemBytes = static_cast<std::size_t>(kernel_.shared_bytes),
                                    .stream = native(stream),
                                    .attrs = &overlap,
                                    .numAttrs = overlaps_ ? 1U : 0U};
    const bool general = general_ || reinterpret_cast<std::uintptr_t>(params.b_scales.data) % 4 != 0;
    void* argument = &params;
    check(cudaLaunchKernelExC(&config, general ? kernel_.general : kernel_.usual, &argument),
          "launching a direct kernel");
    edge.complete();
  }

 private:
  [[nodiscard]] Params with_operands(const Operands& operands, const Scalars& scalars) const {
    const auto bytes = [](const void* data) { return static_cast<const std::uint8_t*>(data); };
    Params params = params_;
    params.a.data = bytes(operands.a);
    params.b.data = bytes(operands.b);
    if (problem_.weight_only() && problem_.b_scales.kind != Scaling::mx) {
      params.line_scales = stages::make_line_scales(problem_, operands.b_scales, operands.b_zero_points);
    } else if (varies_along_k(problem_.b_scales.kind)) {
      params.a_scales.data = bytes(operands.a_scales);
      params.b_scales.data = bytes(operands.b_scales);
    }
    const stages::Formula<float>& formula = params.formula =
        stages::make_formula(problem_, operands, scalars);
    const bool plain_c = formula.c.data == nullptr || (is_16bit(formula.c.type) && !formula.gated());
    params.simple = is_16bit(problem_.d.type) && plain_c && formula.d_scale == nullptr &&
                    (formula.activation == Activation::none || formula.gated());
    params.has_terms = params.simple && (formula.alpha != 1 || formula.bias.data != nullptr ||
                                         formula.a_scale.data != nullptr || formula.b_scale.data != nullptr);
    return params;
  }

  Problem problem_;
  Kernel kernel_;
  unsigned blocks_;
  unsigned threads_;
  bool general_;
  bool overlaps_;
  int device_;
  std::uint32_t panels_beside_;
  Params params_;
};

}  // namespace

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device) {
  const std::optional<std::size_t> instance = model::hopper::direct_instance(solution);
  if (!instance) return nullptr;
  kFeatures.require(problem);
  const model::hopper::DirectTile& tile = kDirectTiles.at(*instance);
  if (const char* reason = model::hopper::why_not_direct(problem, tile.math)) throw Unsupported(reason);
  if (const char* reason = why_not(problem, tile, device)) throw Unsupported(reason);
  return std::make_unique<DirectLauncher>(problem, *instance, device);
}

}  // namespace gemmsmith::cuda::direct
