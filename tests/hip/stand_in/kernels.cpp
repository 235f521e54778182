#include "hip/stand_in/kernels.hpp"

#include "hip/stand_in/builtins.hpp"

// These compile only after the built-ins.
#include "backends/hip/kernels/gemm.hpp"
#include "backends/hip/kernels/passes.hpp"
#include "backends/hip/kernels/small.hpp"

namespace gemmsmith::hip::stand_in {
namespace {

template <typename Kernel>
constexpr HostKernel on_host(std::string_view symbol) {
  using Params = typename Kernel::Params;
  return {symbol, Kernel::kThreads, Kernel::kLdsBytes, sizeof(Params), [](const void* params, void* lds) {
            Kernel::run(*static_cast<const Params*>(params), static_cast<Chunk*>(lds));
          }};
}

#define GEMMSMITH_GEMM(arithmetic, m, n) \
  on_host<Gemm<kTarget, Instance{Arithmetic::arithmetic, m, n}>>("gemm_" #arithmetic "_" #m "x" #n),
#define GEMMSMITH_SMALL(symbol, Kernel) on_host<Kernel>(#symbol),

template <Target kTarget>
constexpr std::array kKernels{GEMMSMITH_HIP_INSTANCES(GEMMSMITH_GEMM) GEMMSMITH_HIP_SMALL_KERNELS(
    GEMMSMITH_SMALL) GEMMSMITH_HIP_PASSES(GEMMSMITH_SMALL)};

}  // namespace

const HostKernel* find_kernel(Target target, std::string_view symbol) {
  constexpr std::array kByTarget{&kKernels<Target::gfx942>, &kKernels<Target::gfx950>,
                                 &kKernels<Target::gfx1201>};
  for (const HostKernel& kernel : *kByTarget.at(static_cast<int>(target))) {
    if (kernel.symbol == symbol) return &kernel;
  }
  return nullptr;
}

}  // namespace gemmsmith::hip::stand_in
