// What a key means if a family's config.json leaves it out.
#pragma once

#include <span>
#include <string>

#include "io/fields.hpp"

namespace gemmsmith::workload {

/// Adds the family's own defaults, as transformers has them. `nulls` names the keys that are given as null,
/// which asks for the usual meaning instead, such as one key-value head for each head.
void add_family_defaults(io::Fields& config, std::span<const std::string> nulls);

}  // namespace gemmsmith::workload
