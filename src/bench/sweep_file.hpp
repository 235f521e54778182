// The measured time of every candidate, kept so that the model can be scored without the hardware.
#pragma once

#include <istream>
#include <map>
#include <string>
#include <vector>

#include "gemmsmith/problem.hpp"
#include "gemmsmith/solution.hpp"

namespace gemmsmith::bench {

struct SweptProblem {
  Problem problem;
  std::map<Solution, double> times_us{};  ///< It is never empty.

  bool operator==(const SweptProblem&) const = default;
};

struct Sweep {
  std::string device;     ///< This is the name that the hardware reports.
  double efficiency = 0;  ///< The mean that the model reached on these times when they were written.
  std::vector<SweptProblem> problems{};

  bool operator==(const Sweep&) const = default;
};

/// Writes a line for each solution, the fastest first.
std::string write_sweep(const Sweep& sweep);
/// Throws InputError with `name`, the line and the cause.
Sweep read_sweep(std::istream& input, const std::string& name);

}  // namespace gemmsmith::bench
