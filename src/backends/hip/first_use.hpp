#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "backends/hip/config.hpp"
#include "backends/hip/module.hpp"

namespace gemmsmith {
struct Normalizer;
struct Quantizer;
}  // namespace gemmsmith

namespace gemmsmith::hip {

/// The kernels have not met hardware, so each is tried on a small problem before a device first uses it.
/// A trial has a stream and memory of its own, and so disturbs neither other work nor a graph's capture.
/// Each `approve` throws Error if the trial's results are wrong.
class FirstUse {
 public:
  class Trial;

  FirstUse(Module& module, const Device& device) : module_(module), device_(device) {}

  /// With the types, orders, scales and epilogue of `problem`.
  void approve_product(const Instance& instance, const Problem& problem);
  void approve_packing(const Problem& problem);
  void approve_silu_and_mul(DType type);
  void approve_quantizer(const Quantizer& quantizer);
  void approve_normalizer(const Normalizer& normalizer);

 private:
  using Fault = std::optional<std::string>;

  void approve(const std::string& what, const std::function<Fault(Trial&)>& find_fault);

  Module& module_;
  const Device& device_;
  std::mutex mutex_;
  std::map<std::string, Fault> verdicts_;
  // Kept, since freeing memory waits for the whole device.
  Owned stream_{nullptr, nullptr};
  Owned memory_{nullptr, nullptr};
};

}  // namespace gemmsmith::hip
