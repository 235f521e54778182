#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/elementwise/small_kernels.hpp"
#include "gemmsmith/stages/common/formula.hpp"

namespace gemmsmith::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void spacer() {}

/// With its start and end, about 2 us.
__global__ void lasting_spacer() {
  for (const long long start = clock64(); clock64() - start < 2400;) {
  }
}

__global__ void zero(std::uint8_t* data, std::size_t bytes) {
  const std::size_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index < bytes) data[index] = 0;
}

__global__ void gate(const volatile std::uint32_t* open) {
  // Under a profiler a launch may not return until the kernel has, so the wait has an end.
  constexpr long long kLongestWaitCycles = 10'000'000;
  const long long start = clock64();
  while (*open == 0 && clock64() - start < kLongestWaitCycles) {
  }
}

struct GatedRows {
  const void* in;
  void* out;
  std::int64_t columns;
  std::int64_t in_ld;
  std::int64_t out_ld;
  std::uint32_t blocks_per_row;
};

/// A thread takes `kWidth` neighbouring columns, in one load from each half and one store.
template <DType kType, int kWidth>
__global__ void __launch_bounds__(kThreads) silu_and_mul(GatedRows rows) {
  using Element = std::conditional_t<kType == DType::f32, float, std::uint16_t>;
  struct alignas(sizeof(Element) * kWidth) Vector {
    Element elements[kWidth];
  };
  admit_next_and_await_previous();
  const std::int64_t row = blockIdx.x / rows.blocks_per_row;
  const std::int64_t column =
      (std::int64_t{blockIdx.x % rows.blocks_per_row} * kThreads + threadIdx.x) * kWidth;
  if (column >= rows.columns) return;
  const Element* in = static_cast<const Element*>(rows.in) + row * rows.in_ld + column;
  const Vector gates = *reinterpret_cast<const Vector*>(in);
  const Vector ups = *reinterpret_cast<const Vector*>(in + rows.columns);
  Vector out;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    const float swished = stages::swish(stages::load_float(gates.elements, kType, i));
    stages::store_element(out.elements, kType, i, swished * stages::load_float(ups.elements, kType, i));
  }
  *reinterpret_cast<Vector*>(static_cast<Element*>(rows.out) + row * rows.out_ld + column) = out;
}

template <DType kType>
void launch_silu_and_mul_of(std::int64_t count, GatedRows rows, cudaStream_t stream) {
  constexpr int kWidth = 128 / bits_of(kType);
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(rows.in) | reinterpret_cast<std::uintptr_t>(rows.out);
  const bool wide = addresses % 16 == 0 && (rows.columns | rows.in_ld | rows.out_ld) % kWidth == 0;
  const auto blocks_per_row = stages::ceil_div<std::int64_t>(rows.columns, kThreads * (wide ? kWidth : 1));
  rows.blocks_per_row = static_cast<std::uint32_t>(blocks_per_row);
  launch_overlapped(wide ? silu_and_mul<kType, kWidth> : silu_and_mul<kType, 1>, count * blocks_per_row,
                    kThreads, stream, rows);
}

}  // namespace

void launch_spacer(cudaStream_t stream) {
  spacer<<<1, kThreads, 0, stream>>>();
  check(cudaGetLastError(), "launching the spacer");
}

void launch_lasting_spacer(cudaStream_t stream) {
  lasting_spacer<<<1, kThreads, 0, stream>>>();
  check(cudaGetLastError(), "launching the spacer");
}

void launch_zero(void* data, std::size_t bytes, cudaStream_t stream) {
  zero<<<(bytes + kThreads - 1) / kThreads, kThreads, 0, stream>>>(static_cast<std::uint8_t*>(data), bytes);
  check(cudaGetLastError(), "zeroing a workspace");
}

void launch_gate(const std::uint32_t* open, cudaStream_t stream) {
  gate<<<1, 1, 0, stream>>>(open);
  check(cudaGetLastError(), "launching the timer's gate");
}

void launch_silu_and_mul(DType type, std::int64_t rows, std::int64_t columns, const void* in,
                         std::int64_t in_ld, void* out, std::int64_t out_ld, cudaStream_t stream) {
  const GatedRows gated{in, out, columns, in_ld, out_ld, 0};
  if (type == DType::f32) return launch_silu_and_mul_of<DType::f32>(rows, gated, stream);
  if (type == DType::f16) return launch_silu_and_mul_of<DType::f16>(rows, gated, stream);
  launch_silu_and_mul_of<DType::bf16>(rows, gated, stream);
}

}  // namespace gemmsmith::cuda
