// Making tables from results, and from other tables.
#pragma once

#include <span>

#include "gemmsmith/table.hpp"
#include "measure/result.hpp"

namespace gemmsmith::tune {

/// A winner serves from just over half its M to one and a half times it, until `with_disjoint_ranges`. Its
/// `baseline_us` is 0 unless the baseline is what a program would have run by itself.
TableRow row_of(const measure::Result& result);

/// Where two rows' ranges overlap, the one with the larger M takes the values between them: a kernel's tiles
/// suit fewer tokens better than more.
Table with_disjoint_ranges(const Table& table);

struct Merged {
  Table table;
  std::int64_t conflicts = 0;  ///< Rows that lost to a different solution.
};

/// Of rows with the same device, key and M the fastest is kept, whatever the order of the tables.
Merged merge(std::span<const Table> tables);

/// Puts the rows of `newer` into `older`, whose own rows may be from before a new tuning, and so give way
/// however fast they are.
Table laid_over(Table older, const Table& newer);

}  // namespace gemmsmith::tune
