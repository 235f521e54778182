#pragma once

#include <cstddef>
#include <cstdint>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

#include "gemmsmith/error.hpp"

namespace gemmsmith::formats {

/// The file is not a workload at all, as opposed to a damaged one.
class ForeignFile : public InputError {
 public:
  using InputError::InputError;
};

struct Line {
  std::string_view text;  ///< Valid until the next line is read.
  std::int64_t number = 0;
  bool ended = true;  ///< False for a last line without a line end, which may have been cut off.
};

/// Streams the lines of UTF-8 or UTF-16 text, with any kind of line end, in a fixed amount of memory.
class LineReader {
 public:
  static constexpr std::size_t kLongestLine = std::size_t{4} << 20;

  /// Throws ForeignFile for data that is not text. `name` is for messages.
  LineReader(std::istream& input, std::string name);

  /// Throws InputError for a line longer than `kLongestLine`.
  std::optional<Line> next();
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  enum class Encoding : std::uint8_t { utf8, utf16_little, utf16_big };

  void read_bytes(std::string& into);
  void detect_encoding(std::string_view start);
  void append_utf16(std::string_view bytes);
  bool refill();
  [[nodiscard]] std::size_t find_line_end();

  std::istream& input_;
  std::string name_;
  Encoding encoding_ = Encoding::utf8;
  std::string buffer_;
  std::size_t position_ = 0;
  std::size_t next_newline_ = 0;  ///< Remembered so that a file of carriage returns is searched only once.
  std::int64_t number_ = 0;
};

}  // namespace gemmsmith::formats
