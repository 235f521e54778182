#include "workload/log_reader.hpp"

#include <algorithm>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "runtime/call_record.hpp"

namespace gemmsmith::workload {

Outcome LogReader::interpret(const LogLine& log) {
  scan_.is_new_format(log.format);
  return scan_.interpret([&] { return log.parse({log.call, scan_.line.ended, scan_.options.precision}); });
}

/// A plain call is only counted in its slot, and reaches the workload when the cache is emptied.
void LogReader::take_whole_line(const LogLine& log) {
  const std::size_t hash = std::hash<std::string_view>{}(log.call);
  LineCache::Slot* slot = cache_.find(hash);
  if (slot == nullptr) {
    if (cache_.is_full()) empty_cache();
    outcomes_.push_back(interpret(log));
    slot = &cache_.add(hash);
  }
  const auto outcome = [&]() -> const Outcome& { return outcomes_[slot->number - 1]; };
  const bool is_call = slot->repeats != 0 || outcome().kind == Outcome::Kind::call;
  if (is_call && log.repeats == 1 && slot->repeats != UINT32_MAX) {
    ++slot->repeats;
  } else {
    scan_.tally(outcome(), log.repeats);
  }
}

void LogReader::empty_cache() {
  for (const LineCache::Slot& slot : cache_.slots()) {
    if (slot.repeats == 0) continue;
    const Outcome& outcome = outcomes_[slot.number - 1];
    scan_.reading.workload.add(outcome.index, saturating_fma(outcome.count, slot.repeats), outcome.served);
  }
  cache_ = {};
  outcomes_.clear();
  scan_.ways_served.clear();
}

void LogReader::take_last_line(const LogLine& log) {
  const Outcome outcome = interpret(log);
  if (!outcome.whole && outcome.kind == Outcome::Kind::call &&
      std::ranges::count(log.call, ' ') < std::ranges::count(latest_call_, ' ')) {
    scan_.refuse_truncated("is shorter than the call before it");
  }
  scan_.tally(outcome, log.repeats);
}

bool LogReader::take_line() {
  const std::optional<LogLine> log = find_call(scan_.line.text);
  if (!log) return false;
  if (log->call.empty()) return true;
  scan_.line.ended ? take_whole_line(*log) : take_last_line(*log);
  latest_call_ = log->call;
  return true;
}

void LogReader::take_other(std::string_view text) {
  try {
    if (is_call_log_header(text)) return;
  } catch (const InputError& error) {
    refuse("{}: {}", scan_.where(), error.what());
  }
  if (text.starts_with(kUnloggedCalls)) {
    const auto calls = to_integer<std::int64_t>(text.substr(kUnloggedCalls.size()));
    if (calls > 0) return scan_.list_unsupported("only the vendor can run them", *calls);
  }
  if (text.starts_with('#') || text == "---" || is_log_heading(text)) return;
  if (!scan_.line.ended && !latest_call_.empty() && may_start_a_call(text))
    scan_.refuse_truncated("starts like a call");
  scan_.skip(scan_.reading.foreign, "not a GEMM call");
}

}  // namespace gemmsmith::workload
