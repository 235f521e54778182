#include "io/fields.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "core/refuse.hpp"
#include "io/text.hpp"

namespace gemmsmith::io {
namespace {

bool starts_flag(std::string_view text) {
  return text.size() > 1 && text[0] == '-' && !is_digit(text[1]) && text[1] != '.';
}

/// Digits in groups of three, as in 12,800 or 12 800. Empty if `text` is not of that form.
std::string without_grouping(std::string_view text) {
  std::string digits;
  std::size_t group = 0;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    if (i < text.size() && is_digit(text[i])) {
      digits += text[i];
      ++group;
      continue;
    }
    if (group == digits.size() ? group < 1 || group > 3 || digits[0] == '0' : group != 3) return "";
    group = 0;
    if (i == text.size()) break;
    if (text.substr(i).starts_with("\u00A0")) {
      i += 1;
    } else if (text.substr(i).starts_with("\u202F")) {
      i += 2;
    } else if (!contains(",.' _", text.substr(i, 1))) {
      return "";
    }
  }
  return digits;
}

std::optional<double> to_decimal(std::string_view text) {
  std::string with_point(text);
  std::ranges::replace(with_point, ',', '.');
  return to_real(with_point);
}

/// Spreadsheets write 4096 as 4,096, 4096.0 or 4.096E+03.
std::optional<std::int64_t> to_whole_number(std::string_view text) {
  if (const auto whole = to_integer<std::int64_t>(text)) return whole;
  if (const auto whole = to_integer<std::int64_t>(without_grouping(text))) {
    const bool ambiguous = text.ends_with(".000") && text.size() <= 7;  // 4 or 4000
    return ambiguous ? std::nullopt : whole;
  }
  const std::optional<double> value = to_decimal(text);
  if (!value || *value != std::floor(*value) || std::abs(*value) > 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(*value);
}

}  // namespace

const Fields::Field* Fields::find(Names names) const {
  for (const std::string_view name : names) {
    const auto last = std::find_if(fields_.rbegin(), fields_.rend(),
                                   [&](const Field& field) { return same_letters(field.name, name); });
    if (last != fields_.rend()) return &*last;
  }
  return nullptr;
}

std::string_view Fields::text(Names names, std::string_view fallback) const {
  const Field* field = find(names);
  return field != nullptr ? field->value : fallback;
}

std::int64_t Fields::size(Names names, std::optional<std::int64_t> fallback) const {
  const Field* field = find(names);
  if (field == nullptr && fallback) return *fallback;
  if (field == nullptr) refuse("{} is missing", *names.begin());
  const std::optional<std::int64_t> value = to_whole_number(field->value);
  if (!value || *value < 0) {
    refuse("{} is {}, but must be a whole number, 0 or more, in plain digits", field->name,
           excerpt(field->value));
  }
  return *value;
}

double Fields::number(Names names, double fallback) const {
  const Field* field = find(names);
  if (field == nullptr) return fallback;
  const std::optional<double> value = to_decimal(field->value);
  if (!value) refuse("{} is {}, but must be a number", field->name, excerpt(field->value));
  return *value;
}

bool Fields::is_on(Names names) const {
  const Field* field = find(names);
  if (field == nullptr || is_one_of(field->value, {"false", "0", "0.0", "no", "n"})) return false;
  if (is_one_of(field->value, {"", "true", "1", "1.0", "yes", "y"})) return true;
  refuse("{} is {}, but must be true or false", field->name, excerpt(field->value));
}

Fields parse_flags(std::string_view text) {
  Fields fields;
  for (text = strip_blanks(text); starts_flag(text);) {
    std::string_view name = take_word(text);
    name.remove_prefix(name.starts_with("--") ? 2 : 1);
    if (name.find('=') != std::string_view::npos) {
      const std::string_view before = take_until(name, '=');
      fields.add(before, name);
    } else {
      fields.add(name, starts_flag(text) ? "" : take_word(text));
    }
  }
  return fields;
}

}  // namespace gemmsmith::io
