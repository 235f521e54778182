#include "backends/hip/launches.hpp"

#include <bit>

#include "backends/experts/layer.hpp"
#include "backends/hip/kernels/params.hpp"
#include "core/extent.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::hip {
namespace {

/// Elements of a K step. A nibble is 16 bits wide by the time it is multiplied.
std::int64_t panel_length(DType type) { return 8 * kStepBytes / (is_4bit(type) ? 16 : bits_of(type)); }

int log2_of(std::int64_t power) {
  return power == 0 ? 0 : std::countr_zero(static_cast<std::uint64_t>(power));
}

std::int64_t weight_copies(const Problem& problem) { return problem.b.batch_stride != 0 ? problem.batch : 1; }

Lines plain_lines(const void* data, const Matrix& matrix, bool along_k) {
  const std::int64_t panel = panel_length(matrix.type);
  const std::int64_t depth_stride = along_k ? 1 : matrix.ld;
  return {.data = static_cast<std::uint8_t*>(const_cast<void*>(data)),
          .type = matrix.type,
          .panel_shift = log2_of(panel),
          .line_stride = along_k ? matrix.ld : 1,
          .depth_stride = depth_stride,
          .panel_stride = saturating_fma(panel, depth_stride),
          .batch_stride = matrix.batch_stride};
}

Lines weight_lines(const Problem& problem, const void* data, Order order) {
  Lines lines = plain_lines(data, problem.b, order != Order::row_major);
  if (order != Order::packed) return lines;
  lines.line_stride = panel_length(lines.type);
  lines.panel_stride = problem.n * lines.line_stride;
  if (lines.batch_stride != 0)
    lines.batch_stride = problem.n * stages::round_up(problem.k, lines.line_stride);
  return lines;
}

Input make_input(const Lines& lines, const void* data, const Scales& scales, bool weights,
                 const experts::ScaleColumns& scale_lines = {}, const std::uint8_t* zero_points = nullptr) {
  if (scales.kind == Scaling::none) return {lines};
  const ScaleFormat& format = format_of(scales.kind);
  return {lines,
          stages::make_block_scale_view(stages::scales_sums(scales) ? nullptr : data, scales),
          log2_of(weights ? format.block_channels : format.block_tokens),
          log2_of(format.block_k),
          scale_lines,
          scales.has_zero_points ? zero_points : nullptr};
}

/// A small kernel's blocks go round until the jobs are done.
std::uint32_t blocks_for(std::int64_t jobs) {
  constexpr std::int64_t kLargestGrid = 8192;
  return static_cast<std::uint32_t>(std::clamp<std::int64_t>(jobs, 1, kLargestGrid));
}

void launch_copy(Module& module, const Problem& problem, const Lines& from, const Lines& to,
                 std::int64_t padded_length, Stream stream) {
  const std::int64_t copies = weight_copies(problem);
  const CopyParams params{
      from, to, copies, problem.n, problem.k, padded_length, blocks_for(copies * problem.n)};
  module.kernel("copy_lines").launch(params.blocks, &params, stream);
}

const char* symbol_of(const experts::ListRowTiles& /*pass*/) { return "list_row_tiles"; }
const char* symbol_of(const experts::SortSlots& /*pass*/) { return "sort_slots"; }
const char* symbol_of(const experts::GatherTokens& /*pass*/) { return "gather_tokens"; }
const char* symbol_of(const experts::ActivateSums& /*pass*/) { return "activate_sums"; }
const char* symbol_of(const experts::CombineSlots& /*pass*/) { return "combine_slots"; }

template <typename Pass>
void launch_pass(Module& module, const Pass& pass, Stream stream) {
  const PassParams<Pass> params{pass, blocks_for(pass.items())};
  module.kernel(symbol_of(pass)).launch(params.blocks, &params, stream);
}

void launch_pass(Module& module, const Quantizer& quantizer, Stream stream) {
  launch_quantize(module, quantizer, stream);
}

class GemmLauncher final : public Launcher {
 public:
  GemmLauncher(Module& module, const experts::Product& product, const Config& config,
               const stages::Schedule& schedule)
      : module_(module),
        kernel_(module.kernel(hip::symbol_of(config.instance), config.instance.threads(module.target()))),
        problem_(product.problem),
        scale_columns_(product.scale_columns()),
        instance_(config.instance),
        schedule_(schedule),
        chiplets_(config.chiplets) {}

