#include "backends/cuda/grouped/launch.hpp"

#include <array>
#include <utility>

#include "backends/cuda/grouped/instances.hpp"
#include "gemmsmith/stages/cuda/dependent_launch.cuh"
#include "gemmsmith/stages/sm90/tensor_map.cuh"

namespace gemmsmith::cuda::grouped {
namespace {

using stages::ceil_div;
using stages::Divisor;

const void* kernel_of(std::size_t instance, bool f16) {
  constexpr auto kFinders = []<std::size_t... Shard>(std::index_sequence<Shard...>) {
    return std::array{&kernel_in_shard<Shard>...};
  }(std::make_index_sequence<kShards>{});
  return kFinders.at(instance % kShards)(instance / kShards, f16);
}

/// Whether 16 bytes can be copied from each row at any multiple of four scales.
bool lies_in_fours(const stages::InputView& scales, std::uint32_t columns) {
  return scales.column_stride == 1 && reinterpret_cast<std::uintptr_t>(scales.data) % 16 == 0 &&
         (scales.row_stride | scales.batch_stride | columns) % 4 == 0;
}

}  // namespace

ProductLaunch::ProductLaunch(const Product& product, const ProductConfig& config, const Device& device)
    : problem_(product.problem),
      tile_(config.tile()),
      kernel_(kernel_of(config.instance, problem_.a.type == DType::f16)) {
  const auto shared_limit = static_cast<int>(device.l1_bytes);
  check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit),
        "preparing a kernel");
  check(cudaFuncSetAttribute(kernel_, cudaFuncAttributePreferredSharedMemoryCarveout, 100),
        "preparing a kernel");
  const stages::Tuning& tuning = params_.tuning = config.tuning;
  params_.shared = shared_layout(problem_, config, shared_limit);
  params_.tiling = {.table = {.height = Divisor(config.strip_height())},
                    .tiles_n = Divisor(ceil_div<std::uint32_t>(problem_.n, tile_.n)),
                    .cluster = static_cast<std::uint32_t>(tuning.cluster_m),
                    .row_step = static_cast<std::uint32_t>(row_step(tile_))};
  params_.k_steps = static_cast<std::uint32_t>(steps_of(problem_, config));
  params_.workers = Divisor(static_cast<std::uint32_t>(std::min<std::int64_t>(
      std::max(1, device.compute_units / tuning.cluster_m) * std::int64_t{tuning.residents},
      most_strips(problem_, config.strip_height()) * params_.tiling.tiles_n.value() * tuning.split_k)));
  if (varies_along_k(problem_.b_scales.kind))
    params_.scale_blocks = ceil_div<std::uint32_t>(problem_.k, scale_block_k(problem_.b_scales.kind));
  describe_tokens(product);
  describe_weights(product);
  describe_output(device);
}

void ProductLaunch::describe_tokens(const Product& product) {
  params_.a.type = problem_.a.type;
  params_.token_batch_bytes = bytes_of(problem_.a.type, problem_.a.batch_stride);
  params_.token_line_bytes = static_cast<std::uint32_t>(bytes_of(problem_.a.type, problem_.a.ld));
  params_.k_bytes = static_cast<std::uint32_t>(bytes_of(problem_.a.type, problem_.k));
  params_.token_boxes = !product.gathers && takes_token_boxes(tile_);
  params_.loaders = 1 + (params_.token_boxes ? 2 : 64);
  if (!params_.token_boxes) return;
  const Matrix& a = problem_.a;
  const int element_bytes = is_16bit(a.type) ? 2 : 1;
  params_.a.batched = problem_.token_batch() > 1 && a.batch_stride != 0;
  params_.a.next.x = stages::kPanelBytes / element_bytes;
  params_.a_maps.whole =
      stages::make_tensor_map({.element_bytes = element_bytes,
                               .extents = {problem_.k, problem_.m, 1, params_.a.batched ? problem_.batch : 1},
                               .strides = {a.ld, 0, a.batch_stride},
                               .box = {params_.a.next.x, static_cast<std::uint32_t>(tile_.m / 2), 1}});
}

