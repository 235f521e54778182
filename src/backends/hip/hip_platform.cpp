#include "backends/hip/hip_platform.hpp"

#include <array>
#include <utility>

#include "backends/hip/candidates.hpp"
#include "backends/hip/code_objects.hpp"
#include "backends/hip/first_use.hpp"
#include "backends/hip/hardware.hpp"
#include "backends/hip/launches.hpp"
#include "backends/hip/recording.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::hip {
namespace {

class HipBackend final : public Backend {
 public:
  HipBackend(Module& module, FirstUse& first_use) : module_(module), first_use_(first_use) {}

  [[nodiscard]] std::string_view name() const override { return kBackendName; }
  [[nodiscard]] Features features() const override {
    return with_weight_only(kDenseProduct).with(Feature::residual, Feature::groups, Feature::experts);
  }

  [[nodiscard]] std::vector<Candidate> candidates(const Problem& problem,
                                                  const Device& device) const override {
    return own_candidates(problem, device);
  }

  [[nodiscard]] Solution best(const Problem& problem, const Device& device) const override {
    return own_best(problem, device);
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& device) const override {
    const Config config = to_config(solution, problem, device);
    first_use_.approve_product(config.instance, problem);
    return make_launcher(module_, problem, config, device);
  }

 private:
  Module& module_;
  FirstUse& first_use_;
};

/// Touches the device only when asked to, so that listing the GPUs loads nothing on them.
class HipPlatform final : public Platform {
 public:
  explicit HipPlatform(Device device) : device_(std::move(device)) {}

  [[nodiscard]] const Device& device() const override { return device_; }
  [[nodiscard]] std::span<const Backend* const> backends() const override { return backends_; }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    const DeviceGuard guard(device_.index);
    return std::static_pointer_cast<std::byte>(std::shared_ptr<void>(hip::allocate(bytes)));
  }

  [[nodiscard]] std::size_t free_bytes() const override {
    const DeviceGuard guard(device_.index);
    std::size_t free = 0;
    std::size_t total = 0;
    check(runtime().MemGetInfo(&free, &total), "asking for the GPU's free memory");
    return free;
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    const DeviceGuard guard(device_.index);
    hip::copy(to, from, bytes, nullptr);
  }

  void fill(void* to, std::byte value, std::size_t bytes) override {
    const DeviceGuard guard(device_.index);
    hip::fill(to, value, bytes, nullptr);
  }

  void synchronize() override {
    const DeviceGuard guard(device_.index);
    check(runtime().DeviceSynchronize(), "waiting for the GPU");
  }

  bool await(Stream stream) override {
    const DeviceGuard guard(device_.index);
    int status = 0;
    unsigned long long capture = 0;
    // The null stream cannot capture.
    if (stream != nullptr)
      check(runtime().StreamGetCaptureInfo(stream, &status, &capture), "asking whether the stream captures");
    if (status == kCaptureActive) return false;
    check(runtime().StreamSynchronize(stream), "waiting for the stream");
    return true;
  }

  std::shared_ptr<std::byte> borrow(Stream stream, std::size_t bytes) override {
    const DeviceGuard guard(device_.index);
    void* data = nullptr;
    check(runtime().MallocAsync(&data, bytes, stream), "allocating a workspace");
    return {static_cast<std::byte*>(data), [index = device_.index, stream](std::byte* borrowed) {
              const DeviceGuard again(index);
              runtime().FreeAsync(borrowed, stream);
            }};
  }

  void* counters_for(Stream stream, void* scratch) override {
    const DeviceGuard guard(device_.index);
    check(runtime().MemsetAsync(scratch, 0, kWorkspaceCounterBytes, stream), "zeroing a workspace");
    return scratch;
  }

  std::unique_ptr<Recording> record(std::function<void(Stream)> launches) override {
    return record_graph(device_.index, launches);
  }

  void launch_spacer(Spacer /*spacer*/, Stream stream) override { hip::launch_spacer(module_, stream); }

  [[nodiscard]] std::size_t packed_bytes(const Problem& problem) const override {
    return hip::packed_bytes(problem);
  }

  void pack(const Problem& problem, const void* plain, void* packed, Stream stream) override {
    const DeviceGuard guard(device_.index);
    first_use_.approve_packing(problem);
    launch_pack(module_, problem, plain, packed, stream);
    check(runtime().StreamSynchronize(stream), "packing the weights");
  }

  void unpack(const Problem& problem, const void* packed, void* plain, Stream stream) override {
    const DeviceGuard guard(device_.index);
    first_use_.approve_packing(problem);
    launch_unpack(module_, problem, packed, plain, stream);
    check(runtime().StreamSynchronize(stream), "unpacking the weights");
  }

  void silu_and_mul(DType type, std::int64_t rows, std::int64_t columns, const void* in, std::int64_t in_ld,
                    void* out, std::int64_t out_ld, Stream stream) override {
    first_use_.approve_silu_and_mul(type);
    launch_silu_and_mul(module_, type, rows, columns, in, in_ld, out, out_ld, stream);
  }

  void quantize(const Quantizer& quantizer, Stream stream) override {
    first_use_.approve_quantizer(quantizer);
    launch_quantize(module_, quantizer, stream);
  }

  void normalize(const Normalizer& normalizer, Stream stream) override {
    first_use_.approve_normalizer(normalizer);
    launch_normalize(module_, normalizer, stream);
  }

 private:
  Device device_;
  Module module_{device_.index, target_of(device_)};
  FirstUse first_use_{module_, device_};
  HipBackend backend_{module_, first_use_};
  std::array<const Backend*, 1> backends_{&backend_};
};

int count_devices() {
  if (code_object(Target::gfx942) == nullptr) throw Error("gemmsmith was built without its HIP kernels");
  int count = 0;
  const Status status = runtime().GetDeviceCount(&count);
  if (status == kNoDevice) return 0;
  check(status, "listing the GPUs");
  return count;
}

}  // namespace

std::vector<std::unique_ptr<Platform>> open_platforms(std::string& why_none) {
  std::vector<std::unique_ptr<Platform>> platforms;
  std::string reason = "the HIP runtime reports no GPU";
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      reason = error.what();
    }
  };
  int count = 0;
  attempt([&] { count = count_devices(); });
  for (int index = 0; index < count; ++index)
    attempt([&] { platforms.push_back(std::make_unique<HipPlatform>(describe_device(index))); });
  if (platforms.empty()) why_none = reason;
  return platforms;
}

}  // namespace gemmsmith::hip
