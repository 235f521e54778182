// The predicted time of a model's products in one step, by kind of layer and for each quantisation.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "io/sheet.hpp"
#include "model/profile.hpp"
#include "workload/models/deployment.hpp"

namespace gemmsmith::explain {

class Steps {
 public:
  Steps() = default;
  /// One step for each count of tokens. Without a caller, the calls are those of the plugin for vLLM.
  Steps(const workload::Model& model, workload::Deployment deployment, std::span<const std::int64_t> tokens,
        const model::Profile& profile);

  /// A row for each step, type and kind of layer, and one for all kinds. The first type is "as given".
  [[nodiscard]] io::Sheet sheet() const;
  /// The kinds of layer in the first type, and then every type's total.
  [[nodiscard]] std::string text() const;

 private:
  io::Sheet kinds_, totals_, all_;
  std::string title_, remarks_;
};

}  // namespace gemmsmith::explain
