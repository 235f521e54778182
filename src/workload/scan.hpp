// The state of reading one file, which the readers of all formats share.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "io/fields.hpp"
#include "io/line_reader.hpp"
#include "workload/call.hpp"
#include "workload/reading.hpp"

namespace gemmsmith::workload {

/// What a call's text turned out to be.
struct Outcome {
  enum class Kind : std::uint8_t { call, malformed, unsupported };

  Kind kind = Kind::call;
  std::size_t index = 0;
  std::int64_t count = 1;
  bool whole = false;
  const Served* served = nullptr;
  std::string cause = {};
};

struct Scan {
  io::LineReader lines;
  const ReadOptions& options;
  Reading reading = {};
  io::Line line = {};                 ///< Messages refer to this line.
  std::set<Served> ways_served = {};  ///< `Outcome::served` points into this.

  /// Returns "FILE:LINE".
  [[nodiscard]] std::string where() const;
  void note(std::string_view text);
  /// Records that the file holds this format, and returns whether that is news.
  bool is_new_format(std::string_view name);
  [[noreturn]] void refuse_truncated(std::string_view cause) const;
  void skip(Skipped& skipped, std::string_view cause) const;
  void list_unsupported(const std::string& reason, std::int64_t calls);

  /// Parses and validates a call without counting it, so that a repeated line needs only `tally`.
  Outcome interpret(const std::function<Call()>& parse);
  void tally(const Outcome& outcome, std::int64_t repeats = 1);
  /// Counts a row of a CSV or an item of a YAML list.
  void take_shape(const io::Fields& row, std::string_view format);
};

}  // namespace gemmsmith::workload
