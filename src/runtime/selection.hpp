// Choosing a Solution: the forced one, else the table's, else the model's.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.hpp"
#include "gemmsmith/error.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith {

/// What a table gives for a problem. It applies if `why_not` is empty.
struct TableAnswer {
  const TableRow* row = nullptr;  ///< The row for this device, key and M, whether or not it applies.
  std::string why_not;
  bool passed_over = false;  ///< The table knows the key, and yet does not apply.
};

/// Goes by the device's name alone, so the device need not be present.
TableAnswer consult(const Table& table, const Problem& problem, const std::string& device_name);

/// Also checks that the row's solution exists here, runs the problem and suits `options`, as a Plan would.
TableAnswer consult(const Table& table, const Problem& problem, const Device& device,
                    const PlanOptions& options = {});

/// A row's tile is fitted to its own M, and within its range the next M may take a further wave.
inline constexpr std::string_view kOutgrown =
    "the row was tuned at another M, and here the model's choice is faster";
bool is_outgrown(const TableRow& row, const Problem& problem, const Device& device,
                 const model::hopper::FigureSets& figures);

std::string why_not_applied(const TableRow& row, const Error& cause);

/// Whether the row's times show no gain over a program's own call of cuBLAS.
bool keeps_vendors_choice(const TableRow& row);

struct Selection {
  Solution solution;
  Source source = Source::model;
  std::unique_ptr<const Launcher> launcher;  ///< Null for an empty problem.
  std::string passed_over;                   ///< Why a table that knows the key did not decide.
};

/// A device's back ends, our own first.
using Backends = std::span<const Backend* const>;

/// `problem` is valid in all three.
std::vector<Candidate> list_candidates(Backends backends, const Problem& problem, const Device& device,
                                       const PlanOptions& options);
/// Our best kernel where that is known to keep up with the vendor's, and otherwise the vendor's.
Solution model_choice(Backends backends, const Problem& problem, const Device& device,
                      const PlanOptions& options);
Selection select_solution(Backends backends, const Problem& problem, const Device& device,
                          const PlanOptions& options);

}  // namespace gemmsmith
