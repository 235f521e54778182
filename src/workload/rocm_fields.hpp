#pragma once

#include <optional>

#include "io/fields.hpp"
#include "workload/blas_call.hpp"

namespace gemmsmith::workload {

/// The call that hipBLASLt's or rocBLAS's arguments describe, under the names of their logs, profiles and
/// result files. `untyped` applies where the fields name no type.
BlasCall call_of_rocm_fields(const io::Fields& fields, Precision untyped);

inline Problem problem_of_rocm_fields(const io::Fields& fields, Precision untyped) {
  return to_problem(call_of_rocm_fields(fields, untyped));
}

}  // namespace gemmsmith::workload
