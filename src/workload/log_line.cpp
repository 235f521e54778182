#include "workload/log_line.hpp"

#include <array>
#include <span>

#include "io/text.hpp"
#include "runtime/call_record.hpp"

namespace gemmsmith::workload {
namespace {

Call parse_call_log(const CallText& line) {
  CallRecord record = parse_call_record(line.text);
  return {.problem = record.problem,
          .count = record.count,
          .whole = record.count == 1,
          .served = Served{record.device, record.solution, record.source.value_or(Source::model),
                           record.passed_over}};
}

struct LogFormat {
  std::string_view name;
  std::string_view marker;
  Call (*parse)(const CallText&);
};

// TunableOp's rows may quote a profile line, so they are tried first.
constexpr auto kFormats = std::to_array<LogFormat>({
    {"hipBLASLt bench log", "hipblaslt-bench", parse_hipblaslt_bench},
    {"cuBLASLt log", "[Trace][cublasLt", parse_cublaslt_trace},
    {"rocBLAS bench log", "rocblas-bench", parse_rocblas_bench},
    {"TunableOp CSV", "TunableOp_", parse_tunableop},
    {"ROCm profile", "- {", parse_rocm_profile},
});

/// A number counts if it stands right before the call or its path, or in the seven columns of `uniq -c`.
/// Any other is a time or a rank.
std::int64_t count_before(std::string_view prefix) {
  const bool aligned = prefix.size() > 7 && prefix[0] == ' ' && is_digit(prefix[6]) && prefix[7] == ' ';
  prefix = strip_blanks(prefix);
  const std::size_t digits = std::ranges::find_if_not(prefix, is_digit) - prefix.begin();
  std::string_view rest = prefix.substr(digits);
  if (digits == 0 || (!rest.empty() && !contains(" \t,;\"", rest.substr(0, 1)))) return 1;
  rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t,;\"")));
  const bool is_path = rest.ends_with('/') && !contains(rest, " ");
  return aligned || rest.empty() || is_path ? to_integer<std::int64_t>(prefix.substr(0, digits)).value_or(1)
                                            : 1;
}

/// Removes and returns the count of a two-column CSV: "hipblaslt-bench ...,12".
std::int64_t take_count_column(std::string_view& call) {
  const auto unquoted = [](std::string_view text) {
    return text.substr(0, text.find_last_not_of("\" ") + 1);
  };
  call = unquoted(call);
  if (call.empty() || !is_digit(call.back())) return 1;
  const std::size_t digits = call.find_last_not_of("0123456789") + 1;
  const std::string_view before = unquoted(call.substr(0, digits));
  const bool after_tab = before.ends_with('\t') && call.find('\t') + 1 == before.size();
  if (!before.ends_with(',') && !before.ends_with(';') && !after_tab) return 1;
  const std::int64_t count = to_integer<std::int64_t>(call.substr(digits)).value_or(1);
  call = unquoted(before.substr(0, before.size() - 1));
  return count;
}

/// A one-line YAML entry without a function is a shape in a list, and no line of a profile.
bool names_a_function(std::string_view entry) {
  const std::size_t key = find_in(entry, "function:");
  return key != std::string_view::npos &&
         (entry[key - 1] != '_' || entry.substr(0, key).ends_with("rocblas_"));
}

std::optional<LogLine> find_own_call(std::string_view line) {
  const std::size_t start = line.find_first_not_of(" \t0123456789");
  if (start == std::string_view::npos || !looks_like_call_record(line.substr(start))) return std::nullopt;
  return LogLine{"gemmsmith call log", parse_call_log, strip_blanks(line.substr(start)),
                 count_before(line.substr(0, start))};
}

}  // namespace

std::optional<LogLine> find_call(std::string_view line) {
  if (std::optional<LogLine> own = find_own_call(line)) return own;
  if (strip_blanks(line).starts_with('#')) return std::nullopt;
  // A profile's lines are long, so they are spared the search for the other markers.
  for (const LogFormat& format : std::span(kFormats).last(line.starts_with("- {") ? 1 : kFormats.size())) {
    const std::size_t start = find_in(line, format.marker);
    if (start == std::string_view::npos) continue;
    if (format.parse == parse_rocm_profile && !names_a_function(line.substr(start))) continue;
    // A TunableOp's name starts before its marker, and its columns may have been reordered.
    const std::size_t call_start = format.parse == parse_tunableop ? 0 : start;
    LogLine log{format.name, format.parse, strip_blanks(line.substr(call_start)),
                count_before(line.substr(0, start))};
    if (format.marker.ends_with("-bench")) {
      if (log.call.size() < 2 * format.marker.size() && contains(log.call, "count")) log.call = {};
      if (const std::int64_t count = take_count_column(log.call); count != 1) log.repeats = count;
    }
    return log;
  }
  return std::nullopt;
}

bool is_log_heading(std::string_view line) {
  return line.starts_with("Validator") || line.starts_with("\"Validator") ||
         line.starts_with("Git Version:") || line.starts_with("sep=");
}

bool may_start_a_call(std::string_view line) {
  if (line.starts_with("./")) line.remove_prefix(2);
  const auto continues_as = [&](std::string_view start) { return start.starts_with(line); };
  return std::ranges::any_of(kFormats, continues_as, &LogFormat::marker) || line.starts_with("m=") ||
         line.starts_with("Gemm") || contains(line, "[cublasLt]") ||
         (line.starts_with("- {") && !contains(line, "}"));
}

std::int64_t count_in_profile(std::string_view line) {
  constexpr std::string_view kKey = "call_count: ";
  const std::size_t start = find_in(line, kKey);
  if (start == std::string_view::npos) return 1;
  line.remove_prefix(start + kKey.size());
  return to_integer<std::int64_t>(line.substr(0, line.find_first_not_of("0123456789"))).value_or(1);
}

}  // namespace gemmsmith::workload
