// One GPU's share of a model's layers, joined and fused as a program does that.
#pragma once

#include <string>
#include <vector>

#include "workload/models/deployment.hpp"

namespace gemmsmith::workload {

/// What a product does beside multiplying.
struct Fusion {
  bool norm = false;
  bool swiglu = false;
  bool residual = false;
  bool quantized_before = false;  ///< The norm before it quantises its tokens too, if any step does.
};

struct Product {
  Layer layer;  ///< It has the sizes of all that is joined, on one GPU.
  Storage storage;
  bool is_joined = false;
  Fusion fusion = {};
};

/// Throws InputError if the GPUs cannot share a layer.
std::vector<Product> products_of(const Model& model, const Deployment& deployment);

/// Names the layers that every GPU keeps whole for want of a plan. Empty if there are none.
std::string note_on_whole_layers(const Model& model, const Deployment& deployment);

}  // namespace gemmsmith::workload
