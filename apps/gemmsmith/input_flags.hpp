#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "command.hpp"
#include "workload/reading.hpp"

namespace gemmsmith::cli {

/// The arguments that name a workload.
struct InputFlags {
  std::vector<std::string> inputs;
  std::string dtype;
  std::int64_t tensor_parallel = 1;
  std::int64_t expert_parallel = 1;
  std::string caller;
  std::vector<std::string> tokens;
  std::string input_file;
  Precision assumed = workload::ReadOptions{}.assumed;
  bool takes_only_blas = false;

  Options options();
  /// Adds QuickTune's --input_file as another way to name an input.
  Options options_with_input_file();
  /// Throws InputError if there is none.
  [[nodiscard]] std::vector<std::string> paths() const;
  /// Whether a flag is given that applies only to a model.
  [[nodiscard]] bool has_model_flags() const {
    return tensor_parallel != 1 || expert_parallel != 1 || !caller.empty() || !tokens.empty();
  }
  /// Throws InputError for a bad flag.
  [[nodiscard]] workload::ReadOptions read_options() const;
  /// Tells standard error what was assumed, skipped or cannot be run.
  [[nodiscard]] workload::Reading read(bool keeps_bench_lines = true) const;
};

/// Reads inputs that need no flags, and warns like `InputFlags::read`.
workload::Reading read_and_warn(const std::vector<std::string>& inputs,
                                const workload::ReadOptions& options = {});

}  // namespace gemmsmith::cli
