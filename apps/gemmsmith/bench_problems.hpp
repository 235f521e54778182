#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/suite.hpp"
#include "gemmsmith/device.hpp"
#include "input_flags.hpp"
#include "problem_flags.hpp"

namespace gemmsmith::cli {

/// The arguments that say what `bench` times or `explain` explains: one problem, a suite or a workload.
class BenchProblems {
 public:
  Options options();

  /// The type of problems for which neither a flag nor a file gives one.
  void assume(Precision precision) { workload_.assumed = precision; }

  [[nodiscard]] bool is_layer_suite() const { return suite_ == "layer"; }
  [[nodiscard]] Precision precision() const;
  [[nodiscard]] std::vector<std::int64_t> layer_tokens() const;
  [[nodiscard]] bool is_experts_suite() const { return suite_ == "experts"; }
  [[nodiscard]] bool is_selection_suite() const { return suite_ == "selection"; }
  [[nodiscard]] bool is_wide_suite() const { return suite_ == "wide"; }
  /// Whether there is a suite, a workload or a size.
  [[nodiscard]] bool given() const {
    return !suite_.empty() || !workload_.inputs.empty() || flags_.has_sizes();
  }
  /// Returns the problems that are not empty. Throws InputError if there is none.
  [[nodiscard]] std::vector<Problem> list(const Device& device);
  /// The workload's calls that `list` has no problem for.
  [[nodiscard]] const workload::LeftOut& left_out() const { return left_out_; }
  /// The calls of a problem of that list: its count in the workload, or else 1.
  [[nodiscard]] std::int64_t calls_of(const Problem& problem) const;
  /// The models among the inputs of that list, and the flags that they were read with.
  [[nodiscard]] const std::vector<workload::Model>& models() const { return models_; }
  [[nodiscard]] const InputFlags& input() const { return workload_; }

 private:
  [[nodiscard]] std::vector<bench::SuiteShape> suite_shapes(const Device& device) const;
  [[nodiscard]] std::vector<Problem> of_suite(ProblemFlags flags, const Device& device) const;
  [[nodiscard]] std::vector<Problem> of_workload(ProblemFlags flags);

  ProblemFlags flags_{.dtype = ""};  ///< A workload needs to know whether a type was given.
  InputFlags workload_;
  std::map<Problem, std::int64_t> counts_;
  workload::LeftOut left_out_;
  std::vector<workload::Model> models_;
  std::string suite_;
  std::string band_;
  std::optional<std::int64_t> seed_;
  std::optional<std::int64_t> count_;
};

}  // namespace gemmsmith::cli
