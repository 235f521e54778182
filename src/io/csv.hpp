#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/fields.hpp"

namespace gemmsmith::io {

/// The names of a CSV file's columns.
class CsvHeader {
 public:
  /// The header that this line is, if some usual separator splits it into columns with all these names.
  static std::optional<CsvHeader> detect(std::string_view line, Fields::Names required);

  [[nodiscard]] bool ends_within_quotes(std::string_view line) const;
  /// The row's cells that are not empty, valid until the next call. Throws InputError if it has more cells
  /// than the header, or fewer and no line end.
  Fields row(std::string_view line, bool ended);
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  char separator_ = ',';
  std::vector<std::string> names_;
  std::vector<std::string> cells_;
};

bool is_csv_name(std::string_view path);

/// Calls `take` with each row below a header that has the `required` columns, and with its line's number.
/// Titles, comments and empty rows are passed over. Returns the header's names. An InputError gets the file
/// and line.
std::vector<std::string> read_csv(const std::filesystem::path& path, Fields::Names required,
                                  const std::function<void(const Fields&, std::int64_t)>& take);

}  // namespace gemmsmith::io
