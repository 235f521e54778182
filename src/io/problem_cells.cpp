#include "io/problem_cells.hpp"

#include <fmt/core.h>

#include "core/prologue.hpp"
#include "io/text.hpp"

namespace gemmsmith::io {
namespace {

std::string dtype_of(const Problem& call) {
  const Problem problem = after_prologue(call);
  for (const Scheme& scheme : kSchemes) {
    if (scheme.tokens == Encoding{problem.a.type, problem.a_scales.kind} &&
        scheme.weights == Encoding{problem.b.type, problem.b_scales.kind})
      return std::string(scheme.name);
  }
  if (problem.a.type == problem.b.type) return std::string(name_of(problem.a.type));
  return fmt::format("{}*{}", name_of(problem.a.type), name_of(problem.b.type));
}

std::string details_of(const Problem& problem) {
  const std::string text = to_string(problem);
  std::string details;
  for (std::string_view words = text; !words.empty();) {
    const std::string_view word = take_word(words);
    const std::string_view key = word.substr(0, word.find('='));
    if (is_one_of(key, {"m", "n", "k", "a", "b"}) || (key == "d" && problem.d.type == problem.a.type))
      continue;
    details.append(details.empty() ? "" : " ").append(word);
  }
  return details;
}

}  // namespace

Record problem_cells(const Problem& problem) {
  return {{"m", problem.m},
          {"n", problem.n},
          {"k", problem.k},
          {"dtype", dtype_of(problem)},
          {"details", details_of(problem)}};
}

std::string groups_label(const Problem& problem) {
  if (problem.routed()) return fmt::format(" top {} of {}", problem.experts.top, problem.batch);
  return problem.grouped() ? fmt::format(" in {} groups", problem.batch) : "";
}

std::string label_of(const Problem& problem) {
  return fmt::format("{}x{}x{}{} {}{}", problem.m, problem.n, problem.k, groups_label(problem),
                     dtype_of(problem), problem.b.order == Order::packed ? " packed" : "");
}

}  // namespace gemmsmith::io
