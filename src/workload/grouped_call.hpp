// hipBLASLt's grouped GEMM, whose logs repeat the sizes and strides for each member.
#pragma once

#include "gemmsmith/problem.hpp"
#include "io/fields.hpp"

namespace gemmsmith::workload {

/// The members' tokens become the rows of one matrix, with offsets. Throws Unsupported if the members differ
/// in anything else.
Problem problem_of_grouped_call(const io::Fields& fields, Precision untyped);

}  // namespace gemmsmith::workload
