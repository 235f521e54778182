// Reads a CSV of shapes with the columns M, N and K, aiter's list of experts, or a sheet of TraceLens's,
// below any titles.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/csv.hpp"
#include "workload/scan.hpp"
#include "workload/tracelens_sheet.hpp"

namespace gemmsmith::workload {

class CsvReader {
 public:
  explicit CsvReader(Scan& scan) : scan_(scan) {}

  /// Returns whether the current line is a header or a row. `text` is that line without surrounding blanks.
  bool take_line(std::string_view text);
  [[nodiscard]] bool has_header() const { return header_.has_value(); }
  /// It must follow the last line.
  void finish() { tracelens_.finish(); }

 private:
  bool take_header();
  void take_left_out(const io::Fields& row);
  std::string whole_record();

  Scan& scan_;
  std::optional<io::CsvHeader> header_;
  bool is_tracelens_ = false;
  TraceLensSheet tracelens_{scan_};
};

}  // namespace gemmsmith::workload
