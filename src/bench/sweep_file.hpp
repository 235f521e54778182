// The measured time of every candidate, kept so that the model can be scored without the hardware.
#pragma once

#include <istream>
#include <map>
#include <string>
#include <vector>

#include "gemmsmith/problem.hpp"
#include "gemmsmith/solution.hpp"

namespace gemmsmith::formats {

struct SweptProblem {
  Problem problem;
  std::map<Solution, double> times_us{};  ///< Never empty.

  bool operator==(const SweptProblem&) const = default;
};

struct Sweep {
  std::string device;     ///< As the hardware reports it.
  double efficiency = 0;  ///< The mean that the model reached on these times when they were written.
  std::vector<SweptProblem> problems{};

  bool operator==(const Sweep&) const = default;
};

/// One line a solution, fastest first.
std::string write_sweep(const Sweep& sweep);
/// Throws InputError with `name`, the line and the cause.
Sweep read_sweep(std::istream& input, const std::string& name);

}  // namespace gemmsmith::formats
