// The tables of data/tables, which are built into the library.
#pragma once

#include "gemmsmith/table.hpp"

namespace gemmsmith {

/// The rows of all of them.
const Table& all_shipped_rows();

/// Those that may serve this device: none for a CPU, whose name does not tell its cores and memory, and none
/// under GEMMSMITH_TABLE=none.
const Table& shipped_table(const Device& device);

}  // namespace gemmsmith
