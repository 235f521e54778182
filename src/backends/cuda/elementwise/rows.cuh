#pragma once

#include <cstdint>

#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/elementwise/lookahead.cuh"
#include "backends/cuda/elementwise/squares.cuh"
#include "backends/normalizer.hpp"
#include "backends/quantizer.hpp"

namespace gemmsmith::cuda {

inline constexpr int kMostOctetsPerThread = 4;

/// Wider values need twice the registers.
constexpr int most_row_threads(DType type) { return type == DType::f32 ? 512 : 1024; }

enum class RowStep : std::uint8_t {
  store,    ///< It writes the normalised values.
  measure,  ///< It raises the tensor's scale, which starts at 0, to what the row needs.
  encode,
  measure_and_encode,  ///< Each block finds the tensor's scale for itself, since the tensor is small.
};

struct RowJob {
  Normalizer normalizer;  ///< Without a norm it has only the values.
  Quantizer quantizer;
  std::uint32_t octets;      ///< A row has this many.
  std::uint32_t rows_ahead;  ///< A block prefetches the row that is this far below its own.
  Lookahead ahead;           ///< Its blocks follow those of the rows.
  RowStep step;
  bool gain_in_octets;  ///< The gain has the values' type, and is aligned.
};

/// The block at (x, y) takes stretch y of row x. Each warp holds `Count` times 32 octets of it. The kernel is
/// bound by its instructions, so whatever can be is decided once, outside the loops over octets.
template <DType Type, int Count>
class Row {
 public:
  GEMMSMITH_DEVICE explicit Row(const RowJob& job) : job_(job) {}

  /// The gain comes from DRAM, and L2 is coherent, so this is safe even while the previous kernel writes it.
  GEMMSMITH_DEVICE void prefetch_gain() const {
    if (!job_.gain_in_octets || blockIdx.x != 0) return;
    for_each([&](int i) {
      if (has(i)) asm volatile("prefetch.global.L2 [%0];" ::"l"(octets_of(norm_.gain.data, 0) + index(i)));
    });
  }

