#include "backends/cuda/router/params.hpp"

#include <bit>

#include "backends/cuda/common/lines.hpp"

namespace gemmsmith::cuda::router {
namespace {

Input describe(const Lines& lines, const void* data) {
  const auto bytes = [&](std::int64_t elements) {
    return static_cast<std::uint32_t>(bytes_of(lines.type, elements));
  };
  return {.data = static_cast<const std::uint8_t*>(data),
          .lines = static_cast<std::uint32_t>(lines.count),
          .line_stride = bytes(lines.line_stride()),
          .panel_stride = bytes(lines.index(0, 0, kPanelK))};
}

std::uint32_t log_of(int power) { return std::countr_zero(static_cast<unsigned>(power)); }

}  // namespace

Params make_params(const Problem& problem, const Config& config, const Operands& operands,
                   const Scalars& scalars) {
  const stages::Formula<float> formula = stages::make_formula(problem, operands, scalars);
  return {.a = describe(lines_of(problem, Side::a), operands.a),
          .b = describe(lines_of(problem, Side::b), operands.b),
          .k = static_cast<std::uint32_t>(problem.k),
          .block_k = static_cast<std::uint32_t>(config.block_k(problem)),
          .blocks_n = stages::Divisor(config.blocks_n(problem)),
          .log_warps_m = log_of(config.warps_m),
          .log_warps_k = log_of(config.warps_k),
          .log_cluster = log_of(config.cluster_k),
          .early_weights = problem.weights_are_fixed(),
          .simple = problem.d.type == DType::f32 && formula.c.data == nullptr && formula.d_scale == nullptr &&
                    formula.activation == Activation::none,
          .formula = formula};
}

}  // namespace gemmsmith::cuda::router
