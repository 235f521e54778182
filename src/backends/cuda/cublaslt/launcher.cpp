#include "backends/cuda/cublaslt/launcher.hpp"

#include <mutex>
#include <utility>
#include <vector>

#include "backends/cuda/elementwise/epilogue.hpp"
#include "core/operands.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::cublaslt {
namespace {

/// alpha or beta in the type that the operation asks for.
union Scalar {
  float f32;
  double f64;
  std::int32_t i32;
};

Scalar make_scalar(cudaDataType type, double value) {
  if (type == CUDA_R_32F) return {.f32 = static_cast<float>(value)};
  if (type == CUDA_R_64F) return {.f64 = value};
  return {.i32 = static_cast<std::int32_t>(value)};
}

/// The bias or a scale: the library takes its address through the description, aligned to 16 bytes.
struct SideInput {
  cublasLtMatmulDescAttributes_t attribute;
  const void* Operands::* pointer;
  std::size_t bytes;
  std::size_t spare;  ///< Where in the workspace a misaligned one is copied to.
};

class VendorLauncher final : public Launcher {
 public:
  VendorLauncher(int device, cublasLtHandle_t handle, const Problem& problem, Operation operation,
                 const Algorithm& algorithm)
      : device_(device),
        handle_(handle),
        operation_(std::move(operation)),
        algorithm_(algorithm),
        problem_(problem),
        data_bytes_(stages::round_up(algorithm.workspace_bytes, kWorkspaceAlignment)) {
    const auto add = [&](Operand operand, cublasLtMatmulDescAttributes_t attribute,
                         const void* Operands::* pointer) {
      const auto bytes = static_cast<std::size_t>(extent_of(problem, operand).bytes());
      if (bytes == 0) return;
      side_inputs_.push_back({attribute, pointer, bytes, data_bytes_});
      data_bytes_ += stages::round_up(bytes, kWorkspaceAlignment);
    };
    add(Operand::bias, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &Operands::bias);
    add(Operand::b_scales, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &Operands::b_scales);
    add(Operand::a_scales, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &Operands::a_scales);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return data_bytes_ != 0 ? kWorkspaceCounterBytes + data_bytes_ : 0;
  }
  [[nodiscard]] bool uses_counters() const override { return false; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const cuda::DeviceGuard guard(device_, stream);
    std::byte* const scratch = workspace.data();
    const bool reads_c = problem_.epilogue.reads_c && scalars.beta != 0;
    // The library would round an integer product's alpha, and wrap where we saturate.
    const bool scales_afterwards = problem_.d.type == DType::i32 && scalars.alpha != 1;
    const Scalar alpha = make_scalar(operation_.scalar_type, scales_afterwards ? 1 : scalars.alpha);
    const Scalar beta = make_scalar(operation_.scalar_type, reads_c ? scalars.beta : 0);

    std::unique_lock lock(description_mutex_, std::defer_lock);
    if (!side_inputs_.empty()) lock.lock();
    for (const SideInput& input : side_inputs_) {
      const void* data = operands.*input.pointer;
      if (reinterpret_cast<std::uintptr_t>(data) % 16 != 0) {
        cuda::check(cudaMemcpyAsync(scratch + input.spare, data, input.bytes, cudaMemcpyDeviceToDevice,
                                    cuda::native(stream)),
                    "aligning a bias or scales for cuBLASLt");
        data = scratch + input.spare;
      }
      operation_.set(input.attribute, data);
    }
    check(
        library().Matmul(handle_, operation_.description.get(), &alpha, operands.b, operation_.weights.get(),
                         operands.a, operation_.tokens.get(), &beta, reads_c ? operands.c : operands.d,
                         (reads_c ? operation_.c : operation_.d).get(), operands.d, operation_.d.get(),
                         &algorithm_.native, scratch, algorithm_.workspace_bytes, cuda::native(stream)),
        "launching");
    if (scales_afterwards)
      cuda::launch_epilogue(problem_, operands, scalars, operands.d, problem_.d, cuda::native(stream));
  }

 private:
  int device_;
  cublasLtHandle_t handle_;
  Operation operation_;
  Algorithm algorithm_;
  Problem problem_;
  std::size_t data_bytes_;  ///< The algorithm's, then room for the side inputs.
  std::vector<SideInput> side_inputs_;
  mutable std::mutex description_mutex_;
};

}  // namespace

std::unique_ptr<const Launcher> make_launcher(int device, cublasLtHandle_t handle, const Problem& problem,
                                              Operation operation, const Algorithm& algorithm) {
  return std::make_unique<VendorLauncher>(device, handle, problem, std::move(operation), algorithm);
}

}  // namespace gemmsmith::cublaslt
