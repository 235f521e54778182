// The file that HIPBLASLT_TUNING_FILE writes and HIPBLASLT_TUNING_OVERRIDE_FILE reads.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "gemmsmith/device.hpp"
#include "workload/hipblaslt_call.hpp"

namespace gemmsmith::hipblaslt {

struct TuningFile {
  std::string revision;  ///< Only the build of the library with this revision accepts the file.
  /// ROCm 6.4's form: exactly 37 values a row, and no headers. Later releases repeat the header for each row.
  bool positional = false;
  std::vector<io::Columns> rows;

  /// Throws InputError with the line and the cause.
  static TuningFile load(const std::filesystem::path& path);
  [[nodiscard]] std::string text() const;
  /// Puts other rows ahead of these, but for those of a call that has one here.
  void put_ahead(std::vector<io::Columns> others);
};

/// The library passes over a row whose index is 0 or negative, though it has such solutions.
constexpr bool can_override(std::int64_t index) { return index > 0; }

/// The header and the values of one row, in the form of ROCm 7.
std::string entry_text(const io::Columns& row);

/// All that the library compares to find a call's row. It leaves out strides, beta, bias, activation, scales
/// and swizzle.
std::string override_key(const workload::HipblasltCall& call, bool positional);

/// Logs do not tell the two kinds of each 8-bit float apart, though the bench does.
Problem as_logged(Problem problem);

/// The columns that follow `us` in a row for one of our solutions, by which GEMMSMITH_TABLE applies it.
io::Columns own_solution_columns(const Problem& problem, const std::string& solution, const Device& device);

}  // namespace gemmsmith::hipblaslt
