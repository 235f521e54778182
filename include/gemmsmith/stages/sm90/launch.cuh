// Host side: binds a kernel made of the stages to a problem, and launches it.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "gemmsmith/stages/cuda/dependent_launch.cuh"
#include "gemmsmith/stages/cuda/graph_edge.cuh"
#include "gemmsmith/stages/sm90/fit.hpp"
#include "gemmsmith/stages/sm90/input_layout.cuh"

namespace gemmsmith::stages {

/// Only a kernel that gives every job to `TileEpilogue` may take C through its pipeline. Any other would
/// never release those stages.
enum class AddendPath : std::uint8_t { memory, pipeline };

/// Immutable, like a Plan. It belongs to the device that was current when it was made.
class Launch {
 public:
  /// `kernel` was compiled for `tile`, and takes a `Params` first. Throws Unsupported with the reason.
  Launch(const void* kernel, const Problem& problem, const Tile& tile, const Tuning& tuning,
         AddendPath addend = AddendPath::memory)
      : kernel_(kernel), problem_(problem), tile_(tile) {
    const int shared_limit = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    kTileFeatures.require(problem);
    refuse(why_not(problem, tile.math));
    if (tile.loop().has_f16_form() && tile.f16_tokens != (problem.a.type == DType::f16))
      refuse("its tile is for the other type of tokens");
    refuse(why_not(problem, tile));
    refuse(why_not(problem, tile, tuning, shared_limit));
    // With fewer, the consumers would wait for ever for the registers that they ask for.
    cudaFuncAttributes compiled{};
    require(cudaFuncGetAttributes(&compiled, kernel));
    if (compiled.numRegs < tile.launch_registers()) refuse("its launch bounds are not those of its tile");
    require(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit));
    require(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, 100));