  [[nodiscard]] std::size_t workspace_bytes() const override {
    if (problem_.grouped()) return experts::RowTiles::workspace_bytes(schedule_);
    if (schedule_.slots() == 0) return 0;
    return kWorkspaceCounterBytes +
           std::size_t{schedule_.slots()} * instance_.m * instance_.n * instance_.sum_bytes();
  }
  [[nodiscard]] bool uses_counters() const override { return schedule_.slots() != 0; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const Lines a = plain_lines(operands.a, problem_.a, problem_.a.order == Order::row_major);
    const Lines b = weight_lines(problem_, operands.b, problem_.b.order);
    const GemmParams params{.a = make_input(a, operands.a_scales, problem_.a_scales, false),
                            .b = make_input(b, operands.b_scales, problem_.b_scales, true, scale_columns_,
                                            operands.b_zero_points),
                            .k = problem_.k,
                            .schedule = schedule_,
                            .chiplets = chiplets_,
                            .row_tiles = experts::RowTiles::in(workspace, problem_),
                            .formula = stages::make_formula<float>(problem_, operands, scalars),
                            .wide_formula = stages::make_formula<double>(problem_, operands, scalars),
                            .arrivals = workspace.counters,
                            .partial_sums = workspace.data()};
    if (problem_.grouped()) {
      launch_pass(
          module_,
          experts::ListRowTiles{experts::make_groups(problem_, instance_.m, operands), params.row_tiles},
          stream);
    }
    kernel_.launch(schedule_.workers, &params, stream);
  }

 private:
  Module& module_;
  Kernel kernel_;
  Problem problem_;
  experts::ScaleColumns scale_columns_;
  Instance instance_;
  stages::Dealer schedule_;
  stages::Divisor chiplets_;
};

}  // namespace

std::unique_ptr<const Launcher> make_launcher(Module& module, const Problem& problem, const Config& config,
                                              const Device& device) {
  const auto bind = [&](const experts::Product& product, const Config& its) {
    const std::optional<stages::Schedule> schedule = schedule_for(product.problem, its, device);
    if (!schedule) throw Unsupported(to_solution(its).name() + " cannot divide a problem of this size");
    return std::make_unique<GemmLauncher>(module, product, its, *schedule);
  };
  if (!problem.routed()) return bind({problem}, config);
  Config down = config;
  down.instance = instance_for_down(config.instance, down_product(problem), module.target());
  return experts::compose_layer(
      problem, {.bind_up = [&](const auto& product) { return bind(product, config); },
                .bind_down = [&](const auto& product) { return bind(product, down); },
                .run =
                    [&module](const experts::Pass& pass, Stream stream) {
                      std::visit([&](const auto& each) { launch_pass(module, each, stream); }, pass);
                    }});
}

std::size_t packed_bytes(const Problem& problem) {
  const DType type = problem.b.type;
  return bytes_of(type, weight_copies(problem) * problem.n * stages::round_up(problem.k, panel_length(type)));
}

void launch_pack(Module& module, const Problem& problem, const void* plain, void* packed, Stream stream) {
  launch_copy(module, problem, weight_lines(problem, plain, problem.b.order),
              weight_lines(problem, packed, Order::packed),
              stages::round_up(problem.k, panel_length(problem.b.type)), stream);
}

void launch_unpack(Module& module, const Problem& problem, const void* packed, void* plain, Stream stream) {
  launch_copy(module, problem, weight_lines(problem, packed, Order::packed),
              weight_lines(problem, plain, problem.b.order), problem.k, stream);
}

void launch_silu_and_mul(Module& module, DType type, std::int64_t rows, std::int64_t columns, const void* in,
                         std::int64_t in_ld, void* out, std::int64_t out_ld, Stream stream) {
  const SiluParams params{.in = {in, type, in_ld, 1},
                          .out = {out, type, rows, columns, out_ld},
                          .blocks = blocks_for(rows * stages::ceil_div<std::int64_t>(columns, kMostThreads))};
  module.kernel("silu_and_mul").launch(params.blocks, &params, stream);
}

void launch_quantize(Module& module, const Quantizer& quantizer, Stream stream) {
  using Pass = QuantizeParams::Pass;
  // Eight elements of a line for each thread repay the work of finding its block and the scale.
  const int team = varies_along_k(quantizer.kind) ? scale_block_k(quantizer.kind) / 8 : kMostThreads;
  const std::uint32_t grid =
      blocks_for(stages::ceil_div<std::int64_t>(quantizer.blocks(), kMostThreads / team));
  const Kernel kernel = module.kernel("quantize");
  const auto launch = [&](Pass pass, std::uint32_t blocks) {
    const QuantizeParams params{quantizer, pass, team, blocks};
    kernel.launch(blocks, &params, stream);
  };
  if (quantizer.measures_tensor()) {
    launch(Pass::clear_tensor_scale, 1);
    launch(Pass::find_largest, grid);
    launch(Pass::settle_tensor_scale, 1);
  }
  launch(Pass::encode, grid);
}

void launch_normalize(Module& module, const Normalizer& normalizer, Stream stream) {
  const NormalizeParams params{normalizer, blocks_for(normalizer.out.rows)};
  module.kernel("normalize").launch(params.blocks, &params, stream);
}

void launch_spacer(Module& module, Stream stream) {
  const std::uint32_t nothing = 0;
  module.kernel("spacer").launch(1, &nothing, stream);
}

}  // namespace gemmsmith::hip