  /// Blocks spend much of their life on arithmetic, so each draws a later block's values into L2.
  GEMMSMITH_DEVICE void prefetch_ahead() const {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x != 0 || job_.rows_ahead >= rows() - blockIdx.x) return;
    const std::int64_t row = blockIdx.x + job_.rows_ahead;
    const std::uint32_t bytes = sizeof(Octet<Type>) * min(job_.octets - index(0), Count * blockDim.x);
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(
                     octets_of(norm_.values.data, row * norm_.values.row_stride) + index(0)),
                 "r"(bytes));
#endif
  }

  GEMMSMITH_DEVICE void load() { load(octets_, norm_.values.data, blockIdx.x * norm_.values.row_stride); }

  GEMMSMITH_DEVICE void normalize() {
    Floats values[Count];
    // The gain travels with the residual, where the registers hold both.
    if (Count == 2) load_gain(values);
    if (norm_.residual.data != nullptr) add_residual();
    if (Count != 2) load_gain(values);
    const float factor = norm_.factor(apply_gain(values));
    for_each([&](int i) {
#pragma unroll
      for (float& value : values[i]) value *= factor;
      octets_[i].pack(values[i]);
    });
  }

  GEMMSMITH_DEVICE void store() const { store(norm_.out.data, blockIdx.x * norm_.out.ld); }

  /// A scale grows with the largest magnitude, except that zeros alone get 1, which is left to `encode`.
  GEMMSMITH_DEVICE void measure() const {
    const std::uint32_t largest = largest_in_block(largest_of<Count>(octets_));
    if (threadIdx.x != 0 || largest == 0) return;
    atomicMax(reinterpret_cast<std::uint32_t*>(quantizer_.tensor_scale),
              __float_as_uint(quantizer_.tensor_scale_for(largest)));
  }

  GEMMSMITH_DEVICE void encode() const {
    if (quantizer_.kind == Scaling::rowwise) {
      return encode_row<Scaling::rowwise>(
          quantizer_.settle_scale(Scaling::rowwise, blockIdx.x, 0,
                                  largest_in_block(largest_of<Count>(octets_)), 1, threadIdx.x == 0));
    }
    if (quantizer_.kind == Scaling::block) return encode_blocks<Scaling::block>(1);
    if (quantizer_.kind == Scaling::mx) return encode_blocks<Scaling::mx>(1);
    const float global = tensor_scale();
    quantizer_.kind == Scaling::nv ? encode_blocks<Scaling::nv>(global) : encode_row<Scaling::tensor>(global);
  }

 private:
  using Octets = Octet<Type>[Count];

  template <typename Visit>
  GEMMSMITH_DEVICE static void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < Count; ++i) visit(i);
  }
  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t index(int i) {
    return Count * (blockIdx.y * blockDim.x + threadIdx.x / kWarp * kWarp) + threadIdx.x % kWarp + i * kWarp;
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t rows() const {
    return static_cast<std::uint32_t>(norm_.out.rows);
  }
  [[nodiscard]] GEMMSMITH_DEVICE bool has(int i) const { return index(i) < job_.octets; }
  [[nodiscard]] GEMMSMITH_DEVICE static Octet<Type>* octets_of(const void* data, std::int64_t first) {
    return static_cast<Octet<Type>*>(const_cast<void*>(data)) + static_cast<std::uint64_t>(first) / kOctet;
  }

  GEMMSMITH_DEVICE void load(Octets& octets, const void* data, std::int64_t first) const {
    const Octet<Type>* const from = octets_of(data, first) + index(0);
    for_each([&](int i) {
      octets[i] = {};
      if (has(i)) octets[i] = from[i * kWarp];
    });
  }

  GEMMSMITH_DEVICE void store(void* data, std::int64_t first) const {
    Octet<Type>* const to = octets_of(data, first) + index(0);
    for_each([&](int i) {
      if (has(i)) to[i * kWarp] = octets_[i];
    });
  }

  GEMMSMITH_DEVICE void load_gain(Floats (&gains)[Count]) const {
    const auto load_as = [&](DType type) {
      for_each([&](int i) {
#pragma unroll
        for (int j = 0; j < kOctet; ++j)
          gains[i][j] = stages::load_float(norm_.gain.data, type,
                                           std::int64_t{min(index(i), job_.octets - 1) * kOctet} + j);
      });
    };
    if (job_.gain_in_octets) {
      Octets octets;
      load(octets, norm_.gain.data, 0);
      for_each([&](int i) { octets[i].unpack(gains[i]); });
    } else if (norm_.gain.type == DType::f32) {
      load_as(DType::f32);
    } else {
      norm_.gain.type == DType::f16 ? load_as(DType::f16) : load_as(DType::bf16);
    }
    if (norm_.gain_offset == 0) return;
    for_each([&](int i) {
#pragma unroll
      for (float& gain : gains[i]) gain += norm_.gain_offset;
    });
  }

  GEMMSMITH_DEVICE void add_residual() {
    Octets residual;
    load(residual, norm_.residual.data, blockIdx.x * norm_.residual.row_stride);
    for_each([&](int i) {
      Floats values;
      Floats more;
      octets_[i].unpack(values);
      residual[i].unpack(more);
#pragma unroll
      for (int j = 0; j < kOctet; ++j) values[j] += more[j];
      octets_[i].pack(values);
    });
    store(norm_.sum, blockIdx.x * norm_.out.columns);
  }

  /// Multiplies the gains by their values, and returns the row's sum of squares. The block has a multiple of
  /// four runs.
  [[nodiscard]] GEMMSMITH_DEVICE float apply_gain(Floats (&gains)[Count]) const {
    constexpr int kRuns = Count * kWarp / kRunOctets;
    constexpr int kMostFours = kRuns * most_row_threads(Type) / kWarp / 4;
    __shared__ float4 of_runs[kMostFours];
    float squares[kRuns];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      Floats values[2];
      octets_[2 * run].unpack(values[0]);
      octets_[2 * run + 1].unpack(values[1]);
      squares[run] = squares_of_run(values[0], values[1]);
#pragma unroll
      for (int j = 0; j < 2 * kOctet; ++j)
        gains[2 * run + j / kOctet][j % kOctet] *= values[j / kOctet][j % kOctet];
    }
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if (threadIdx.x % kWarp == 0)
        reinterpret_cast<float*>(of_runs)[threadIdx.x / kWarp * kRuns + run] = squares[run];
    }
    __syncthreads();
    float total = 0;
