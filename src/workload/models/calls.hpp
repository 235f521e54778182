// From a model's layers to the problems that a program makes of them on one GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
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
};

struct LayerCall {
  LayerKind kind;
  Problem problem;  ///< It has not been validated yet.
  std::int64_t count;
  std::string_view left_out = {};  ///< Why the caller does not make it in a way that a table could serve.
};

/// One forward pass. Throws InputError if the GPUs cannot share a layer.
std::vector<LayerCall> calls_of(const Model& model, const Deployment& deployment, std::int64_t tokens);

/// Names the large layers that every GPU keeps whole. Empty if there are none.
std::string note_on_whole_layers(const Model& model, const Deployment& deployment);

}  // namespace gemmsmith::workload
