#include "runtime/composition.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/prefetch/pattern.hpp"
#include "backends/normalizer.hpp"
#include "backends/quantizer_setup.hpp"
#include "core/operands.hpp"
#include "core/prologue.hpp"
#include "runtime/environment.hpp"

namespace gemmsmith {
namespace {

/// Returns the size of the weights if the product waits for memory and reads all of one aligned range, else
/// 0.
std::size_t bytes_to_fetch_ahead(const Problem& problem) {
  constexpr std::int64_t kMostTokens = 128;
  // The product asks for this many at once as it starts.
  constexpr std::int64_t kLeastBytes = 2'000'000;
  const std::int64_t bytes = cuda::prefetch::contiguous_bytes(problem);
  return environment::prefetch() && problem.m <= kMostTokens && bytes >= kLeastBytes ? bytes : 0;
}

class ComposedLauncher final : public Launcher {
 public:
  ComposedLauncher(Platform& platform, const Problem& problem, std::unique_ptr<const Launcher> product)
      : platform_(platform),
        prologue_(problem.prologue),
        product_(std::move(product)),
        bytes_ahead_(bytes_to_fetch_ahead(problem)),
        bytes_(std::max(product_->workspace_bytes(), kWorkspaceCounterBytes)) {
    const Problem rest = after_prologue(problem);
    tokens_ = reserve(bytes_of(rest.a.type, rest.m * rest.a.ld));
    // The least aligned address that the problem allows stands in for A's.
    const auto* const a = reinterpret_cast<const void*>(static_cast<std::uintptr_t>(problem.a.alignment));
    const Matrix normalized =
        prologue_.quantizes() ? Matrix{.type = problem.a.type, .ld = problem.k} : rest.a;
    normalizer_ = {.values = stages::make_input_view(a, problem.a),
                   .gain = {.type = prologue_.gain_type},
                   .out = {nullptr, normalized.type, problem.m, problem.k, normalized.ld}};
    if (!prologue_.quantizes()) return;
    scales_ = reserve(extent_of(rest, Operand::a_scales).bytes());
    global_scale_ = reserve(sizeof(float));
    quantizer_ = make_quantizer(rest, Input::a, nullptr, prologue_.normalizes ? normalized : problem.a, {});
    if (prologue_.normalizes && !platform.fuses(normalizer_, quantizer_))
      normalized_ = reserve(bytes_of(normalized.type, problem.m * problem.k));
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return bytes_; }
  [[nodiscard]] bool uses_counters() const override { return product_->uses_counters(); }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    Operands staged = operands;
    staged.a = workspace.start + tokens_;
    Normalizer normalizer = normalizer_;
    normalizer.values.data = operands.a;
    normalizer.gain.data = operands.gain;
    normalizer.eps = scalars.norm_eps;
    normalizer.gain_offset = scalars.gain_offset;
    normalizer.out.data = workspace.start + (prologue_.quantizes() ? normalized_ : tokens_);
    Quantizer quantizer = quantizer_;
    if (prologue_.quantizes()) {
      const Quantized out = quantized(operands, workspace);
      staged.a_scales = out.scales;
      staged.a_global_scale = out.global_scale;
      quantizer = with_addresses(quantizer, prologue_.normalizes ? normalizer.out.data : operands.a, out);
    }
    platform_.run_prologue(prologue_.normalizes ? &normalizer : nullptr,
                           prologue_.quantizes() ? &quantizer : nullptr,
                           {static_cast<const std::byte*>(operands.b), bytes_ahead_}, stream);
    product_->launch(staged, scalars, workspace, stream);
  }

 private:
  /// Returns the offset of that much more workspace.
  std::size_t reserve(std::int64_t bytes) {
    const std::size_t offset = stages::round_up(bytes_, kWorkspaceAlignment);
    bytes_ = offset + stages::round_up<std::size_t>(bytes, kWorkspaceAlignment);
    return offset;
  }

  [[nodiscard]] Quantized quantized(const Operands& operands, Workspace workspace) const {
    // A static scale is only read.
    float* const whole = prologue_.static_scale ? const_cast<float*>(operands.static_scale)
                                                : reinterpret_cast<float*>(workspace.start + global_scale_);
    const bool is_only_scale = prologue_.quantize_to.scaling == Scaling::tensor;
    return {workspace.start + tokens_, is_only_scale ? static_cast<void*>(whole) : workspace.start + scales_,
            whole, prologue_.static_scale};
  }

  Platform& platform_;
  Prologue prologue_;
  std::unique_ptr<const Launcher> product_;
  Normalizer normalizer_;
  Quantizer quantizer_;
  std::size_t bytes_ahead_;
  std::size_t bytes_;
  // These are offsets in the workspace.
  std::size_t tokens_ = 0;
  std::size_t scales_ = 0;
  std::size_t global_scale_ = 0;
  std::size_t normalized_ = 0;
};

}  // namespace

std::unique_ptr<const Launcher> with_prologue(Platform& platform, const Problem& problem,
                                              std::unique_ptr<const Launcher> product) {
  return std::make_unique<ComposedLauncher>(platform, problem, std::move(product));
}

double predict_prologue_us(const Problem& problem, const Device& device) {
  constexpr double kLaunchUs = 1.5;
  constexpr double kBytesPerUsAtOneGbps = 0.8e3;
  if (problem.prologue.empty()) return 0;
  const double bytes = static_cast<double>(problem.m) * static_cast<double>(problem.k) *
                       (bits_of(problem.a.type) + bits_of(after_prologue(problem).a.type)) / 8;
  return kLaunchUs + bytes / (kBytesPerUsAtOneGbps * std::max(device.memory_gbps, 1.0));
}

void add_prologue_time(const Problem& problem, const Device& device, std::vector<Candidate>& candidates) {
  const double us = predict_prologue_us(problem, device);
  for (Candidate& candidate : candidates) {
    // The vendor's kernels have no prediction.
    if (candidate.predicted_us == 0) continue;
    candidate.predicted_us += us;
    candidate.parts.prepass += us;
  }
}

}  // namespace gemmsmith
