// The C structures and their C++ namesakes. They are copied by name, so the C++ ones are free to change.
#pragma once

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/norm.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// The first two throw InputError if a field of a later release is in use.
Problem from_c(const gemmsmith_problem& problem);
RmsNorm from_c(const gemmsmith_norm& norm);
Matrix from_c(const gemmsmith_matrix& matrix);
Operands from_c(const gemmsmith_operands& operands);
Scalars from_c(const gemmsmith_scalars& scalars);

gemmsmith_problem to_c(const Problem& problem);

}  // namespace gemmsmith
