#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reference/layout.hpp"
#include "reference/sample.hpp"

namespace gemmsmith::reference {

/// Judges outputs of one problem. The oracle runs once, however many outputs are judged.
class Checker {
 public:
  /// The memory behind `inputs` must outlive the checker.
  Checker(const Problem& problem, const Inputs& inputs, DeviceKind device, std::int64_t work);

  /// The first fault of `d`, a host copy of an output that was filled with `poison_of` its type beforehand:
  /// an element outside its bound, an element that was never written, or padding or a row of no group that
  /// was.
  [[nodiscard]] std::optional<std::string> find_fault(const std::byte* d) const;

  struct Pair {
    double found = 0;
    double exact = 0;  ///< Rounded to D's type.
  };
  /// The elements of `d` that the oracle has worked out.
  [[nodiscard]] std::vector<Pair> pairs(const std::byte* d) const;
  [[nodiscard]] std::int64_t elements() const { return std::ssize(expected_); }

 private:
  /// Rounding is monotonic, so a value within the bound lands between the rounded ends of its interval.
  struct Expected {
    Bounded exact;
    double lowest = 0;
    double highest = 0;
  };

  [[nodiscard]] bool is_written(std::int64_t batch, std::int64_t row) const;
  [[nodiscard]] std::vector<Expected> expect(const Grid& grid) const;
  [[nodiscard]] std::optional<std::string> compare(const std::byte* d, const Grid& grid,
                                                   const std::vector<Expected>& expected) const;
  [[nodiscard]] std::optional<std::string> find_unwritten(const std::byte* d) const;
  [[nodiscard]] std::optional<std::string> find_written_row(const std::byte* d) const;
  [[nodiscard]] std::optional<std::string> find_stray_nan(const std::byte* d) const;
  [[nodiscard]] std::optional<std::string> find_written_padding(const std::byte* d) const;

  Problem problem_;
  Inputs inputs_;
  DeviceKind device_;
  Layout layout_;
  std::vector<std::int32_t> groups_;  ///< It is empty where every row is written.
  Grid grid_;
  std::vector<Expected> expected_;
};

}  // namespace gemmsmith::reference
