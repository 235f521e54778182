#include "gemmsmith/solution.hpp"

#include <algorithm>

#include "core/refuse.hpp"
#include "core/text.hpp"

namespace gemmsmith {
namespace {

constexpr std::size_t kLongestName = 4096;

bool is_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_';
  });
}

std::optional<Knob> parse_knob(std::string_view text) {
  const std::string_view name = text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  if (name.empty()) return std::nullopt;
  if (name == text) return Knob{std::string(name)};
  const std::optional<int> value = to_integer<int>(text.substr(name.size()));
  if (!value) return std::nullopt;
  return Knob{std::string(name), value};
}

}  // namespace

int Solution::knob(std::string_view knob_name, int fallback) const {
  const auto found = std::ranges::find(knobs, knob_name, &Knob::name);
  return found == knobs.end() ? fallback : found->value.value_or(1);
}

std::string Solution::name() const {
  std::string text = backend + '.' + kernel;
  char separator = '.';
  for (const Knob& setting : knobs) {
    text += separator + setting.name + (setting.value ? std::to_string(*setting.value) : "");
    separator = '_';
  }
  return text;
}

Solution Solution::parse(std::string_view name) {
  std::string_view rest = name;
  Solution solution;
  solution.backend = take_until(rest, '.');
  solution.kernel = take_until(rest, '.');
  if (!is_word(solution.backend) || !is_word(solution.kernel) || name.ends_with('.') || rest.ends_with('_') ||
      name.size() > kLongestName) {
    refuse("solution {} is not of the form backend.kernel[.knob_knob...]", excerpt(name));
  }
  while (!rest.empty()) {
    const std::string_view word = take_until(rest, '_');
    const std::optional<Knob> knob = parse_knob(word);
    if (!knob) {
      refuse("solution {}: knob {} must be lower-case letters, then an optional number", excerpt(name),
             excerpt(word));
    }
    if (std::ranges::count(solution.knobs, knob->name, &Knob::name) != 0) {
      refuse("solution {}: knob {} is given twice", excerpt(name), excerpt(knob->name));
    }
    solution.knobs.push_back(*knob);
  }
  return solution;
}

}  // namespace gemmsmith
