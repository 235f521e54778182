// All text that we read is UTF-8.
#pragma once

#include <cstddef>
#include <string_view>

namespace gemmsmith {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
inline constexpr std::string_view kNotUtf8 =
    "is not UTF-8 text. Save it as UTF-8, or convert it with `iconv -f UTF-16 -t UTF-8` (or -f CP1252). "
    "Unpack gzip or zip data first, and save a workbook as CSV";

/// How many bytes at the start are UTF-8 text. A zero byte is not text.
std::size_t utf8_prefix_size(std::string_view bytes);

/// Throws InputError, naming the file and the line, unless all of it is UTF-8 text.
void require_utf8(std::string_view bytes, std::string_view file);

}  // namespace gemmsmith
