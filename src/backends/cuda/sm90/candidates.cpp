#include "backends/cuda/sm90/candidates.hpp"

#include <array>
#include <ranges>

#include "backends/cuda/prepass/staging.hpp"
#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/choice.hpp"
#include "model/hopper/cost.hpp"
#include "model/hopper/space.hpp"

namespace gemmsmith::cuda::sm90 {
namespace {

using model::hopper::Config;

bool has_row_major_scales(const Problem& problem) {
  return stages::block_scaled(problem) && problem.a_scales.order == Order::row_major;
}

/// The type in which wgmma takes one input. What it cannot multiply is widened.
DType multiplied_type(const Problem& problem, Side side, Route route) {
  const DType own = matrix_of(problem, side).type;
  const DType other = matrix_of(problem, side == Side::a ? Side::b : Side::a).type;
  const bool native = stages::is_ocp_fp8(own) && stages::is_ocp_fp8(other);
  if (side == Side::b ? route.keeps_weights : route.keeps_fp8_tokens) return own;
  if (own == DType::e2m1) {
    // f16 holds every NVFP4 weight, but not every MXFP4 one.
    return other == DType::f16 && problem.b_scales.kind == Scaling::nv ? other : DType::bf16;
  }
  if (problem.widens_weights()) return problem.widened_type();
  return is_fp8(own) && !native ? DType::bf16 : own;
}

/// Decoding takes longer than memory, except for e2m1.
double widening_slowdown(const Problem& problem, const Problem& staged) {
  const DType type = problem.b.type;
  if (!problem.widens_weights() || staged.b.type == type || type == DType::e2m1) return 1;
  return type == DType::e4m3 || type == DType::i8 ? 1.45 : 2.2;
}

double restaging_us(const Problem& problem, const Problem& staged, const Device& device) {
  constexpr double kLaunchUs = 2.8;
  constexpr double kBytesPerUsAtOneGbps = 0.75e3;
  const double bytes = restaging_traffic(problem, staged) * widening_slowdown(problem, staged);
  return bytes == 0 ? 0 : kLaunchUs + bytes / (kBytesPerUsAtOneGbps * device.memory_gbps);
}

constexpr std::array kRoutes = {Route{}, Route{.keeps_row_major_scales = true}, Route{.keeps_weights = true},
                                Route{.keeps_weights = true, .keeps_fp8_tokens = true}};

/// That loop scales its products, where the others round each weight, so M must not choose between them.
bool must_run_w4a8(const Problem& problem) {
  return problem.numerics.batch_invariant && problem.a.type == DType::e4m3 && problem.b.type == DType::u4 &&
         stages::why_not(staged_problem(problem, kRoutes.back()), stages::Math::w4a8) == nullptr;
}

bool is_open(Route route, const Problem& problem, const Device& device) {
  if (!route.keeps_fp8_tokens && must_run_w4a8(problem)) return false;
  return is_hopper(device) && (!route.keeps_row_major_scales || has_row_major_scales(problem)) &&
         (!route.keeps_weights || problem.weight_only() || is_4bit(problem.b.type)) &&
         (!route.keeps_fp8_tokens || problem.a.type == DType::e4m3);
}

Candidate rate(Config config, Route route, const Problem& staged, const Device& device,
               const model::hopper::Figures& figures, double prepass_us) {
  model::hopper::Prediction prediction = predict(staged, config, device, figures);
  prediction.parts.prepass = prepass_us;
  config.row_major_scales = route.keeps_row_major_scales;
  return {to_solution(config), prediction.us + prepass_us, config.tuning.stream_k > 0, prediction.parts};
}

}  // namespace

Problem staged_problem(Problem problem, Route route) {
  const Problem original = problem;
  for (const Side side : {Side::a, Side::b}) {
    const Matrix& matrix = matrix_of(original, side);
    const DType type = multiplied_type(original, side, route);
    const bool keeps_order = type == matrix.type && (is_16bit(type) || matrix.order == Order::packed);
    Order order = keeps_order ? matrix.order : k_major_order(side);
    if (is_4bit(type)) order = Order::packed;
    if (type != matrix.type || order != matrix.order || !stages::tma_can_address(matrix, problem.batch)) {
      problem = with_staged_input(problem, side, type, order);
    }
  }
  if (has_row_major_scales(problem) && !route.keeps_row_major_scales) {
    const std::int64_t ld = stages::round_up<std::int64_t>(problem.m, 32);
    const bool shared = problem.batch == 1 || problem.a_scales.batch_stride == 0;
    problem.a_scales = {Scaling::block, Order::col_major, ld,
                        shared ? 0 : ld * stages::ceil_div<std::int64_t>(problem.k, 128)};
  }
  return problem;
}

std::vector<Candidate> candidates(const Problem& problem, const Device& device,
                                  const model::hopper::Figures& figures) {
  std::vector<Candidate> all;
  for (const Route route : kRoutes) {
    if (!is_open(route, problem, device)) continue;
    const Problem staged = staged_problem(problem, route);
    const double prepass_us = restaging_us(problem, staged, device);
    for (const Config& config : model::hopper::search_space(staged, device))
      all.push_back(rate(config, route, staged, device, figures, prepass_us));
  }
  return all;
}

std::optional<Candidate> best(const Problem& problem, const Device& device,
                              const model::hopper::Figures& figures, double limit_us) {
  std::optional<Candidate> best;
  // The later routes save a pre-pass, so they tend to set the tighter limit.
  for (const Route route : kRoutes | std::views::reverse) {
    if (!is_open(route, problem, device)) continue;
    const Problem staged = staged_problem(problem, route);
    const double prepass_us = restaging_us(problem, staged, device);
    if (const std::optional<Config> config =
            model::hopper::fastest(staged, device, figures, limit_us - prepass_us)) {
      best = rate(*config, route, staged, device, figures, prepass_us);
      limit_us = best->predicted_us;
    }
  }
  return best;
}

std::optional<double> slowdown(const Problem& problem, const Solution& solution, const Device& device,
                               const model::hopper::Figures& figures) {
  const std::optional<Config> config = model::hopper::to_config(solution);
  if (!config || !kFeatures.covers(features_of(problem))) return std::nullopt;
  const Route route = route_of(*config);
  if (!is_open(route, problem, device)) return std::nullopt;
  const Problem staged = staged_problem(problem, route);
  const stages::Tile& tile = config->tile();
  if (stages::why_not(staged, tile.math) != nullptr || why_not(staged, tile) != nullptr ||
      why_not(staged, tile, config->tuning, static_cast<int>(device.l1_bytes)) != nullptr)
    return std::nullopt;
  const double us =
      rate(*config, route, staged, device, figures, restaging_us(problem, staged, device)).predicted_us;
  const std::optional<Candidate> fastest = best(problem, device, figures, us);
  return fastest ? us / fastest->predicted_us : 1;
}

}  // namespace gemmsmith::cuda::sm90
