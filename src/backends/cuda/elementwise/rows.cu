#include <algorithm>

#include "backends/cuda/elementwise/rows.cuh"
#include "backends/cuda/elementwise/rows.hpp"

namespace gemmsmith::cuda {
namespace {

/// Up to this many elements, reading them all in every block is quicker than two more kernels.
constexpr std::int64_t kSmallTensor = 1 << 16;
/// Up to this many, only latency counts, so each thread gets as little work as possible.
constexpr std::int64_t kFewElements = 1 << 20;
constexpr std::int64_t kMostStretches = 65535;
/// It is about what the blocks that run at once hold, so the next wave finds its values in L2.
constexpr std::int64_t kBytesAhead = 4'000'000;

bool lies_in_octets(const void* data, std::int64_t row_stride, std::int64_t column_stride = 1) {
  return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 && row_stride % kOctet == 0 && column_stride == 1;
}

bool lies_in_octets(const stages::InputView& view) {
  return view.data == nullptr || lies_in_octets(view.data, view.row_stride, view.column_stride);
}

/// Otherwise a row is cut into stretches, which have a block each.
bool needs_whole_rows(bool normalizes, const Quantizer& quantizer) {
  return normalizes || quantizer.kind == Scaling::rowwise;
}

template <bool Normalizes>
auto kernel_for(DType type, int count) {
  const auto of_type = [count]<DType Type>() {
    return count == 2 ? process_rows<Type, 2, Normalizes> : process_rows<Type, 4, Normalizes>;
  };
  if (type == DType::f32) return process_rows<DType::f32, 4, Normalizes>;
  return type == DType::f16 ? of_type.template operator()<DType::f16>()
                            : of_type.template operator()<DType::bf16>();
}

void launch(const RowJob& job, bool normalizes, cudaStream_t stream) {
  const DType type = job.normalizer.values.type;
  const std::int64_t rows = job.normalizer.out.rows;
  const std::int64_t octets = job.octets;
  const bool whole = needs_whole_rows(normalizes, job.quantizer);
  int count = type != DType::f32 && rows * octets * kOctet <= kFewElements ? 2 : 4;
  if (whole && octets > count * most_row_threads(type)) count = kMostOctetsPerThread;
  std::int64_t threads = stages::round_up<std::int64_t>(stages::ceil_div<std::int64_t>(octets, count),
                                                        normalizes ? 4 * kRunOctets / count : kWarp);
  if (!whole) threads = std::min<std::int64_t>(threads, 4 * kWarp);
  if (job.step == RowStep::measure_and_encode && !normalizes) threads = most_row_threads(type);
  if (job.ahead.blocks() != 0) threads = std::max<std::int64_t>(threads, Lookahead::kThreads);
  const dim3 grid(rows + job.ahead.blocks(), stages::ceil_div(octets, count * threads));
  launch_overlapped(normalizes ? kernel_for<true>(type, count) : kernel_for<false>(type, count), grid,
                    static_cast<int>(threads), stream, job);
}

__global__ void clear_scale(float* scale) {
  admit_next_and_await_previous();
  *scale = 0;
}

}  // namespace

bool takes_rows(const Normalizer* normalizer, const Quantizer* quantizer) {
  const stages::InputView& values = normalizer != nullptr ? normalizer->values : quantizer->values;
  const std::int64_t rows = normalizer != nullptr ? normalizer->out.rows : quantizer->lines;
  const std::int64_t k = normalizer != nullptr ? normalizer->out.columns : quantizer->k;
  const bool whole = normalizer != nullptr || needs_whole_rows(false, *quantizer);
  const std::int64_t most_octets =
      whole ? most_row_threads(values.type) * kMostOctetsPerThread : kMostStretches * 8 * kWarp;
  if (rows == 0 || rows > INT32_MAX || k == 0 || k % kOctet != 0 || k / kOctet > most_octets ||
      !lies_in_octets(values))
    return false;
  if (normalizer != nullptr && !(lies_in_octets(normalizer->residual) && lies_in_octets(normalizer->sum, k)))
    return false;
  if (quantizer == nullptr) return lies_in_octets(normalizer->out.data, normalizer->out.ld);
  return quantizer->block_lines == 1 && !quantizer->is_weight_only() && quantizer->type != DType::e4m3_fnuz &&
         quantizer->type != DType::e5m2_fnuz &&
         lies_in_octets(quantizer->codes, quantizer->line_stride, quantizer->k_stride);
}

void launch_rows(const Normalizer* normalizer, const Quantizer* quantizer, cudaStream_t stream,
                 std::span<const std::byte> weights) {
  const bool normalizes = normalizer != nullptr;
  RowJob job{.quantizer = quantizer != nullptr ? *quantizer : Quantizer{},
             .ahead = Lookahead(weights),
             .step = quantizer != nullptr ? RowStep::encode : RowStep::store};
  Normalizer& norm = job.normalizer;
  norm = normalizes ? *normalizer
                    : Normalizer{.values = quantizer->values,
                                 .out = {.rows = quantizer->lines, .columns = quantizer->k}};
  job.octets = static_cast<std::uint32_t>(norm.out.columns / kOctet);
  job.rows_ahead = static_cast<std::uint32_t>(
      std::max<std::int64_t>(1, kBytesAhead / bytes_of(norm.values.type, norm.out.columns)));
  job.gain_in_octets = norm.gain.type == norm.values.type && lies_in_octets(norm.gain.data, 0);
  if (job.quantizer.measures_tensor()) {
    const bool is_dense = norm.values.row_stride == norm.out.columns;
    const bool is_small = norm.out.rows * norm.out.columns <= kSmallTensor;
    if (is_small && (norm.out.rows == 1 || (is_dense && !normalizes))) {
      job.step = RowStep::measure_and_encode;
    } else {
      launch_overlapped(clear_scale, 1, 1, stream, job.quantizer.tensor_scale);
      job.step = RowStep::measure;
      launch(job, normalizes, stream);
      job.step = RowStep::encode;
      job.ahead = {};
      norm.values = norm.gathered();
      norm.residual = {};
    }
  }
  launch(job, normalizes, stream);
}

}  // namespace gemmsmith::cuda
