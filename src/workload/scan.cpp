#include "workload/scan.hpp"

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "workload/blas_call.hpp"
#include "workload/log_line.hpp"
#include "workload/shape_list.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::size_t kMostReasons = 100;

}  // namespace

std::string Scan::where() const { return fmt::format("{}:{}", lines.name(), line.number); }

void Scan::note(std::string_view text) { reading.notes.push_back(fmt::format("{}: {}", lines.name(), text)); }

bool Scan::is_new_format(std::string_view name) { return reading.formats.emplace(name).second; }

void Scan::refuse_truncated(std::string_view cause) const {
  refuse(
      "{}: the file is truncated: its last line has no line end, and {}. Remove that line, or end it if "
      "it is whole",
      where(), cause);
}

void Scan::skip(Skipped& skipped, std::string_view cause) const {
  if (++skipped.lines > std::int64_t{Skipped::kShown}) return;
  skipped.first.push_back({where(), std::string(cause), excerpt(strip_blanks(line.text))});
}

void Scan::list_unsupported(const std::string& reason, std::int64_t calls) {
  const bool has_room = reading.unsupported.size() < kMostReasons || reading.unsupported.contains(reason);
  UnsupportedCalls& listed = reading.unsupported[has_room ? reason : "further reasons"];
  if (listed.where.empty()) listed.where = where();
  listed.calls = saturating_fma(1, listed.calls, calls);
}

Outcome Scan::interpret(const std::function<Call()>& parse) {
  Call call;
  try {
    call = parse();
  } catch (const Unsupported& error) {
    return {.kind = Outcome::Kind::unsupported, .count = count_in_profile(line.text), .cause = error.what()};
  } catch (const InputError& error) {
    return {.kind = Outcome::Kind::malformed, .cause = error.what()};
  }
  try {
    validate(call.problem);
    if (call.problem.empty()) refuse("an empty product has nothing to compute");
    if (options.takes_only_blas && !why_no_blas_call(call.problem).empty())
      refuse("files for hipBLASLt cannot hold it: {}", why_no_blas_call(call.problem));
  } catch (const InputError& error) {
    return {.kind = Outcome::Kind::unsupported, .count = call.count, .cause = error.what()};
  }
  const std::size_t index = reading.workload.index_of(call.problem);
  if (options.keeps_bench_lines) reading.workload.keep_bench_line(index, call.bench_line);
  return {.index = index,
          .count = call.count,
          .whole = call.whole,
          .served = call.served ? &*ways_served.insert(*call.served).first : nullptr};
}

void Scan::tally(const Outcome& outcome, std::int64_t repeats) {
  const std::int64_t calls = saturating_fma(outcome.count, repeats);
  if (outcome.kind == Outcome::Kind::malformed) {
    if (!line.ended) refuse_truncated(outcome.cause);
    skip(reading.malformed, outcome.cause);
  } else if (outcome.kind == Outcome::Kind::unsupported) {
    list_unsupported(outcome.cause, calls);
  } else {
    if (!line.ended && !outcome.whole) note("the last line has no line end; it is taken as whole");
    reading.workload.add(outcome.index, calls, outcome.served);
  }
}

void Scan::take_shape(const io::Fields& row, std::string_view format) {
  const std::optional<Precision> named = precision_in_file_name(lines.name());
  const Precision untyped = options.precision.value_or(named.value_or(options.assumed));
  if (is_new_format(format)) {
    if (is_in_blas_terms(row)) note("the columns are BLAS's, so n is taken as the tokens");
    if (!names_a_type(row) && !options.precision) {
      note(fmt::format("no type is named, so {} is assumed; --dtype sets another", name_of(untyped)));
    }
  }
  tally(interpret([&] { return parse_shape(row, untyped); }));
}

}  // namespace gemmsmith::workload
