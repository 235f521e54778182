// Reads one file. Logs are told apart line by line, since several libraries may write to one stream.
#include <deque>
#include <functional>
#include <set>
#include <utility>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "formats/csv.hpp"
#include "formats/line_cache.hpp"
#include "formats/line_reader.hpp"
#include "formats/log_line.hpp"
#include "formats/model_config.hpp"
#include "formats/reading.hpp"
#include "formats/shape_list.hpp"
#include "formats/text.hpp"
#include "formats/yaml_shapes.hpp"
#include "runtime/call_record.hpp"

namespace gemmsmith::formats {
namespace {

constexpr std::size_t kLargestJson = std::size_t{4} << 20;
constexpr std::size_t kMostReasons = 100;
constexpr int kMostCellLines = 50;
/// A CSV's header is looked for in this many lines, below any titles.
constexpr std::int64_t kHeaderLines = 100;

/// A spreadsheet's errors start like comments.
bool is_comment(std::string_view line) {
  return line.starts_with('#') && !is_one_of(line.substr(0, line.find_first_of(",;\t| ")),
                                             {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NUM!", "#NAME?"});
}

/// What a call's text turned out to be.
struct Outcome {
  enum class Kind : std::uint8_t { call, malformed, unsupported };

  Kind kind = Kind::call;
  std::size_t index = 0;
  std::int64_t count = 1;
  bool whole = false;
  const Served* served = nullptr;
  std::string cause = {};
};

class Scanner {
 public:
  Scanner(std::istream& input, const std::string& name, const ReadOptions& options)
      : lines_(input, name), options_(options) {}

  Reading scan() && {
    while (const std::optional<Line> line = next_line()) {
      line_ = *line;
      const std::string_view text = strip_blanks(line_.text);
      if (text.empty()) continue;
      keep_if_json(text);
      if (take_log_line()) continue;
      if (keep_if_yaml() || !take_csv_line(text)) take_other(text);
    }
    empty_cache();
    if (reading_.formats.empty() && !json_.empty()) {
      take_model_config();
    } else if (yaml_.looks_like_shapes()) {
      take_yaml();
    }
    return std::move(reading_);
  }

 private:
  [[nodiscard]] std::string where() const { return fmt::format("{}:{}", lines_.name(), line_.number); }

  /// Binary files may lie beside logs, but a log that turns out to be damaged must not be passed over.
  std::optional<Line> next_line() {
    try {
      return lines_.next();
    } catch (const NotUtf8& error) {
      if (reading_.formats.empty() && !header_ && !yaml_.looks_like_shapes()) throw ForeignFile(error.what());
      throw;
    }
  }

  void note(std::string_view text) { reading_.notes.push_back(fmt::format("{}: {}", lines_.name(), text)); }

  bool is_new_format(std::string_view name) { return reading_.formats.emplace(name).second; }

  [[noreturn]] void refuse_truncated(std::string_view cause) const {
    refuse(
        "{}: the file is truncated: its last line has no line end, and {}. Remove that line, or end it if "
        "it is whole",
        where(), cause);
  }

  void skip(Skipped& skipped, std::string_view cause) {
    if (++skipped.lines > std::int64_t{Skipped::kShown}) return;
    skipped.first.push_back({where(), std::string(cause), excerpt(strip_blanks(line_.text))});
  }

  void list_unsupported(const std::string& reason, std::int64_t calls) {
    const bool has_room = reading_.unsupported.size() < kMostReasons || reading_.unsupported.contains(reason);
    UnsupportedCalls& listed = reading_.unsupported[has_room ? reason : "further reasons"];
    if (listed.where.empty()) listed.where = where();
    listed.calls = saturating_fma(1, listed.calls, calls);
  }

  Outcome interpret(const std::function<Call()>& parse) {
    Call call;
    try {
      call = parse();
    } catch (const Unsupported& error) {
      return {
          .kind = Outcome::Kind::unsupported, .count = count_in_profile(line_.text), .cause = error.what()};
    } catch (const InputError& error) {
      return {.kind = Outcome::Kind::malformed, .cause = error.what()};
    }
    try {
      validate(call.problem);
      if (call.problem.empty()) refuse("an empty product has nothing to compute");
    } catch (const InputError& error) {
      return {.kind = Outcome::Kind::unsupported, .count = call.count, .cause = error.what()};
    }
    const std::size_t index = reading_.workload.index_of(call.problem);
    if (options_.keeps_bench_lines) reading_.workload.keep_bench_line(index, call.bench_line);
    return {.index = index,
            .count = call.count,
            .whole = call.whole,
            .served = call.served ? &*ways_served_.insert(*call.served).first : nullptr};
  }

  void tally(const Outcome& outcome, std::int64_t repeats = 1) {
    const std::int64_t calls = saturating_fma(outcome.count, repeats);
    if (outcome.kind == Outcome::Kind::malformed) {
      if (!line_.ended) refuse_truncated(outcome.cause);
      skip(reading_.malformed, outcome.cause);
    } else if (outcome.kind == Outcome::Kind::unsupported) {
      list_unsupported(outcome.cause, calls);
    } else {
      if (!line_.ended && !outcome.whole) note("the last line has no line end; it is taken as whole");
      reading_.workload.add(outcome.index, calls, outcome.served);
    }
  }

  Outcome interpret(const LogLine& log) {
    is_new_format(log.format);
    return interpret([&] { return log.parse({log.call, line_.ended, options_.precision}); });
  }

  /// A plain call is only counted in its slot, and reaches the workload when the cache is emptied.
  void take_whole_line(const LogLine& log) {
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
      tally(outcome(), log.repeats);
    }
  }

  void empty_cache() {
    for (const LineCache::Slot& slot : cache_.slots()) {
      if (slot.repeats == 0) continue;
      const Outcome& outcome = outcomes_[slot.number - 1];
      reading_.workload.add(outcome.index, saturating_fma(outcome.count, slot.repeats), outcome.served);
    }
    cache_ = {};
    outcomes_.clear();
    ways_served_.clear();
  }

  void take_last_line(const LogLine& log) {
    const Outcome outcome = interpret(log);
    if (!outcome.whole && outcome.kind == Outcome::Kind::call &&
        std::ranges::count(log.call, ' ') < std::ranges::count(latest_call_, ' ')) {
      refuse_truncated("is shorter than the call before it");
    }
    tally(outcome, log.repeats);
  }

  bool take_log_line() {
    // A CSV of ours holds problems in the call log's words, and is no call log.
    const std::optional<LogLine> log = header_ ? std::nullopt : find_call(line_.text);
    if (!log) return false;
    if (log->call.empty()) return true;
    line_.ended ? take_whole_line(*log) : take_last_line(*log);
    latest_call_ = log->call;
    return true;
  }

  void take_shape(const Fields& row, std::string_view format) {
    const std::optional<Precision> named = precision_in_file_name(lines_.name());
    const Precision untyped = options_.precision.value_or(named.value_or(options_.assumed));
    if (is_new_format(format)) {
      if (is_in_blas_terms(row)) note("the columns are BLAS's, so n is taken as the tokens");
      if (!names_a_type(row) && !options_.precision) {
        note(fmt::format("no type is named, so {} is assumed; --dtype sets another", name_of(untyped)));
      }
    }
    tally(interpret([&] { return parse_shape(row, untyped); }));
  }

  /// Our own results list the calls that their workload left out.
  void take_left_out(const Fields& row) {
    try {
      list_unsupported(std::string(row.text({"reason"})), row.size({"count"}));
    } catch (const InputError& error) {
      tally({.kind = Outcome::Kind::malformed, .cause = error.what()});
    }
  }

  /// A quoted cell may hold line breaks.
  std::string whole_record() {
    std::string record(line_.text);
    for (int more = 0; header_->ends_within_quotes(record); ++more) {
      const std::optional<Line> next = more < kMostCellLines ? lines_.next() : std::nullopt;
      if (!next) refuse("{}: a quote is opened and not closed; is the file truncated?", where());
      record.append(" ").append(next->text);
      line_ = {next->text, line_.number, next->ended};
    }
    return record;
  }

  bool take_csv_line(std::string_view text) {
    if (!header_ && (line_.number > kHeaderLines || !reading_.formats.empty())) return false;
    const bool may_be_header = text.find_first_of("kK") != std::string_view::npos && !is_digit(text[0]);
    if (auto header = may_be_header ? CsvHeader::detect(line_.text, {"m", "n", "k"}) : std::nullopt) {
      header_ = std::move(header);
      return true;
    }
    if (!header_ || is_comment(text)) return false;
    const std::string record = whole_record();
    Fields row;
    try {
      row = header_->row(record, line_.ended);
    } catch (const InputError& error) {
      tally({.kind = Outcome::Kind::malformed, .cause = error.what()});
      return true;
    }
    const auto says_total = [](const Fields::Field& cell) {
      return is_one_of(cell.value, {"total", "total:", "totals", "subtotal", "grand total"});
    };
    if (std::ranges::any_of(row.all(), says_total)) {
      skip(reading_.foreign, "a row of totals");
    } else if (row.text({"status"}) == LeftOut::kStatus) {
      take_left_out(row);
    } else if (row.all().size() == 1 && line_.ended) {
      skip(reading_.foreign, "not a GEMM call");
    } else if (!row.all().empty()) {
      take_shape(row, "CSV");
    }
    return true;
  }

  bool keep_if_yaml() {
    if (!yaml_.has_started()) foreign_above_yaml_ = reading_.foreign.lines;
    return yaml_.keep(line_);
  }

  void take_yaml() {
    const bool has_calls = !reading_.formats.empty();
    try {
      // A log's other output may look like YAML without being it, and is then left as other output.
      if (has_calls) yaml_.parse([](const YamlNode& /*item*/, bool /*is_shape*/) {});
    } catch (const YamlError& error) {
      return note(fmt::format("no YAML list is read from it: line {}: {}", error.line(), error.what()));
    }
    Skipped& foreign = reading_.foreign;
    foreign.lines = foreign_above_yaml_;
    foreign.first.resize(std::min<std::size_t>(foreign.first.size(), foreign.lines));
    const Line last = line_;
    try {
      yaml_.parse([&](const YamlNode& item, bool is_shape) {
        const bool may_be_cut =
            !last.ended && std::ranges::count(item.children, last.number, &YamlNode::line) > 0;
        line_ = {item.children.empty() ? item.text : item.children.front().key, item.line, !may_be_cut};
        is_shape ? take_shape(item.fields(), "YAML list") : skip(foreign, "not a GEMM call");
      });
    } catch (const YamlError& error) {
      refuse("{}:{}: {}", lines_.name(), error.line(), error.what());
    }
  }

  void take_other(std::string_view text) {
    try {
      if (is_call_log_header(text)) return;
    } catch (const InputError& error) {
      refuse("{}: {}", where(), error.what());
    }
    if (text.starts_with(kUnloggedCalls)) {
      const auto calls = to_integer<std::int64_t>(text.substr(kUnloggedCalls.size()));
      if (calls > 0) return list_unsupported("only the vendor can run them", *calls);
    }
    if (text.starts_with('#') || text == "---" || is_log_heading(text)) return;
    if (!line_.ended && !latest_call_.empty() && may_start_a_call(text))
      refuse_truncated("starts like a call");
    skip(reading_.foreign, "not a GEMM call");
  }

  /// A server's own log lines may be JSON too, so a file counts as a config only once it has shown no call.
  void keep_if_json(std::string_view text) {
    if (std::exchange(is_first_line_, false) ? text.starts_with('{') || text.starts_with("//")
                                             : !json_.empty()) {
      if (json_.size() <= kLargestJson) json_.append(text).push_back('\n');
    }
  }

  void take_model_config() {
    ModelCalls model;
    try {
      if (json_.size() > kLargestJson) refuse("it holds no GEMM call, and is too large for a model's config");
      model = parse_model_config(json_, lines_.name(), options_);
    } catch (const Error& error) {
      const std::string message = fmt::format("{}: {}", lines_.name(), error.what());
      if (!contains(json_, "\"hidden_size\"")) throw ForeignFile(message);
      throw InputError(message);
    }
    reading_ = {.formats = {"model config"}};
    line_ = {.number = 1};
    for (const Call& call : model.calls) tally(interpret([&] { return call; }));
    if (model.grouped_calls > 0) {
      list_unsupported("grouped GEMMs (the routed experts) are not supported", model.grouped_calls);
    }
  }

  LineReader lines_;
  const ReadOptions& options_;
  Reading reading_;
  Line line_;

  LineCache cache_;
  std::deque<Outcome> outcomes_;  ///< Of the cache's texts.
  std::set<Served> ways_served_;
  std::string latest_call_;

  std::optional<CsvHeader> header_;

  YamlShapes yaml_;
  std::int64_t foreign_above_yaml_ = 0;  ///< YAML counts as other output until it has been parsed.

  std::string json_;
  bool is_first_line_ = true;
};

}  // namespace

Reading read_stream(std::istream& input, const std::string& name, const ReadOptions& options) {
  return Scanner(input, name, options).scan();
}

}  // namespace gemmsmith::formats
