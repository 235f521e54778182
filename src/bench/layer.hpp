// A decoder layer without its attention, as four calls that feed each other: o with the residual; norm, gate
// and up; down with the residual; norm and qkv. Unlike one product repeated, it shows what neighbours cost.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/sheet.hpp"
#include "measure/fixture.hpp"

namespace gemmsmith::bench {

struct LayerSizes {
  std::string_view model;
  std::int64_t hidden;
  std::int64_t attention;
  std::int64_t qkv;
  std::int64_t mlp;
};

inline constexpr auto kLayerModels = std::to_array<LayerSizes>(
    {{"Qwen3-8B", 4096, 4096, 6144, 12288}, {"Llama-70B/8", 8192, 1024, 1280, 3584}});
inline constexpr auto kLayerTokens = std::to_array<std::int64_t>({1, 8, 32, 128, 2048});

/// Quantised schemes take 16-bit tokens, and quantise them in each call.
std::array<Problem, 4> layer_problems(const LayerSizes& sizes, std::int64_t tokens, Precision precision,
                                      bool packed);

/// The weights of six layers, and the activations that pass through them.
class LayerStack {
 public:
  static constexpr std::size_t kLayers = 6;

  LayerStack(measure::Testbed& testbed, const std::array<Problem, 4>& problems);

  /// Checks each plan on inputs of its own. Returns the faults.
  std::vector<std::string> check(std::span<const Plan> plans);
  /// The recording runs all layers, but for the call `left_out`. It must not outlive the plans or the stack.
  std::unique_ptr<Recording> record(std::span<const Plan> plans, std::optional<std::size_t> left_out = {});
  [[nodiscard]] double limit_us() const;

 private:
  measure::Testbed& testbed_;
  std::vector<measure::Fixture> fixtures_;
};

struct LayerResult {
  io::Record record;  ///< It has one layer's times, on plain and on packed weights, and the limit.
  std::vector<std::string> faults;
};

/// Takes our own kernels as the model picks them, with every table off.
LayerResult bench_layer(measure::Testbed& testbed, const LayerSizes& sizes, std::int64_t tokens,
                        Precision precision, int rounds);

/// Returns the geometric means over the models: one for decode, and one for each larger number of tokens.
io::Sheet summarize_layers(const io::Sheet& layers);

}  // namespace gemmsmith::bench
