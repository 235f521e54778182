// The problems that a program makes of a model's layers on one GPU.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "workload/models/deployment.hpp"

namespace gemmsmith::workload {

struct LayerCall {
  LayerKind kind;
  Problem problem;  ///< It has not been validated yet.
  std::int64_t count;
  std::string_view left_out = {};  ///< Why the caller does not make it in a way that a table could serve.
};

/// One forward pass. Throws InputError if the GPUs cannot share a layer.
std::vector<LayerCall> calls_of(const Model& model, const Deployment& deployment, std::int64_t tokens);

}  // namespace gemmsmith::workload
