#pragma once

#include <optional>

#include "formats/fields.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::formats {

/// The problem that hipBLASLt's or rocBLAS's arguments describe, under the names of their logs, profiles and
/// result files. `untyped` applies where the fields name no type.
Problem problem_of_rocm_fields(const Fields& fields, Precision untyped);

}  // namespace gemmsmith::formats
