#include "runtime/call_record.hpp"

#include <algorithm>
#include <optional>

#include "core/refuse.hpp"
#include "core/text.hpp"

namespace gemmsmith {
namespace {

constexpr std::string_view kHeaderStart = "# gemmsmith call log, version ";
constexpr int kVersion = 1;

std::string as_field(std::string text) {
  std::ranges::replace_if(
      text, [](char letter) { return letter == '|' || letter == '\n' || letter == '\r'; }, ' ');
  return text;
}

std::optional<Source> parse_source(std::string_view name) {
  if (name == kVendorsChoice) return std::nullopt;
  for (const Source source : {Source::forced, Source::table, Source::model}) {
    if (name == name_of(source)) return source;
  }
  refuse("source is {}, but must be forced, table, model or vendor", excerpt(name));
}

std::int64_t parse_count(std::string_view text) {
  constexpr std::int64_t kMost = std::int64_t{1} << 40;
  const std::optional<std::int64_t> count = to_integer<std::int64_t>(text);
  if (!count || *count < 1 || *count > kMost)
    refuse("count is {}, but must lie between 1 and 2^40", excerpt(text));
  return *count;
}

}  // namespace

std::string_view name_of(Source source) {
  if (source == Source::forced) return "forced";
  return source == Source::table ? "table" : "model";
}

std::string call_log_header() { return fmt::format("{}{}", kHeaderStart, kVersion); }

std::string to_line(const CallRecord& record) {
  std::string line = fmt::format("{} | device={} | solution={} | source={}", to_string(record.problem),
                                 as_field(record.device), as_field(record.solution),
                                 record.source ? name_of(*record.source) : kVendorsChoice);
  if (record.graph != InGraph::no)
    line += record.graph == InGraph::recorded ? " | graph=recorded" : " | graph=replayed";
  if (record.count != 1) line += fmt::format(" | count={}", record.count);
  if (!record.passed_over.empty()) line += " | passed_over=" + as_field(record.passed_over);
  return line;
}

bool is_call_log_header(std::string_view line) {
  if (!line.starts_with(kHeaderStart)) return false;
  const std::string_view version = strip_blanks(line.substr(kHeaderStart.size()));
  if (to_integer<int>(version) != kVersion) {
    refuse("the call log has version {}, but this gemmsmith reads version {}", excerpt(version), kVersion);
  }
  return true;
}

bool looks_like_call_record(std::string_view line) {
  return line.starts_with("m=") && line.find(" n=") != std::string_view::npos;
}

CallRecord parse_call_record(std::string_view line) {
  CallRecord record{.problem = parse_problem(take_until(line, '|'))};
  bool has_source = false;
  while (!line.empty()) {
    std::string_view value = strip_blanks(take_until(line, '|'));
    const std::string_view key = take_until(value, '=');
    if (key == "device") record.device = value;
    if (key == "solution") record.solution = value;
    if (key == "source") record.source = parse_source(value);
    if (key == "graph") record.graph = value == "recorded" ? InGraph::recorded : InGraph::replayed;
    if (key == "count") record.count = parse_count(value);
    if (key == "passed_over") record.passed_over = value;
    has_source |= key == "source";
  }
  // A line that was cut short could otherwise pass for a different problem.
  if (record.device.empty() || record.solution.empty() || !has_source) {
    refuse("the line is incomplete: device=, solution= and source= must follow the problem");
  }
  return record;
}

}  // namespace gemmsmith
