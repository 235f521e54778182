#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "command.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::cli {

/// The flags that spell out a Problem.
struct ProblemFlags {
  std::optional<std::int64_t> m, n, k;
  std::int64_t batch = 1;
  std::string grouping = "none";
  std::optional<std::int64_t> experts, top_k;
  bool interleaved = false;
  std::string dtype = "bf16";
  std::string a_dtype;
  std::string out_dtype;
  std::string a_order = "mk";
  std::string b_order = "nk";
  std::string scale_order = "mk";
  std::string activation = "none";
  double beta = 0;
  std::int64_t alignment = 16;
  bool bias = false;
  bool constant_weights = false;
  bool packed = false;
  bool fast_accum = false;
  bool tf32 = false;
  bool batch_invariant = false;

  Options options();

  [[nodiscard]] bool has_sizes() const { return m || n || k; }
  /// Returns a validated problem. Throws InputError unless -m, -n and -k were all given.
  [[nodiscard]] Problem problem() const;
  /// Makes the same problem with other sizes, for suites.
  [[nodiscard]] Problem problem(std::int64_t tokens, std::int64_t outputs, std::int64_t inputs) const;

 private:
  [[nodiscard]] Problem as_layer(Problem product) const;
};

}  // namespace gemmsmith::cli
