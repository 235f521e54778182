#include "backends/cuda/grouped/fit.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cuda/grouped/params.hpp"
#include "model/hopper/space.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

using stages::ceil_div;
using stages::round_up;

const char* why_not(const Product& product, Math math) {
  const Problem& problem = product.problem;
  if (const char* reason = stages::why_not(problem, math)) return reason;
  if (stages::tokens_transposed(problem) || stages::weights_transposed(problem))
    return "its inputs must be contiguous along K";
  if (problem.k * bits_of(problem.a.type) % 128 != 0) return "a token must fill a multiple of 16 bytes";
  if (problem.n == 0 || problem.batch == 0) return "it needs weights";
  if (!is_f32_or_16bit(problem.d.type)) return "it cannot write this type";
  const Scales& scales = problem.b_scales;
  if (std::max({problem.a.ld, problem.a_scales.ld, scales.ld * problem.n}) >= 1 << 30)
    return "its strides must be below 2^30";
  if (scales.kind == Scaling::mx && scales.order != Order::row_major) return "its scales must lie along K";
  const bool shares_blocks = problem.gated() && !product.interleaved && !product.scales_by_half;
  if (stages::block_scaled(problem) && shares_blocks && problem.n / 2 % 64 != 0)
    return "the up projection must start at a multiple of 64";
  return nullptr;
}

bool is_within(int value, int least, int most) { return least <= value && value <= most; }

}  // namespace

Matrix staged_rows(DType type, std::int64_t k) { return {.type = type, .ld = round_up<std::int64_t>(k, 16)}; }

Scales staged_scales(Scaling kind, std::int64_t k) {
  const std::int64_t blocks = kind == Scaling::block ? ceil_div<std::int64_t>(k, scale_block_k(kind)) : 0;
  // Without padding, the quantiser can take several short rows as one.
  const bool is_short = k % 128 == 0 && k < kShortRow;
  return {.kind = kind, .ld = is_short ? blocks : round_up<std::int64_t>(blocks, stages::kSlotPanels)};
}

Product first_product(const Problem& problem, bool copies_tokens) {
  if (!problem.routed()) return {problem};
  Problem up = problem;
  up.grouping = Grouping::offsets;
  up.m = problem.m * problem.experts.top;
  up.epilogue.activation = problem.experts.gated() ? Activation::swiglu : Activation::none;
  up.d = staged_rows(problem.d.type, problem.hidden_columns());
  if (copies_tokens) up.a = staged_rows(up.a.type, up.k);
  const bool interleaved = up.gated() && problem.experts.interleaved;
  return {up, !copies_tokens, interleaved, up.gated() && !interleaved};
}

Product second_product(const Problem& layer) {
  Problem down = down_product(layer);
  down.grouping = Grouping::offsets;
  down.m = layer.m * layer.experts.top;
  down.a = staged_rows(down.a.type, down.k);
  down.a_scales = staged_scales(down.a_scales.kind, down.k);
  down.d = staged_rows(layer.d.type, down.n);
  down.epilogue = {.has_bias = layer.experts.has_down_bias,
                   .bias_type = layer.epilogue.bias_type,
                   .bias_batch_stride = down.n};
  return {down};
}

std::int64_t most_strips(const Problem& product, int height) {
  if (product.grouping == Grouping::counts) return product.batch * ceil_div<std::int64_t>(product.m, height);
  if (product.grouping == Grouping::row_ids) return product.m;
  return std::min(product.m, product.batch + product.m / height);
}

std::int64_t steps_of(const Problem& product, const ProductConfig& config) {
  return ceil_div<std::int64_t>(product.k, std::int64_t{config.tile().panel_k()} * config.tuning.panels);
}

stages::SharedLayout shared_layout(const Problem& product, const ProductConfig& config, int shared_limit) {
  return stages::fit_shared_layout(config.tile(), config.tuning, stages::block_scaled(product), shared_limit);
}

const char* why_not(const Product& product, const ProductConfig& config, int shared_limit) {
  const Problem& problem = product.problem;
  const Tile& tile = config.tile();
  const stages::Tuning& tuning = config.tuning;
  if (const char* reason = why_not(product, tile.math)) return reason;
  if (!is_within(tuning.stages, tile.loop().dequantizes ? 3 : 2, kMostStages) ||
      !is_within(tuning.panels, 1, tile.most_panels()) ||
      !std::has_single_bit(static_cast<unsigned>(tuning.panels)) || !is_within(tuning.cluster_m, 1, 2) ||
      !is_within(tuning.split_k, 1, 32) || !is_within(tuning.residents, 1, tile.blocks_per_sm()) ||
      !is_within(tuning.lead, 0, 1 << 20)) {
    return "a knob is out of range";
  }
  if (tuning.split_k > 1 && problem.numerics.batch_invariant) return "a split of K is not batch invariant";
  // A second warpgroup takes every other slab, which for gate and up comes to the same lines.
  if (model::hopper::fixes_warpgroup_lines(problem) && !problem.gated() && tile.warpgroups != 1)
    return "with f16 tokens, only tiles of one warpgroup are batch invariant";
  if (!std::in_range<std::uint16_t>(steps_of(problem, config))) return "K is too long";
  if (steps_of(problem, config) < tuning.split_k) return "K is too short to split";
  if (std::cmp_greater(shared_layout(problem, config, shared_limit).bytes, shared_limit))
    return "its stages do not fit shared memory";
  if (most_strips(problem, config.strip_height()) > (1 << 30) / ceil_div<std::int64_t>(problem.n, tile.n))
    return "the problem has too many tiles";
  return nullptr;
}

const char* why_not(const Problem& problem, const Config& config, int shared_limit) {
  if (!problem.grouped() || problem.routed() != config.down.has_value())
    return config.down ? "it runs a layer of experts" : "it runs a grouped product";
  if (const char* reason = why_not(first_product(problem), config.first, shared_limit)) return reason;
  if (!config.down) return nullptr;
  if (problem.experts.top == 0) return "it needs slots";
  if (!is_16bit(problem.d.type) || !stages::has_aligned_rows(problem))
    return "its results must have 16 bits, in rows that are aligned to 16 bytes";
  if (config.unsorted && problem.m * problem.experts.top > kMostUnsortedSlots)
    return "so many slots need a sort";
  if (config.copies_tokens && (config.unsorted || !takes_token_boxes(config.first.tile())))
    return "only tall tiles of sorted slots take copied tokens";
  if (!is_within(config.prefetch_mb, 0, 32)) return "a knob is out of range";
  return why_not(second_product(problem), *config.down, shared_limit);
}

}  // namespace gemmsmith::cuda::grouped
