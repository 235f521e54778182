// Why a problem gets the solution that it gets.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/sheet.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::explain {

struct Explanation {
  Problem problem;
  std::string solution;
  Source source = Source::model;
  /// This is for `solution`, and may be unset, since a table may name one that the model does not know.
  std::optional<Candidate> prediction;
  std::optional<double> measured_us;  ///< It comes from the table's row, if that was measured at this M.
  std::string passed_over;            ///< Why a table that is not empty did not decide.
  std::vector<Candidate> leaders;     ///< These are the model's first few candidates.
};

/// On a device that is present, the solution is the one that a Plan takes. On a profile, a row applies if it
/// is for a device of the same name.
Explanation explain(const Problem& problem, const Target& target, const Table& table, std::size_t leaders,
                    const Table& shipped = {});

/// Uses the rates that the profile's device sustains, which are the peak rates where it names no shares.
double limit_us(const Problem& problem, const model::Profile& profile);

/// Names the part that takes longest, or returns an empty text if none is known.
std::string_view bound_of(const TimeParts& parts);

std::string to_text(std::span<const Explanation> explanations, const Target& target);
/// `steps` are a model's, and are left out if there are none.
std::string to_json(std::span<const Explanation> explanations, const Target& target,
                    const io::Sheet& steps = {});

}  // namespace gemmsmith::explain
