// Why a problem gets the solution that it gets.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/prediction.hpp"

namespace gemmsmith::tune {

struct Explanation {
  Problem problem;
  std::string solution;
  Source source = Source::model;
  std::optional<Candidate>
      prediction;                     ///< For `solution`; a table may name one that the model does not know.
  std::optional<double> measured_us;  ///< From the table's row, if that was measured at this M.
  std::string passed_over;            ///< Why a table that is not empty did not decide.
  std::vector<Candidate> leaders;     ///< The model's first few.
};

/// On a device that is present, the solution is the one that a Plan takes. On a profile, a row applies if it
/// is for a device of the same name.
Explanation explain(const Problem& problem, const Target& target, const Table& table, std::size_t leaders,
                    const Table& shipped = {});

/// The name of the longest part; empty if none is known.
std::string_view bound_of(const TimeParts& parts);

std::string to_text(std::span<const Explanation> explanations, const Target& target);
std::string to_json(std::span<const Explanation> explanations, const Target& target);

}  // namespace gemmsmith::tune
