#include "backends/cpu/cpu_platform.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/host.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/normalize.hpp"
#include "backends/cpu/packing.hpp"
#include "backends/cpu/parallel.hpp"
#include "backends/cpu/peers.hpp"
#include "backends/cpu/quantize.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cpu {
namespace {

class HostRecording final : public Recording {
 public:
  explicit HostRecording(std::function<void(Stream)> launches) : launches_(std::move(launches)) {}

  double replay() override {
    const auto start = std::chrono::steady_clock::now();
    launches_(nullptr);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  std::function<void(Stream)> launches_;
};

class CpuPlatform final : public Platform {
 public:
  explicit CpuPlatform(int threads) : device_(describe_host(threads)) {}

  [[nodiscard]] const Device& device() const override { return device_; }
  [[nodiscard]] std::span<const Backend* const> backends() const override { return backends_; }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    constexpr std::size_t kHugePage = std::size_t{2} << 20;
    const bool huge = bytes >= kHugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : 256, std::max<std::size_t>(bytes, 1)) != 0) {
      throw Error("out of memory: the CPU cannot allocate " + std::to_string(bytes) + " bytes");
    }
    // Only a hint: rows of a large matrix lie pages apart, and huge pages spare the TLB.
    if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), std::free};
  }

  [[nodiscard]] std::size_t free_bytes() const override {
    return static_cast<std::size_t>(available_memory());
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes != 0) std::memcpy(to, from, bytes);
  }

  void fill(void* to, std::byte value, std::size_t bytes) override {
    std::fill_n(static_cast<std::byte*>(to), bytes, value);
  }

  void synchronize() override {}
  bool await(Stream /*stream*/) override { return true; }

  /// A launch is over when it returns, so each thread keeps one block until it ends.
  std::shared_ptr<std::byte> borrow(Stream /*stream*/, std::size_t bytes) override {
    thread_local std::shared_ptr<std::byte> block;
    thread_local std::size_t capacity = 0;
    if (bytes > capacity || block.use_count() > 1) {
      block = allocate(bytes);
      capacity = bytes;
    }
    return block;
  }

  void* counters_for(Stream /*stream*/, void* scratch) override {
    fill(scratch, std::byte{0}, kWorkspaceCounterBytes);
    return scratch;
  }

  std::unique_ptr<Recording> record(std::function<void(Stream)> launches) override {
    return std::make_unique<HostRecording>(std::move(launches));
  }

  /// Launches never overlap here, so there is nothing to keep apart.
  void launch_spacer(Spacer /*spacer*/, Stream /*stream*/) override {}

  [[nodiscard]] std::size_t packed_bytes(const Problem& problem) const override {
    return cpu::packed_bytes(problem);
  }

  void pack(const Problem& problem, const void* plain, void* packed, Stream /*stream*/) override {
    cpu::pack(problem, plain, packed, device_.compute_units);
  }

  void unpack(const Problem& problem, const void* packed, void* plain, Stream /*stream*/) override {
    cpu::unpack(problem, packed, plain, device_.compute_units);
  }

  void silu_and_mul(DType type, std::int64_t rows, std::int64_t columns, const void* in, std::int64_t in_ld,
                    void* out, std::int64_t out_ld, Stream /*stream*/) override {
    // Pieces long enough to be worth a thread.
    constexpr std::int64_t kPiece = 16384;
    const std::int64_t pieces = stages::ceil_div(columns, kPiece);
    const auto threads =
        static_cast<int>(std::min<std::int64_t>(rows * columns / kPiece, device_.compute_units));
    parallel_for(rows * pieces, threads, [&](std::int64_t item, int /*thread*/) {
      const std::int64_t row = item / pieces;
      const std::int64_t column = item % pieces * kPiece;
      const std::byte* gate = static_cast<const std::byte*>(in) + bytes_of(type, row * in_ld + column);
      supported_kernels().front().silu_and_mul(
          type, gate, gate + bytes_of(type, columns),
          static_cast<std::byte*>(out) + bytes_of(type, row * out_ld + column),
          std::min(kPiece, columns - column));
    });
  }

  void quantize(const Quantizer& quantizer, Stream /*stream*/) override {
    cpu::quantize(quantizer, device_.compute_units);
  }

  void normalize(const Normalizer& normalizer, Stream /*stream*/) override {
    cpu::normalize(normalizer, device_.compute_units);
  }

 private:
  Device device_;
  std::array<const Backend*, 3> backends_ = {&backend(), &openblas(), &onednn()};
};

}  // namespace

std::unique_ptr<Platform> open_platform(int threads) { return std::make_unique<CpuPlatform>(threads); }

}  // namespace gemmsmith::cpu