void ProductLaunch::describe_weights(const Product& product) {
  const Matrix& b = problem_.b;
  const bool packed = b.order == Order::packed;
  const std::int64_t columns = problem_.output_columns();
  Halves& halves = params_.halves;
  halves.second_box = problem_.gated() ? 0 : tile_.n / 2;
  halves.line_step = product.interleaved ? 2 : 1;
  if (problem_.gated()) halves.up_line = product.interleaved ? 1 : static_cast<std::uint32_t>(columns);
  if (product.scales_by_half && problem_.b_scales.kind == Scaling::block)
    halves.up_padding = static_cast<std::uint32_t>(-columns & 127);

  // MXFP4 moves as bytes.
  const int element_bytes = is_16bit(b.type) ? 2 : 1;
  const auto depth = static_cast<std::uint32_t>(tile_.weight_line_bytes() / element_bytes);
  const std::int64_t panels = packed ? ceil_div<std::int64_t>(problem_.k, tile_.panel_k()) : 1;
  const std::int64_t line = packed ? depth : b.ld;
  params_.b = {.type = b.type,
               .batched = problem_.batch > 1 && b.batch_stride != 0,
               .next = {packed ? 0 : depth, 0, packed ? 1U : 0U},
               .policy = params_.tuning.evict_first ? stages::kEvictFirst : stages::kEvictNormal};
  halves.maps[0] = halves.maps[1] = stages::make_tensor_map(
      {.element_bytes = element_bytes,
       .extents = {packed ? depth : problem_.k, columns, panels, params_.b.batched ? problem_.batch : 1},
       .strides = {line * halves.line_step, line * problem_.n,
                   packed ? line * problem_.n * panels : b.batch_stride},
       .box = {depth, static_cast<std::uint32_t>(tile_.n / 2), 1},
       .swizzled = tile_.weight_line_bytes() == stages::kPanelBytes});
  up_bytes_ = halves.up_line * line * element_bytes;
}

void ProductLaunch::describe_output(const Device& device) {
  params_.output = stages::output_path(problem_, tile_);
  params_.joint_windows = params_.tuning.split_k == 1;
  // An output that cannot stay in L2 for the next kernel should not push the inputs out.
  if (2 * problem_.token_batch() * problem_.m * problem_.output_columns() > device.l2_bytes)
    params_.d_policy = stages::kEvictFirst;
}

std::size_t ProductLaunch::partial_sum_bytes() const {
  if (params_.tuning.split_k == 1) return 0;
  return std::size_t{params_.workers.value()} * params_.tuning.cluster_m * tile_.warps() *
         tile_.sum_bytes_per_warp();
}

std::size_t ProductLaunch::table_bytes() const {
  return sizeof(Strip) * (1 + most_strips(problem_, static_cast<int>(params_.tiling.table.height.value())));
}

Params ProductLaunch::prepare(const Operands& operands, const Scalars& scalars, stages::Workspace workspace,
                              std::byte* table) const {
  Params params = params_;
  stages::set_address(params.halves.maps[0], operands.b);
  stages::set_address(params.halves.maps[1], static_cast<const std::byte*>(operands.b) + up_bytes_);
  if (params.token_boxes) stages::set_address(params.a_maps.whole, operands.a);
  params.tokens = static_cast<const std::byte*>(operands.a);
  params.a_scales = stages::make_block_scale_view(operands.a_scales, problem_.a_scales);
  params.b_scales = stages::make_block_scale_view(operands.b_scales, problem_.b_scales);
  params.line_scales = stages::make_line_scales(problem_, operands.b_scales, operands.b_zero_points);
  if (lies_in_fours(params.a_scales, params.scale_blocks)) params.scale_path = stages::ScalePath::rows;
  params.formula = stages::make_formula(problem_, operands, scalars);
  choose_epilogue(params, tile_);
  params.counters = workspace.counters;
  params.partial_sums = workspace.data();
  params.tiling.table.count = reinterpret_cast<std::uint32_t*>(table);
  params.tiling.table.strips = reinterpret_cast<Strip*>(table) + 1;
  return params;
}

void ProductLaunch::operator()(const Params& params, cudaStream_t stream) const {
  const auto cluster = static_cast<unsigned>(params.tuning.cluster_m);
  std::array attributes = {stages::dependent_launch(), cudaLaunchAttribute{}};
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {cluster, 1, 1};
  const cudaLaunchConfig_t config{.gridDim = dim3(params.workers.value() * cluster),
                                  .blockDim = dim3(tile_.threads()),
                                  .dynamicSmemBytes = params.shared.bytes,
                                  .stream = stream,
                                  .attrs = attributes.data(),
                                  .numAttrs = cluster > 1 ? 2U : 1U};
  void* argument = const_cast<Params*>(&params);
  check(cudaLaunchKernelExC(&config, kernel_, &argument), "launching a grouped product");
}

}  // namespace gemmsmith::cuda::grouped
