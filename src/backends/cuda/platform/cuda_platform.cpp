#include "backends/cuda/platform/cuda_platform.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <mutex>
#include <optional>
#include <utility>

#include "backends/cuda/backend.hpp"
#include "backends/cuda/common/device.hpp"
#include "backends/cuda/cublaslt/backend.hpp"
#include "backends/cuda/elementwise/normalize.hpp"
#include "backends/cuda/elementwise/quantize.hpp"
#include "backends/cuda/elementwise/rows.hpp"
#include "backends/cuda/elementwise/small_kernels.hpp"
#include "backends/cuda/platform/counter_sets.hpp"
#include "backends/cuda/platform/recording.hpp"
#include "backends/cuda/platform/scratch_pool.hpp"
#include "backends/cuda/prepass/kernels.hpp"
#include "gemmsmith/error.hpp"
#include "model/gpu_device.hpp"

namespace gemmsmith::cuda {
namespace {

constexpr int kOldestMajor = 8;
constexpr std::array kArchitectures = {GEMMSMITH_ARCHITECTURES};

/// Machine code runs on the later cards of its major version, and Blackwell's PTX on all later ones.
bool has_code_for(const model::GpuAttributes& gpu) {
  return std::ranges::any_of(kArchitectures, [&](int built) {
    return built / 10 == gpu.major ? built % 10 <= gpu.minor : built >= 100 && gpu.major > 9;
  });
}

/// A runtime takes any driver of its major version, and our graphs need 12.4's functions.
constexpr int kOldestDriver = std::max(CUDART_VERSION / 1000 * 1000, 12040);

/// Says it aloud too, since "auto" goes on with the CPU.
void check_driver(int version) {
  if (version >= kOldestDriver) return;
  const auto text = [](int number) { return fmt::format("{}.{}", number / 1000, number % 1000 / 10); };
  const std::string reason = fmt::format(
      "the NVIDIA driver supports CUDA {}, but this build needs {}; update the driver, or build with an "
      "older "
      "toolkit",
      text(version), text(kOldestDriver));
  std::fprintf(stderr, "gemmsmith: %s\n", reason.c_str());
  throw Error(reason);
}

model::GpuAttributes attributes_of(int index) {
  const auto attribute = [index](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, index), "reading the GPU's attributes");
    return value;
  };
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "reading the GPU's properties");
  return {.index = index,
          .name = properties.name,
          .major = properties.major,
          .minor = properties.minor,
          .multiprocessors = properties.multiProcessorCount,
          .clock_khz = attribute(cudaDevAttrClockRate),
          .memory_clock_khz = attribute(cudaDevAttrMemoryClockRate),
          .memory_bus_bits = properties.memoryBusWidth,
          .shared_bytes_per_block = static_cast<std::int64_t>(properties.sharedMemPerBlockOptin),
          .l2_bytes = properties.l2CacheSize,
          .memory_bytes = static_cast<std::int64_t>(properties.totalGlobalMem)};
}

Lines packed_lines(Problem problem) {
  problem.b.order = Order::packed;
  problem.b.ld = 0;
  return lines_of(problem, Side::b);
}

/// Touches the device only when asked to, so that listing the GPUs creates no context on them.
class CudaPlatform final : public Platform {
 public:
  explicit CudaPlatform(Device device) : device_(std::move(device)) {}

  [[nodiscard]] const Device& device() const override { return device_; }

  [[nodiscard]] std::span<const Backend* const> backends() const override {
    std::call_once(backends_listed_, [this] {
      backends_ = {&own_backend()};
      vendor_ = cublaslt::open_backend(device_.index);
      if (vendor_) backends_.push_back(vendor_.get());
    });
    return backends_;
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    const DeviceGuard guard(device_.index);
    void* data = nullptr;
    const std::string what = "allocating " + std::to_string(bytes) + " bytes on " + device_.name;
    check(cudaMalloc(&data, std::max<std::size_t>(bytes, 1)), what.c_str());
    return {static_cast<std::byte*>(data), Destroyer<cudaFree>()};
  }

  [[nodiscard]] std::size_t free_bytes() const override {
    const DeviceGuard guard(device_.index);
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the GPU's free memory");
    return free;
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    const DeviceGuard guard(device_.index);
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copying memory");
    check(cudaStreamSynchronize(nullptr), "copying memory");
  }

  void fill(void* to, std::byte value, std::size_t bytes) override {
    if (bytes == 0) return;
    const DeviceGuard guard(device_.index);
    check(cudaMemset(to, static_cast<int>(value), bytes), "filling memory");
    check(cudaStreamSynchronize(nullptr), "filling memory");
  }

  void synchronize() override {
    const DeviceGuard guard(device_.index);
    check(cudaDeviceSynchronize(), "waiting for the GPU");
  }

  bool await(Stream stream) override {
    const DeviceGuard guard(device_.index);
    if (capture_state(native(stream)).graph != nullptr) return false;
    check(cudaStreamSynchronize(native(stream)), "waiting for the stream");
    return true;
  }

