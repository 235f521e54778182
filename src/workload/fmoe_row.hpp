// The rows of aiter's untuned_fmoe.csv and tuned_fmoe.csv, each of which is a layer of experts.
#pragma once

#include "gemmsmith/problem.hpp"
#include "io/fields.hpp"

namespace gemmsmith::workload {

inline bool is_fmoe_row(const io::Fields& row) { return row.has({"model_dim", "inter_dim"}); }

/// Throws InputError for a row that is malformed, and Unsupported for a layer that we cannot run.
Problem problem_of_fmoe_row(const io::Fields& row);

}  // namespace gemmsmith::workload
