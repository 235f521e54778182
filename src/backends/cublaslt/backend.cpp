#include "backends/cublaslt/backend.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "backends/cublaslt/algorithm.hpp"
#include "backends/cuda/runtime.hpp"
#include "backends/cuda/small_kernels.hpp"
#include "core/extent.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/portable.hpp"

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
                 const cublasLtMatmulAlgo_t& algorithm)
      : device_(device),
        handle_(handle),
        operation_(std::move(operation)),
        algorithm_(algorithm),
        d_(extent_of(problem, Operand::d)),
        may_read_c_(problem.epilogue.reads_c) {
    const auto add = [&](Operand operand, cublasLtMatmulDescAttributes_t attribute,
                         const void* Operands::* pointer) {
      const auto bytes = static_cast<std::size_t>(extent_of(problem, operand).bytes());
      if (bytes == 0) return;
      side_inputs_.push_back({attribute, pointer, bytes, workspace_bytes_});
      workspace_bytes_ += stages::round_up<std::size_t>(bytes, 256);
    };
    add(Operand::bias, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &Operands::bias);
    add(Operand::b_scales, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &Operands::b_scales);
    add(Operand::a_scales, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &Operands::a_scales);
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(const Operands& operands, const Scalars& scalars, void* workspace,
              Stream stream) const override {
    const cuda::DeviceGuard guard(device_);
    auto* const scratch = static_cast<std::byte*>(workspace);
    const bool reads_c = may_read_c_ && scalars.beta != 0;
    // The library would round an integer product's alpha, and wrap where we saturate.
    const bool scales_afterwards = d_.type == DType::i32 && scalars.alpha != 1;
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
    check(library().Matmul(handle_, operation_.description.get(), &alpha, operands.b,
                           operation_.weights.get(), operands.a, operation_.tokens.get(), &beta,
                           reads_c ? operands.c : operands.d, (reads_c ? operation_.c : operation_.d).get(),
                           operands.d, operation_.d.get(), &algorithm_, scratch + kWorkspaceCounterBytes,
                           kWorkspaceBytes, cuda::native(stream)),
          "launching");
    if (scales_afterwards) cuda::launch_scale_integers(d_, operands.d, scalars.alpha, cuda::native(stream));
  }

 private:
  int device_;
  cublasLtHandle_t handle_;
  Operation operation_;
  cublasLtMatmulAlgo_t algorithm_;
  Extent d_;
  bool may_read_c_;
  std::vector<SideInput> side_inputs_;
  std::size_t workspace_bytes_ = kWorkspaceCounterBytes + kWorkspaceBytes;
  mutable std::mutex description_mutex_;
};

class VendorBackend final : public Backend {
 public:
  explicit VendorBackend(int device) : device_(device) {}

  [[nodiscard]] std::string_view name() const override { return kBackendName; }
  [[nodiscard]] bool is_vendor() const override { return true; }

  [[nodiscard]] std::vector<Candidate> candidates(const Problem& problem,
                                                  const Device& /*device*/) const override {
    if (obstacle(problem)) return {};
    const cuda::DeviceGuard guard(device_);
    const cuda::RelaxedCapture relaxed;
    std::vector<Candidate> found;
    try {
      for (const Algorithm& algorithm : suggest(handle(), problem, describe(problem))) {
        found.push_back({solution_of(algorithm.configuration)});
      }
    } catch (const Unsupported&) {
      return {};
    }
    return found;
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& /*device*/) const override {
    const Configuration configuration = configuration_of(solution);
    const cuda::DeviceGuard guard(device_);
    const cuda::RelaxedCapture relaxed;
    Operation operation = describe(problem);
    // A suggested algorithm may hold more than its settings show, so it is taken as it is where there is one.
    const std::vector<Algorithm> suggested = suggest(handle(), problem, operation);
    const auto match = std::ranges::find(suggested, configuration, &Algorithm::configuration);
    const cublasLtMatmulAlgo_t algorithm =
        match != suggested.end() ? match->native : configure(handle(), problem, operation, configuration);
    return std::make_unique<VendorLauncher>(device_, handle(), problem, std::move(operation), algorithm);
  }

 private:
  /// Never destroyed: at exit the library may be gone before we are.
  [[nodiscard]] cublasLtHandle_t handle() const {
    std::call_once(started_, [this] { check(library().Create(&handle_), "starting"); });
    return handle_;
  }

  int device_;
  mutable std::once_flag started_;
  mutable cublasLtHandle_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<const Backend> open_backend(int device) {
  if (!library_is_present()) return nullptr;
  return std::make_unique<VendorBackend>(device);
}

}  // namespace gemmsmith::cublaslt
