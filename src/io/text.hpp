// Small pieces of text handling that the readers share. None of them depends on the locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "core/text.hpp"

namespace gemmsmith {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }
constexpr char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

constexpr bool same_letters(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](char l, char r) { return lower(l) == lower(r); });
}

constexpr bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return same_letters(text, word); });
}

inline std::string to_lower(std::string_view text) {
  std::string lowered(text);
  std::ranges::transform(lowered, lowered.begin(), lower);
  return lowered;
}

/// Does what `text.find(part)` does, several times faster on long lines.
inline std::size_t find_in(std::string_view text, std::string_view part) {
  const void* found = text.empty() ? nullptr : ::memmem(text.data(), text.size(), part.data(), part.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

inline bool contains(std::string_view text, std::string_view part) {
  return find_in(text, part) != std::string_view::npos;
}

/// Spreadsheets and web pages pad with no-break spaces too.
inline std::string_view strip_spaces(std::string_view text) {
  constexpr std::string_view kNoBreak = "\u00A0";
  for (text = strip_blanks(text); text.starts_with(kNoBreak);)
    text = strip_blanks(text.substr(kNoBreak.size()));
  while (text.ends_with(kNoBreak)) text = strip_blanks(text.substr(0, text.size() - kNoBreak.size()));
  return text;
}

/// Trims, and removes one pair of quotes.
inline std::string_view unquote(std::string_view text) {
  text = strip_spaces(text);
  const bool quoted = text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

/// Removes and returns the first word, and the blanks around it.
inline std::string_view take_word(std::string_view& text) {
  text = strip_blanks(text);
  const std::string_view word(text.begin(), std::ranges::find_if(text, is_blank));
  text = strip_blanks(text.substr(word.size()));
  return word;
}

/// The number that is the whole of `text`.
inline std::optional<double> to_real(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace gemmsmith
