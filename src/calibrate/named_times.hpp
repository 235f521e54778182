// The times that `gemmsmith calibrate` fits to and scores on, and what it reports about them.
#pragma once

#include <string>
#include <vector>

#include "calibrate/calibration.hpp"
#include "io/sheet.hpp"

namespace gemmsmith::calibrate {

/// Sets of times, each with a name for the report.
struct NamedTimes {
  std::vector<std::string> names;
  std::vector<TimeSet> sets;
};

/// Reads one set from each CSV, and tells standard error about the rows that it leaves out.
NamedTimes read_times(const std::vector<std::string>& paths, const Device& device, Precision precision);

/// Times the device now. Every third shape is kept from the fit, to score it.
void time_device(const Device& device, Precision precision, NamedTimes& fitted, NamedTimes& held_out);

/// Adds a row for each set, with its error before and after the fit.
void add_scores(io::Sheet& sheet, const NamedTimes& named, const std::string& use,
                const model::Profile& before, const model::Profile& after);

void warn_of_poor_fit(const model::Profile& profile, const NamedTimes& fitted);

}  // namespace gemmsmith::calibrate
