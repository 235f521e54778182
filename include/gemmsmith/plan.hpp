#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/solution.hpp"
#include "gemmsmith/table.hpp"

namespace gemmsmith {

struct PlanOptions {
  /// Runs this solution or fails.
  std::optional<Solution> solution = std::nullopt;
  /// Used in place of the tables of GEMMSMITH_TABLE. An empty one leaves the choice to the model.
  const Table* table = nullptr;
  /// Forces Stream-K on or off, on devices that have it. Unset, the faster schedule is taken.
  std::optional<bool> stream_k = std::nullopt;
  /// Whether the vendor's kernels may be chosen. Unset, GEMMSMITH_VENDOR decides.
  std::optional<bool> vendor = std::nullopt;
};

/// Where a predicted time goes, in microseconds.
struct TimeParts {
  // These overlap, so the longest of them bounds the kernel.
  double arithmetic = 0;
  double shared_memory = 0;  ///< Feeding the arithmetic from shared memory or L1.
  double cache = 0;
  double memory = 0;
  // These add to it.
  double launch = 0;   ///< With the ramp up and down.
  double split = 0;    ///< Merging the parts of K.
  double prepass = 0;  ///< Converting or transposing operands first.
  double output = 0;   ///< Finishing and storing the results, where nothing hides it.
};

/// A solution that can run a problem, and the time that the model predicts for it (0 for a vendor's kernel).
struct Candidate {
  Solution solution;
  double predicted_us = 0;
  bool stream_k = false;
  TimeParts parts = {};
};

/// Every candidate: our own, fastest prediction first, then the vendor's in the vendor's order.
GEMMSMITH_API std::vector<Candidate> candidates(const Problem& problem, const Device& device,
                                                const PlanOptions& options = {});

enum class Source : std::uint8_t { forced, table, model };

GEMMSMITH_API std::string_view name_of(Source source);

/// How tables have served the Plans that this process has made.
struct TableCounts {
  std::int64_t hits = 0;
  std::int64_t misses = 0;       ///< The table had no row for the problem.
  std::int64_t passed_over = 0;  ///< It had, but none applied. `Plan::passed_over` says why.
};

GEMMSMITH_API TableCounts table_counts();

/// A Problem bound to a Solution. Immutable, cheap to copy, and safe to launch from many threads.
class GEMMSMITH_API Plan {
 public:
  Plan(const Problem& problem, const Device& device, const PlanOptions& options = {});

  /// Never allocates, compiles or synchronises. `workspace` holds `workspace_bytes()` of device memory,
  /// aligned to 256 bytes and zeroed once before its first use. Plans may share one, launch after launch.
  void launch(const Operands& operands, const Scalars& scalars = {}, void* workspace = nullptr,
              Stream stream = nullptr) const;

  /// For a caller with an allocator of its own. `scratch` holds `workspace_bytes()` of any content, aligned
  /// to 256 bytes, and may be used again in stream order. If it is null, the library lends the memory.
  void launch_on_scratch(const Operands& operands, const Scalars& scalars, void* scratch,
                         Stream stream) const;

  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] const Problem& problem() const;
  [[nodiscard]] const Device& device() const;
  [[nodiscard]] const Solution& solution() const;
  [[nodiscard]] Source source() const;
  /// Why the table's rows for this problem did not apply; empty if one did, or if there were none.
  [[nodiscard]] const std::string& passed_over() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace gemmsmith