    params_.tuning = tuning;
    params_.columns = tile.columns();
    params_.shared = fit_shared_layout(tile, tuning, block_scaled(problem), shared_limit);
    fills_multiprocessor_ = std::cmp_greater(2 * params_.shared.bytes, shared_limit);
    params_.cluster_k = Divisor(tuning.cluster_k);
    params_.schedule = Dealer(make_schedule(problem, tile, tuning, count_active_clusters(shared_limit)));
    if (!params_.schedule.valid()) refuse("the problem has too many K steps to share out");
    params_.early_weights = problem.weights_are_fixed();
    params_.early_scales = problem.constant_weights;
    params_.lines = static_cast<std::uint32_t>(problem.n);
    if (varies_along_k(problem.b_scales.kind)) {
      params_.scale_blocks = ceil_div<std::uint32_t>(problem.k, scale_block_k(problem.b_scales.kind));
    }
    InputLayout(problem, tile, tuning, false).describe(params_.a, params_.a_maps);
    InputLayout(problem, tile, tuning, true).describe(params_.b, params_.b_maps);
    describe_output();
    if (addend == AddendPath::pipeline && adds_c_at_once(problem, tile, tuning, params_.shared))
      describe_addend();
    if (!can_read_c(problem, tile, params_.addend_steps != 0)) refuse("its tile cannot read C");
    if (takes_scale_boxes(problem, tile)) describe_token_scales();
  }

  /// To be zeroed once. Nothing unless K is split through the workspace.
  [[nodiscard]] std::size_t workspace_bytes() const {
    return stages::workspace_bytes(params_.schedule, tile_, params_.tuning);
  }

  [[nodiscard]] std::int64_t blocks() const {
    return std::int64_t{params_.schedule.workers} * params_.tuning.cluster_blocks();
  }
  /// If so, no block of the next kernel can start beside one of these.
  [[nodiscard]] bool fills_multiprocessor() const { return fills_multiprocessor_; }

  /// `more` are the kernel's further arguments.
  template <typename... More>
  void operator()(const Operands& operands, const Scalars& scalars, Workspace workspace, Stream stream,
                  More... more) const {
    Params params = params_;
    set_address(params.a_maps.whole, operands.a);
    set_address(params.b_maps.whole, operands.b);
    if (params.a.ragged) set_address(params.a_maps.edge, operands.a);
    if (params.b.ragged) set_address(params.b_maps.edge, operands.b);
    if (reinterpret_cast<std::intptr_t>(operands.a_scales) % 16 != 0) params.scale_path = ScalePath::words;
    if (params.scale_path != ScalePath::words) set_address(params.a_scale_map, operands.a_scales);
    params.a_scales = make_block_scale_view(operands.a_scales, problem_.a_scales);
    params.b_scales = make_block_scale_view(operands.b_scales, problem_.b_scales);
    params.line_scales = make_line_scales(problem_, operands.b_scales, operands.b_zero_points);
    params.scale_rows = rows_of(params.b_scales);
    params.exact_alpha = scalars.alpha;
    params.formula = make_formula(problem_, operands, scalars);
    if (params.formula.c.data == nullptr) params.addend_steps = 0;
    if (params.addend_steps != 0) set_address(params.c_map, operands.c);
    params.kept_stages = params.tuning.cluster_k > 1 ? static_cast<int>(params.addend_steps) : 0;
    choose_epilogue(params, tile_);
    params.counters = workspace.counters;
    params.partial_sums = workspace.data();
    await_at_thread_exit(static_cast<cudaStream_t>(stream));
    GraphEdge edge(static_cast<cudaStream_t>(stream), fills_multiprocessor_ && !params.tuning.serial);
    if (edge.start() == Start::beside) params.early_weights = params.early_scales = false;
    Attributes attributes{dependent_launch(edge.start() == Start::when_admitted && !params.tuning.serial)};
    const cudaLaunchConfig_t config = configure(attributes, params.schedule.workers, params.shared.bytes,
                                                static_cast<cudaStream_t>(stream));
    std::array<void*, 1 + sizeof...(More)> arguments = {&params, &more...};
    require(cudaLaunchKernelExC(&config, kernel_, arguments.data()));
    edge.complete();
  }

 private:
  using Attributes = std::array<cudaLaunchAttribute, 2>;

  static void refuse(const char* reason) {
    if (reason != nullptr) throw Unsupported(reason);
  }
  static void require(cudaError_t status) {
    if (status != cudaSuccess)
      throw Error(std::string("CUDA refused a Hopper kernel: ") + cudaGetErrorString(status));
  }
  static int device_attribute(cudaDeviceAttr attribute) {
    int device = 0;
    int value = 0;
    require(cudaGetDevice(&device));
    require(cudaDeviceGetAttribute(&value, attribute, device));
    return value;
  }

  [[nodiscard]] ScaleRows rows_of(const InputView& scales) const {
    if (scales.column_stride != 1 || scales.row_stride * problem_.n > INT32_MAX) return ScaleRows::scattered;
    const std::intptr_t offsets = reinterpret_cast<std::intptr_t>(scales.data) | scales.row_stride |
                                  scales.batch_stride | params_.scale_blocks;
    return offsets % 4 == 0 ? ScaleRows::aligned : ScaleRows::unaligned;
  }

  cudaLaunchConfig_t configure(Attributes& attributes, unsigned clusters, std::size_t shared_bytes,
                               cudaStream_t stream) const {
    const Tuning& tuning = params_.tuning;
    const dim3 cluster(tuning.cluster_m, tuning.cluster_n, tuning.cluster_k);
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {cluster.x, cluster.y, cluster.z};
    return {.gridDim = dim3(clusters * cluster.x, cluster.y, cluster.z),
            .blockDim = dim3(tile_.threads()),
            .dynamicSmemBytes = shared_bytes,
            .stream = stream,
            .attrs = attributes.data(),
            .numAttrs = tuning.cluster_blocks() > 1 ? 2U : 1U};
  }

  /// Clusters cannot span groups of multiprocessors, so large ones leave some idle.
  [[nodiscard]] std::uint32_t count_active_clusters(int shared_limit) const {
    if (params_.tuning.cluster_blocks() == 1) return device_attribute(cudaDevAttrMultiProcessorCount);
    Attributes attributes{dependent_launch()};
    const cudaLaunchConfig_t config = configure(attributes, 1, shared_limit, nullptr);
    int active_clusters = 0;
    require(cudaOccupancyMaxActiveClusters(&active_clusters, kernel_, &config));
    if (active_clusters == 0) refuse("its cluster does not fit the device");
    return active_clusters;
  }

  void describe_output() {
    const Matrix& d = problem_.d;
    const std::int64_t columns = problem_.output_columns();
    params_.output = output_path(problem_, tile_);
    params_.paired_output = d.alignment >= 8 && (d.ld | d.batch_stride | columns) % 2 == 0;
    // An output that cannot stay in L2 for the next kernel should not push the inputs out.
    if (2 * problem_.batch * problem_.m * columns > device_attribute(cudaDevAttrL2CacheSize) / 2)
      params_.d_policy = kEvictFirst;
    // Each warp adds up a split K by itself.
    params_.joint_windows = params_.tuning.cluster_k == 1 && params_.schedule.shared_tiles == 0;
  }

  void describe_addend() {
    const Matrix& c = problem_.c;
    const auto tokens = static_cast<std::uint32_t>(std::min<std::int64_t>(tile_.m, problem_.m));
    params_.addend_steps = ceil_div<std::uint32_t>(tile_.addend_panels(), params_.a.panels);
    params_.addend_bytes = tokens * kPanelBytes;
    params_.c_map =
        make_tensor_map({.extents = {problem_.n, problem_.m, 1, c.batch_stride != 0 ? problem_.batch : 1},
                         .strides = {c.ld, 0, c.batch_stride},
                         .box = {kAddendLines, tokens, 1}});
  }

  void describe_token_scales() {
    const Scales& scales = problem_.a_scales;
    BoxedArray array = {
        .element_bytes = 4,
        .extents = {params_.scale_blocks, problem_.m, 1, scales.batch_stride != 0 ? problem_.batch : 1},
        .strides = {scales.ld, 0, scales.batch_stride},
        .box = {kSlotPanels, static_cast<std::uint32_t>(tile_.m), 1},
        .swizzled = false};
    params_.scale_path = scales.order == Order::row_major ? ScalePath::rows : ScalePath::columns;
    if (params_.scale_path == ScalePath::columns) {
      std::swap(array.extents[0], array.extents[1]);
      std::swap(array.box[0], array.box[1]);
    }
    params_.a_scale_map = make_tensor_map(array);
  }

  Params params_;
  const void* kernel_;
  Problem problem_;
  Tile tile_;
  bool fills_multiprocessor_ = false;
};

}  // namespace gemmsmith::stages
