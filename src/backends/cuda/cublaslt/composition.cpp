#include "backends/cuda/cublaslt/composition.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/elementwise/epilogue.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "core/operands.hpp"

namespace gemmsmith::cublaslt {
namespace {

DType sum_type(const Problem& problem) {
  if (problem.a.type == DType::i8) return DType::i32;
  return problem.a.type == DType::f64 ? DType::f64 : DType::f32;
}

/// C may be D itself.
bool sums_fit_d(const Problem& problem) {
  return problem.d.type == sum_type(problem) && !problem.gated() && !problem.epilogue.reads_c;
}

class UnfusedLauncher final : public Launcher {
 public:
  UnfusedLauncher(int device, const Problem& problem, std::unique_ptr<const Launcher> product)
      : device_(device),
        problem_(problem),
        sums_(bare_product(problem).d),
        product_(std::move(product)),
        sums_offset_(std::max(product_->workspace_bytes(), kWorkspaceCounterBytes)),
        sum_bytes_(sums_fit_d(problem) ? 0 : extent_of(bare_product(problem), Operand::d).bytes()) {}

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return sum_bytes_ != 0 ? sums_offset_ + sum_bytes_ : product_->workspace_bytes();
  }
  [[nodiscard]] bool uses_counters() const override { return false; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const cuda::DeviceGuard guard(device_, stream);
    Operands bare = operands;
    if (sum_bytes_ != 0) bare.d = workspace.start + sums_offset_;
    product_->launch(bare, {}, workspace, stream);
    cuda::launch_epilogue(problem_, operands, scalars, bare.d, sums_, cuda::native(stream));
  }

 private:
  int device_;
  Problem problem_;
  Matrix sums_;
  std::unique_ptr<const Launcher> product_;
  std::size_t sums_offset_;
  std::size_t sum_bytes_;
};

}  // namespace

Problem with_unpacked_weights(const Problem& problem) {
  if (problem.b.order != Order::packed) return problem;
  return cuda::with_staged_input(problem, cuda::Side::b, problem.b.type, Order::col_major);
}

Problem bare_product(const Problem& problem) {
  Problem bare = problem;
  bare.epilogue = {};
  for (Scales* scales : {&bare.a_scales, &bare.b_scales}) {
    if (!varies_along_k(scales->kind)) *scales = {};
  }
  if (!sums_fit_d(problem)) {
    // Aligned rows admit the library's fastest kernels.
    const auto ld = stages::round_up<std::int64_t>(problem.n, 4);
    bare.d = {.type = sum_type(problem), .ld = ld, .batch_stride = problem.batch > 1 ? problem.m * ld : 0};
  }
  return bare;
}

std::unique_ptr<const Launcher> with_epilogue(int device, const Problem& problem,
                                              std::unique_ptr<const Launcher> product) {
  return std::make_unique<UnfusedLauncher>(device, problem, std::move(product));
}

}  // namespace gemmsmith::cublaslt