#pragma unroll 2
    for (std::uint32_t i = 0; i < blockDim.x * kRuns / kWarp / 4; ++i) total += squares_of_runs(of_runs[i]);
    return total;
  }

  /// A kernel may call it only once.
  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t largest_in_block(std::uint32_t largest) {
    __shared__ std::uint32_t of_warp[most_row_threads(Type) / kWarp];
    const std::uint32_t lane = threadIdx.x % kWarp;
    largest = __reduce_max_sync(~0U, largest);
    if (lane == 0) of_warp[threadIdx.x / kWarp] = largest;
    __syncthreads();
    return __reduce_max_sync(~0U, lane * kWarp < blockDim.x ? of_warp[lane] : 0);
  }

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t largest_in_tensor() const {
    constexpr int kInFlight = 4;
    std::uint32_t largest = 0;
    if (rows() * gridDim.y == 1) return largest_in_block(largest_of<Count>(octets_));
    const Octet<Type>* const all = octets_of(norm_.values.data, 0);
    const std::uint32_t count = rows() * job_.octets;
#pragma unroll 2
    for (std::uint32_t first = threadIdx.x; first < count; first += kInFlight * blockDim.x) {
      Octet<Type> loaded[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) loaded[i] = all[min(first + i * blockDim.x, count - 1)];
      largest = max(largest, largest_of<kInFlight>(loaded));
    }
    return largest_in_block(largest);
  }

  [[nodiscard]] GEMMSMITH_DEVICE float tensor_scale() const {
    float* const kept = quantizer_.tensor_scale;
    if (kept == nullptr) return 1;
    const bool is_first = (blockIdx.x | blockIdx.y | threadIdx.x) == 0;
    if (job_.step == RowStep::measure_and_encode) {
      const float scale = quantizer_.tensor_scale_for(largest_in_tensor());
      if (is_first) *kept = scale;
      return scale;
    }
    const float scale = *kept;
    if (scale != 0 || quantizer_.tensor_scale_is_given) return scale;
    // The others get 1 whether they read it before this or after.
    if (is_first) *kept = 1;
    return 1;
  }

  /// Calls `use` with the function that gives an octet's codes.
  template <Scaling Kind, typename Use>
  GEMMSMITH_DEVICE void with_encoder(Use use) const {
    if constexpr (Kind == Scaling::mx || Kind == Scaling::nv) {
      use([](const Floats& quotients, const Floats& values) { return encode_nibbles(quotients, values); });
    } else if (quantizer_.type == DType::e4m3) {
      use([](const Floats& quotients, const Floats&) { return encode_bytes<DType::e4m3>(quotients); });
    } else if (quantizer_.type == DType::i8) {
      use([](const Floats& quotients, const Floats&) { return encode_bytes<DType::i8>(quotients); });
    } else {
      use([](const Floats& quotients, const Floats&) { return encode_bytes<DType::e5m2>(quotients); });
    }
  }

  template <Scaling Kind, typename Encoder>
  GEMMSMITH_DEVICE void encode_octet(int i, float scale, const Divider& divider, Encoder encoder) const {
    constexpr bool kBounded = Kind != Scaling::tensor;
    Floats values;
    octets_[i].unpack(values);
    Floats quotients;
#pragma unroll
    for (int j = 0; j < kOctet; ++j) {
      const float value = values[j];
      // A power of two has an exact reciprocal.
      quotients[j] =
          Kind == Scaling::mx
              ? value * __uint_as_float((254 << 23) - (__float_as_uint(scale) & stages::kFloatInfinity))
              : divider.template divide<kBounded>(value);
    }
    auto codes = encoder(quotients, values);
    // A scale that is NaN, or that e4m3 rounded to 0, gives zeros.
    codes &= scale > 0 ? ~decltype(codes){} : 0;
    auto* const to = reinterpret_cast<decltype(codes)*>(quantizer_.codes) +
                     blockIdx.x * (static_cast<std::uint64_t>(quantizer_.line_stride) / kOctet) + index(0);
    store_if(has(i), to + i * kWarp, codes);
  }

  template <Scaling Kind>
  GEMMSMITH_DEVICE void encode_row(float scale) const {
    const Divider divider(scale);
    with_encoder<Kind>(
        [&](auto encoder) { for_each([&](int i) { encode_octet<Kind>(i, scale, divider, encoder); }); });
  }

  /// The octets of a block lie in neighbouring lanes. Those take turns to settle the scales of their blocks,
  /// since that costs more than encoding an octet.
  template <Scaling Kind>
  GEMMSMITH_DEVICE void encode_blocks(float global) const {
    constexpr int kLanes = scale_block_k(Kind) / kOctet;
    constexpr int kTurns = kLanes < Count ? kLanes : Count;
    const int lane = threadIdx.x % kLanes;
#pragma unroll
    for (int first = 0; first < Count; first += kTurns) {
      std::uint32_t own = 0;
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        std::uint32_t largest = largest_of<1>(&octets_[first + turn]);
#pragma unroll
        for (int distance = 1; distance < kLanes; distance *= 2)
          largest = max(largest, __shfl_xor_sync(~0U, largest, distance));
        if (turn == 0 || lane == turn) own = largest;
      }
      const std::uint32_t block = index(first + lane) / kLanes;
      const float scale = quantizer_.settle_scale(Kind, blockIdx.x, block, own, global,
                                                  lane < kTurns && block * kLanes < job_.octets);
      const Divider divider(scale);
      with_encoder<Kind>([&](auto encoder) {
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn)
          encode_octet<Kind>(first + turn, __shfl_sync(~0U, scale, turn, kLanes),
                             Kind == Scaling::mx ? divider : divider.of_lane(turn, kLanes), encoder);
      });
    }
  }

  const RowJob& job_;
  const Normalizer& norm_ = job_.normalizer;
  const Quantizer& quantizer_ = job_.quantizer;
  Octets octets_;
};

template <DType Type, int Count, bool Normalizes>
__global__ void __launch_bounds__(most_row_threads(Type), 1)
    process_rows(const __grid_constant__ RowJob job) {
  if (const auto rows = static_cast<std::uint32_t>(job.normalizer.out.rows); blockIdx.x >= rows) {
    if (blockIdx.y == 0) job.ahead.run(blockIdx.x - rows);
    return;
  }
  Row<Type, Count> row(job);
  if (Normalizes) row.prefetch_gain();
  admit_next_and_await_previous();
  row.load();
  row.prefetch_ahead();
  if (Normalizes) row.normalize();
  if (Normalizes && job.step == RowStep::store) return row.store();
  job.step == RowStep::measure ? row.measure() : row.encode();
}

}  // namespace gemmsmith::cuda
