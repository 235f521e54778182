#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace gemmsmith::io {

/// The named values of one record, whatever its syntax. Names match in any letter case, and the last value
/// of a name wins. It owns no text. A value of the wrong kind throws InputError.
class Fields {
 public:
  /// The spellings of one name, the usual one first.
  using Names = std::initializer_list<std::string_view>;
  struct Field {
    std::string_view name;
    std::string_view value;
  };

  Fields() { fields_.reserve(16); }
  void add(std::string_view name, std::string_view value) { fields_.push_back({name, value}); }
  [[nodiscard]] const std::vector<Field>& all() const { return fields_; }

  [[nodiscard]] const Field* find(Names names) const;
  [[nodiscard]] bool has(Names names) const { return find(names) != nullptr; }
  [[nodiscard]] std::string_view text(Names names, std::string_view fallback = {}) const;
  /// A whole number that is not negative. Without a fallback it is required.
  [[nodiscard]] std::int64_t size(Names names, std::optional<std::int64_t> fallback = std::nullopt) const;
  [[nodiscard]] double number(Names names, double fallback) const;
  /// A name without a value is a switch that is on.
  [[nodiscard]] bool is_on(Names names) const;

 private:
  std::vector<Field> fields_;
};

/// `--name value --switch`, up to the first word that belongs to no flag.
Fields parse_flags(std::string_view text);

}  // namespace gemmsmith::io
