#include "formats/line_reader.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/refuse.hpp"

namespace gemmsmith::formats {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{256} << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

void refuse_archives(std::string_view start, const std::string& name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kSignatures{
      {{"\x1F\x8B", "gzip"}, {"\x28\xB5\x2F\xFD", "zstd"}, {"\xFD\x37zXZ", "xz"}, {"PK\x03\x04", "zip"}}};
  for (const auto& [signature, kind] : kSignatures) {
    if (start.starts_with(signature)) {
      throw ForeignFile(
          fmt::format("{} is {} data, not text: unpack it, or save a workbook as CSV", name, kind));
    }
  }
}

/// Ranks that truncate one shared log leave runs of zeros in it.
void blank_zeros(std::string& text) {
  if (text.find('\0') != std::string::npos) std::ranges::replace(text, '\0', ' ');
}

}  // namespace

LineReader::LineReader(std::istream& input, std::string name) : input_(input), name_(std::move(name)) {
  std::string start;
  read_bytes(start);
  refuse_archives(start, name_);
  detect_encoding(start);
  if (encoding_ == Encoding::utf8) {
    buffer_ = std::move(start);
  } else {
    append_utf16(start);
  }
  const auto is_control = [](char c) { return (c > 0 && c < '\a') || (c > '\r' && c < '\x1A'); };
  const std::string_view head = std::string_view(buffer_).substr(0, 1024);
  if (head.find('\0') != std::string_view::npos && std::ranges::any_of(head, is_control))
    throw ForeignFile(name_ + " is binary data, not text");
  blank_zeros(buffer_);
  next_newline_ = buffer_.find('\n');
}

void LineReader::read_bytes(std::string& into) {
  const std::size_t kept = into.size();
  into.resize(kept + kChunkBytes);
  input_.read(into.data() + kept, kChunkBytes);
  if (input_.bad()) refuse("{} cannot be read to its end", name_);
  into.resize(kept + static_cast<std::size_t>(input_.gcount()));
}

/// Without a byte order mark, UTF-16 shows in the zeros between its first letters.
void LineReader::detect_encoding(std::string_view start) {
  const auto alternates = [&](std::size_t zero) {
    return start.size() >= 4 && start[zero] == 0 && start[zero + 2] == 0 && start[1 - zero] != 0;
  };
  if (start.starts_with("\xFF\xFE") || alternates(1)) encoding_ = Encoding::utf16_little;
  if (start.starts_with("\xFE\xFF") || alternates(0)) encoding_ = Encoding::utf16_big;
}

/// Each unit is converted alone. The halves of a surrogate pair come out wrong, but no format reads them.
void LineReader::append_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) refuse("{} is truncated: it ends in the middle of a UTF-16 character", name_);
  const std::size_t high = encoding_ == Encoding::utf16_little ? 1 : 0;
  const auto append = [this](unsigned byte) { buffer_ += static_cast<char>(byte); };
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    const unsigned unit =
        static_cast<unsigned char>(bytes[i + high]) * 256U + static_cast<unsigned char>(bytes[i + 1 - high]);
    if (unit < 0x80) {
      append(unit);
      continue;
    }
    append(unit < 0x800 ? 0xC0 | unit >> 6 : 0xE0 | unit >> 12);
    if (unit >= 0x800) append(0x80 | (unit >> 6 & 0x3F));
    append(0x80 | (unit & 0x3F));
  }
}

bool LineReader::refill() {
  buffer_.erase(0, std::exchange(position_, 0));
  const std::size_t kept = buffer_.size();
  if (encoding_ == Encoding::utf8) {
    read_bytes(buffer_);
  } else {
    std::string bytes;
    read_bytes(bytes);
    append_utf16(bytes);
  }
  blank_zeros(buffer_);
  next_newline_ = buffer_.find('\n');
  return buffer_.size() > kept;
}

std::size_t LineReader::find_line_end() {
  if (next_newline_ < position_) next_newline_ = buffer_.find('\n', position_);
  const std::string_view before_newline = std::string_view(buffer_).substr(0, next_newline_);
  return std::min(next_newline_, before_newline.find('\r', position_));
}

std::optional<Line> LineReader::next() {
  std::size_t end = find_line_end();
  // One character of look-ahead tells a lone carriage return from the first half of CRLF.
  for (bool more = true; more && (end == std::string::npos || end + 1 == buffer_.size());) {
    if (buffer_.size() - position_ > kLongestLine) {
      refuse("{}:{}: the line is longer than the limit of {} MiB", name_, number_ + 1, kLongestLine >> 20);
    }
    more = refill();
    end = find_line_end();
  }
  if (position_ == buffer_.size()) return std::nullopt;

  Line line{std::string_view(buffer_).substr(position_, end - position_), ++number_,
            end != std::string::npos};
  position_ = line.ended ? end + (buffer_.compare(end, 2, "\r\n") == 0 ? 2 : 1) : buffer_.size();
  // On any line, since files get concatenated.
  while (line.text.starts_with(kByteOrderMark)) line.text.remove_prefix(kByteOrderMark.size());
  return line;
}

}  // namespace gemmsmith::formats
