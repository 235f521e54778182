// How a model is run.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "workload/models/model.hpp"

namespace gemmsmith::workload {

/// The program that runs the model. `any` stands for the bare products, joined as serving engines join them.
enum class Caller : std::uint8_t { any, cublas, transformers, optimize, vllm };

/// Throws InputError for an unknown name.
Caller parse_caller(std::string_view name);
std::string_view name_of(Caller caller);

/// Takes a precision, or `optimize`'s name for INT4 with zero points. Throws InputError otherwise.
Storage parse_storage(std::string_view name);

/// The sizes of vLLM's CUDA graphs, and then powers of two for prefill. Their rows leave no gaps in a table.
std::vector<std::int64_t> serving_tokens();

struct Deployment {
  Caller caller = Caller::any;
  std::int64_t tensor_parallel = 1;
  std::int64_t expert_parallel = 1;
  std::optional<Storage> storage = std::nullopt;  ///< It replaces the checkpoint's.

  [[nodiscard]] bool is_vllm() const { return caller == Caller::vllm || caller == Caller::cublas; }
  [[nodiscard]] bool is_pytorch() const {
    return caller == Caller::transformers || caller == Caller::optimize;
  }
  /// Whether the layer goes through gemmsmith's own functions.
  [[nodiscard]] bool calls_us_for(const Layer& layer) const {
    return caller == Caller::vllm ? !is_tower(layer.kind) : caller == Caller::optimize && !layer.foreign;
  }
  /// That of the unquantised layers. Unless it is told otherwise, vLLM runs an f32 model in bf16.
  [[nodiscard]] Precision plain_precision(const Model& model) const {
    if (storage && !storage->is_quantized()) return storage->precision;
    return is_vllm() && model.precision == Precision::f32 ? Precision::bf16 : model.precision;
  }
};

}  // namespace gemmsmith::workload
