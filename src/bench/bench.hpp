// Times our kernels beside the vendor's. Winners are picked in one pass, checked, and reported from another.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "measure/arena.hpp"
#include "measure/fixture.hpp"
#include "workload/band.hpp"

namespace gemmsmith::bench {

/// What is reported of one problem. Those before the peer's are our own kernels.
enum class Column : std::uint8_t {
  tuned,        ///< The fastest of the model's first few, or of all in a sweep, on the problem as given.
  untuned,      ///< The model's first.
  top,          ///< In a sweep: the fastest of the model's first few.
  no_stream_k,  ///< In a sweep that Stream-K wins: the fastest without it.
  constant,     ///< The fastest with `constant_weights`.
  packed,       ///< The fastest on packed weights.
  invariant,    ///< The fastest with `batch_invariant`.
  spaced,       ///< `tuned` with a small ordinary kernel after each GEMM.
  peer_default,
  peer_best,
  peer_spaced,
  openblas,  ///< On the CPU, each library's fastest routine.
  onednn
};

std::string_view name_of(Column column);

struct BenchOptions {
  std::optional<Solution> solution = std::nullopt;  ///< Takes the place of our candidates.
  std::size_t top = 5;                              ///< How many of the model's first candidates compete.
  bool sweep = false;                               ///< All candidates compete for `tuned`.
  bool brief = false;                               ///< Leaves out the columns from `constant` to `spaced`.
  bool peers = true;
  bool thorough_check = false;  ///< Checks every candidate that competes, on some 30 times as many elements.
  int rounds = 7;
  measure::Routing routing = measure::Routing::even;
  std::string kernels{};  ///< Only those of our kernels whose names start with this compete.
};

struct Measurement {
  Solution solution;
  measure::Timing timing{};
  double predicted_us = 0;
  bool stream_k = false;
};

struct BenchResult {
  Problem problem;
  std::map<Column, Measurement> columns{};
  /// The first pass, in the model's order and the vendor's. One that failed its check has that as its error.
  std::vector<Measurement> own_candidates{};
  std::vector<Measurement> peer_candidates{};
  measure::Routing routing = measure::Routing::even;
  double limit_us = 0;              ///< The weights' bytes or the arithmetic, whichever takes longer.
  double repeat_difference = 0;     ///< The two passes' times for `tuned` differ by this share.
  std::optional<double> host_us{};  ///< The host's time in one launch.
  std::optional<double> peer_host_us{};
  std::vector<std::string> notes{};
  std::vector<std::string> faults{};  ///< Own kernels that failed to run or gave wrong results.

  [[nodiscard]] const Measurement* find(Column column) const {
    const auto found = columns.find(column);
    return found != columns.end() ? &found->second : nullptr;
  }
  [[nodiscard]] bool verified() const { return faults.empty() && columns.contains(Column::tuned); }
};

/// Uses the rates that kernels can reach, where the device's profile knows them, and else the peaks.
double limit_us(const Device& device, const measure::Fixture& fixture);

/// Whatever goes wrong with a valid problem becomes one of the result's faults.
BenchResult bench(measure::Testbed& testbed, const Problem& problem, const BenchOptions& options = {});

}  // namespace gemmsmith::bench
