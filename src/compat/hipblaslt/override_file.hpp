// Finding the tuning file through which hipBLASLt takes a run's winners.
#pragma once

#include <filesystem>
#include <optional>

#include "gemmsmith/table.hpp"

namespace gemmsmith::hipblaslt {

inline constexpr const char* kOverrideVariable = "HIPBLASLT_TUNING_OVERRIDE_FILE";
inline constexpr const char* kTuningFileName = "tuning.txt";

/// Returns `path` if it is a tuning file, else the one that tune wrote into this folder or beside this table.
std::optional<std::filesystem::path> find_tuning_file(const std::filesystem::path& path);

/// Whether the file holds hipBLASLt's own indices, which mean nothing to our back ends.
bool is_vendors_tuning_file(const std::filesystem::path& path);

/// hipBLASLt reads only its own format, which `tune` writes beside the table at `path`. Returns that file if
/// the table has rows for hipBLASLt, and throws InputError if it is then missing.
std::optional<std::filesystem::path> override_file_for(const Table& table, const std::filesystem::path& path);

}  // namespace gemmsmith::hipblaslt
