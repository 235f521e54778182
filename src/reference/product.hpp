// One product with its prologue and its epilogue, in FP64.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "reference/factor.hpp"
#include "reference/prologue.hpp"
#include "reference/steps.hpp"

namespace gemmsmith::reference {

class ProductOracle {
 public:
  /// The weights must be plain. Both arguments must outlive the oracle.
  ProductOracle(const Problem& problem, const Inputs& inputs, DeviceKind device);

  /// A matrix of these rows and columns, with the weights of `batch`.
  [[nodiscard]] std::vector<Bounded> evaluate(std::int64_t batch, std::span<const std::int64_t> rows,
                                              std::span<const std::int64_t> columns) const;

 private:
  struct Row {
    std::span<double> values;
    std::span<double> radii;  ///< They are empty where the values are exact.
  };

  void evaluate_panel(std::int64_t batch, std::span<const std::int64_t> rows,
                      std::span<const std::int64_t> columns, Bounded* results) const;
  [[nodiscard]] double addend(std::int64_t batch, std::int64_t row, std::int64_t column) const;
  [[nodiscard]] Bounded linear(const Row& a, const Weights& b, std::int64_t batch, std::int64_t row,
                               std::int64_t column) const;

  const Problem& problem_;
  const Inputs& inputs_;
  std::optional<PrologueOracle> prologue_;
  Factor a_;
  Factor b_;
  Elements c_;
  Elements bias_;
  Accumulation accumulation_;
  Steps steps_;
};

}  // namespace gemmsmith::reference
