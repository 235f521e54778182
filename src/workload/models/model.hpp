// A model's layers, whole and each by itself. Our own reader of configs and transformers both give this.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::workload {

/// `recurrent` stands for linear attention and state spaces.
enum class LayerKind : std::uint8_t {
  attention,
  recurrent,
  mlp,
  router,
  experts,
  head,
  vision,
  audio,
  other
};

inline constexpr auto kLayerKinds = std::to_array<std::string_view>(
    {"attention", "recurrent", "mlp", "router", "experts", "head", "vision", "audio", "other"});

constexpr std::string_view name_of(LayerKind kind) { return kLayerKinds.at(static_cast<std::size_t>(kind)); }
constexpr bool is_tower(LayerKind kind) { return kind == LayerKind::vision || kind == LayerKind::audio; }

/// The side of a layer that tensor parallelism divides.
enum class Split : std::uint8_t { none, outputs, inputs };

/// A precision, and how the weights' scales depart from its usual ones.
struct Storage {
  Precision precision = Precision::bf16;
  std::optional<Scaling> scaling = std::nullopt;
  std::optional<ScaleType> scale_type = std::nullopt;
  bool zero_points = false;
  bool act_order = false;
  bool two_digits = false;  ///< Our layers hold each INT8 weight as two of INT4, which doubles K.

  [[nodiscard]] bool is_quantized() const { return precision > Precision::bf16; }

  bool operator==(const Storage&) const = default;
};

struct Routed {
  std::int64_t experts = 0;
  std::int64_t top = 0;
  ExpertActivation activation = ExpertActivation::swiglu;
  bool interleaved = false;
  bool weight_on_input = false;
};

struct Layer {
  std::string name;  ///< That of its module in transformers.
  LayerKind kind = LayerKind::other;
  std::int64_t n = 0;  ///< Of experts, this is the width within each.
  std::int64_t k = 0;
  Split split = Split::none;
  bool bias = false;
  std::int64_t heads = 0;  ///< Unless it is 0, the outputs are this many heads, which no split divides.
  bool fused = false;      ///< `optimize` makes it a part of one of a decoder layer's four calls.
  /// Unless it is 0, the input is an RMSNorm of the residual stream, which this many layers read.
  std::int64_t norm_readers = 0;
  bool swiglu = false;      ///< It is the gate of a SwiGLU, or its gate and up projection.
  bool residual = false;    ///< Its result is added to the residual stream at once.
  bool foreign = false;     ///< `optimize` leaves it to PyTorch.
  bool tied = false;        ///< Another module has the same weights.
  bool f32 = false;         ///< transformers multiplies in f32, whatever the model's type.
  bool transposed = false;  ///< transformers stores the weights [K,N].
  std::int64_t calls = 1;
  std::int64_t rows = 1;  ///< For each token.
  std::int64_t batch = 1;
  std::optional<Storage> storage = std::nullopt;  ///< It is set if the checkpoint quantises the layer.
  Routed routed = {};

  [[nodiscard]] std::string_view last_name() const {
    return std::string_view(name).substr(name.rfind('.') + 1);
  }
};

struct Model {
  Precision precision = Precision::bf16;  ///< That of the unquantised layers.
  std::vector<Layer> layers = {};
  std::vector<std::string> notes = {};  ///< What is not counted.
};

/// Sizes are bounded, so that products of two sizes cannot overflow.
inline constexpr std::int64_t kLargestLayerSize = 1 << 24;

}  // namespace gemmsmith::workload