  std::shared_ptr<std::byte> borrow(Stream stream, std::size_t bytes) override {
    const DeviceGuard guard(device_.index);
    return scratch_.borrow(native(stream), bytes);
  }

  void* counters_for(Stream stream, void* scratch) override {
    const DeviceGuard guard(device_.index);
    if (void* const kept = counters_.find(native(stream))) return kept;
    launch_zero(scratch, kWorkspaceCounterBytes, native(stream));
    return scratch;
  }

  std::unique_ptr<Recording> record(std::function<void(Stream)> launches) override {
    const DeviceGuard guard(device_.index);
    std::call_once(timer_made_, [this] { timer_.emplace(device_.index); });
    return timer_->record(launches);
  }

  void launch_spacer(Spacer spacer, Stream stream) override {
    const DeviceGuard guard(device_.index, stream);
    spacer == Spacer::lasting ? launch_lasting_spacer(native(stream)) : cuda::launch_spacer(native(stream));
  }

  [[nodiscard]] std::size_t packed_bytes(const Problem& problem) const override {
    return packed_lines(problem).bytes();
  }

  void pack(const Problem& problem, const void* plain, void* packed, Stream stream) override {
    const DeviceGuard guard(device_.index);
    convert(plan_conversion(make_source(lines_of(problem, Side::b), plain), packed_lines(problem), packed),
            native(stream));
    check(cudaStreamSynchronize(native(stream)), "packing the weights");
  }

  void unpack(const Problem& problem, const void* packed, void* plain, Stream stream) override {
    const DeviceGuard guard(device_.index);
    convert(plan_element_copy(make_source(packed_lines(problem), packed), lines_of(problem, Side::b), plain),
            native(stream));
    check(cudaStreamSynchronize(native(stream)), "unpacking the weights");
  }

  void silu_and_mul(DType type, std::int64_t rows, std::int64_t columns, const void* in, std::int64_t in_ld,
                    void* out, std::int64_t out_ld, Stream stream) override {
    const DeviceGuard guard(device_.index, stream);
    launch_silu_and_mul(type, rows, columns, in, in_ld, out, out_ld, native(stream));
  }

  void quantize(const Quantizer& quantizer, Stream stream) override {
    const DeviceGuard guard(device_.index, stream);
    cuda::quantize(quantizer, native(stream));
  }

  void normalize(const Normalizer& normalizer, Stream stream) override {
    const DeviceGuard guard(device_.index, stream);
    cuda::normalize(normalizer, native(stream));
  }

  [[nodiscard]] bool fuses(const Normalizer& normalizer, const Quantizer& quantizer) const override {
    return takes_rows(&normalizer, &quantizer);
  }

  void normalize_and_quantize(const Normalizer& normalizer, const Quantizer& quantizer,
                              Stream stream) override {
    if (!fuses(normalizer, quantizer)) return Platform::normalize_and_quantize(normalizer, quantizer, stream);
    const DeviceGuard guard(device_.index, stream);
    launch_rows(&normalizer, &quantizer, native(stream));
  }

  void run_prologue(const Normalizer* normalizer, const Quantizer* quantizer,
                    std::span<const std::byte> weights, Stream stream) override {
    if (!is_hopper(device_) || !takes_rows(normalizer, quantizer))
      return Platform::run_prologue(normalizer, quantizer, weights, stream);
    const DeviceGuard guard(device_.index, stream);
    launch_rows(normalizer, quantizer, native(stream), weights);
  }

 private:
  Device device_;
  mutable std::once_flag backends_listed_;
  mutable std::unique_ptr<const Backend> vendor_;
  mutable std::vector<const Backend*> backends_;
  ScratchPool scratch_{device_.index};
  CounterSets counters_;
  std::once_flag timer_made_;
  std::optional<GraphTimer> timer_;
};

}  // namespace

std::vector<std::unique_ptr<Platform>> open_platforms(std::string& why_none) {
  std::vector<std::unique_ptr<Platform>> platforms;
  std::string reason = "the NVIDIA driver reports no GPU";
  try {
    int driver = 0;
    int count = 0;
    check(cudaDriverGetVersion(&driver), "asking for the NVIDIA driver's version");
    if (driver == 0) throw Error("no NVIDIA driver is installed");
    check_driver(driver);
    check(cudaGetDeviceCount(&count), "listing the GPUs");
    for (int index = 0; index < count; ++index) {
      const model::GpuAttributes attributes = attributes_of(index);
      if (has_code_for(attributes)) {
        platforms.push_back(std::make_unique<CudaPlatform>(model::describe_gpu(attributes)));
      } else if (attributes.major < kOldestMajor) {
        reason = attributes.name + " is older than sm_80";
      } else {
        reason = fmt::format("this build has no kernels for {}; add {}{} to GEMMSMITH_CUDA_ARCHITECTURES",
                             attributes.name, attributes.major, attributes.minor);
        std::fprintf(stderr, "gemmsmith: %s\n", reason.c_str());
      }
    }
  } catch (const Error& error) {
    reason = error.what();
  }
  if (platforms.empty()) why_none = reason;
  return platforms;
}

}  // namespace gemmsmith::cuda
