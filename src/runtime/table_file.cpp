// A Table as JSON, one row a line:
//
//   {"format": "gemmsmith-table", "version": 1, "rows": [
//   {"device": "...", "key": "...", "m": 8, "m_min": 5, "m_max": 11, "solution": "...", "us": 9.5,
//   "baseline_us": 12}
//   ]}
#include "runtime/table_file.hpp"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>
#include <variant>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "gemmsmith-table";
constexpr std::int64_t kVersion = 1;
constexpr std::size_t kMaxBytes = std::size_t{512} << 20;
constexpr int kMaxDepth = 32;

/// Text that knows how far the parser has come, which the parser does not tell.
class Cursor : public std::streambuf {
 public:
  explicit Cursor(std::string& text) { setg(text.data(), text.data(), text.data() + text.size()); }

  /// The parser may have looked one character ahead.
  [[nodiscard]] std::ptrdiff_t line() const {
    return 1 + std::count(eback(), std::max(eback(), gptr() - 1), '\n');
  }
};

/// Builds rows as the parser goes, without a tree of the whole file. Keys that it does not know are skipped.
class TableReader final : public Json::json_sax_t {
 public:
  TableReader(std::string file, std::string& text) : file_(std::move(file)), cursor_(text) {}

  Table read() && {
    std::istream stream(&cursor_);
    Json::sax_parse(stream, this);
    // Faults in rows wait until here: they are beside the point in a foreign file or a newer one.
    if (format_ != kFormat)
      refuse(R"({}: is not a gemmsmith table: it lacks "format": "{}")", file_, kFormat);
    if (version_ < 1) refuse(R"({}: "version" must be a whole number from 1)", file_);
    if (version_ > kVersion) {
      refuse("{}: has version {}, but this gemmsmith reads only up to version {}; use a newer one", file_,
             version_, kVersion);
    }
    if (!first_fault_.empty()) throw InputError(first_fault_);
    if (!has_rows_) refuse(R"({}: "rows" must be a list)", file_);
    return std::move(table_);
  }

  bool null() override { return take({}); }
  bool boolean(bool /*value*/) override { return take({}); }
  bool binary(binary_t& /*value*/) override { return take({}); }
  bool number_integer(std::int64_t value) override { return take(value); }
  bool number_unsigned(std::uint64_t value) override {
    return value <= INT64_MAX ? take(static_cast<std::int64_t>(value)) : take(static_cast<double>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override { return take(value); }
  bool string(std::string& value) override { return take(std::string_view(value)); }

  bool key(std::string& name) override {
    key_ = name;
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    if (in_rows_ && depth_ == kRowDepth - 1) {
      row_ = {.m = kAbsent, .m_min = kAbsent, .m_max = kAbsent};
    } else {
      take({});
    }
    return descend();
  }

  bool end_object() override {
    if (in_rows_ && depth_ == kRowDepth) finish_row();
    --depth_;
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    take({});
    if (depth_ == 1 && key_ == "rows") has_rows_ = in_rows_ = true;
    return descend();
  }

  bool end_array() override {
    if (--depth_ == 1) in_rows_ = false;
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& token,
                   const Json::exception& /*error*/) override {
    if (depth_ > 0 && cursor_.in_avail() <= 0) refuse("{}: the file ends early; is it truncated?", where());
    refuse("{}: not valid JSON near {}", where(), excerpt(strip_blanks(token)));
  }

 private:
  using Value = std::variant<std::monostate, std::int64_t, double, std::string_view>;
  static constexpr int kRowDepth = 3;
  static constexpr std::int64_t kAbsent = INT64_MIN;

  [[nodiscard]] std::string where() const { return fmt::format("{}:{}", file_, cursor_.line()); }

  void fault(std::string_view cause) {
    if (first_fault_.empty()) first_fault_ = fmt::format("{}: {}", where(), cause);
  }

  bool descend() {
    if (++depth_ > kMaxDepth) refuse("{}: is nested deeper than the limit of {} levels", where(), kMaxDepth);
    return true;
  }

  template <typename Stored, typename Field>
  void assign(Field& field, const Value& value, std::string_view expected) {
    if (const Stored* const stored = std::get_if<Stored>(&value)) {
      field = static_cast<Field>(*stored);
    } else {
      fault(fmt::format(R"("{}" must be {})", key_, expected));
    }
  }

  void read_into(std::string& field, const Value& value) {
    assign<std::string_view>(field, value, "a string");
  }
  void read_into(std::int64_t& field, const Value& value) {
    assign<std::int64_t>(field, value, "a whole number");
  }
  void read_into(double& field, const Value& value) {
    if (std::holds_alternative<std::int64_t>(value)) {
      assign<std::int64_t>(field, value, "a number");
    } else {
      assign<double>(field, value, "a number");
    }
  }

  bool take(const Value& value) {
    const std::string_view name = key_;
    if (depth_ == 1 && name == "format") read_into(format_, value);
    if (depth_ == 1 && name == "version") read_into(version_, value);
    const auto* const text = std::get_if<std::string_view>(&value);
    if (!in_rows_ && depth_ == 2 && name == "shards" && text != nullptr) table_.shards.emplace(*text);
    if (in_rows_ && depth_ == kRowDepth - 1) fault("a row must be an object");
    if (!in_rows_ || depth_ != kRowDepth) return true;
    if (name == "device") read_into(row_.device, value);
    if (name == "key") read_into(row_.key, value);
    if (name == "m") read_into(row_.m, value);
    if (name == "m_min") read_into(row_.m_min, value);
    if (name == "m_max") read_into(row_.m_max, value);
    if (name == "solution") read_into(row_.solution, value);
    if (name == "us") read_into(row_.us, value);
    if (name == "baseline_us") read_into(row_.baseline_us, value);
    return true;
  }

  void finish_row() {
    if (row_.device.empty() || row_.key.empty() || row_.solution.empty() || row_.m == kAbsent) {
      fault(R"(a row needs "device", "key", "m" and "solution")");
    }
    if (!first_fault_.empty()) return;
    if (row_.m_min == kAbsent) row_.m_min = row_.m;
    if (row_.m_max == kAbsent) row_.m_max = row_.m;
    try {
      const std::size_t before = table_.size();
      table_.add(std::move(row_));
      if (table_.size() == before) fault("an earlier row has the same device, key and m");
    } catch (const InputError& error) {
      fault(error.what());
    }
  }

  std::string file_;
  Cursor cursor_;
  Table table_;
  TableRow row_;
  std::string key_;
  std::string format_;
  std::string first_fault_;
  std::int64_t version_ = 0;
  int depth_ = 0;
  bool has_rows_ = false;
  bool in_rows_ = false;
};

std::string as_json(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Table Table::load(const std::filesystem::path& path) {
  return parse(read_file(path, kMaxBytes), path.string());
}

Table Table::parse(std::string text, const std::string& name) {
  require_utf8(text, name);
  if (strip_blanks(text).empty()) refuse("{}: is empty", name);
  if (is_tuning_file(text)) return parse_tuning_table(text, name);
  return TableReader(name, text).read();
}

Table table_at_destination(const std::filesystem::path& path) {
  if (!holds_data(path)) return {};
  try {
    std::string text = read_file(path, kMaxBytes);
    require_utf8(text, path.string());
    return TableReader(path.string(), text).read();
  } catch (const InputError& error) {
    refuse("{} would be replaced; choose another output. {}", path.string(), error.what());
  }
}

void Table::save(const std::filesystem::path& path) const {
  Table both = table_at_destination(path);
  for (TableRow& row : rows()) both.add(std::move(row));
  if (both.size() > size()) {
    refuse("{} has {} rows that would be lost; add them to this table, or remove the file", path.string(),
           both.size() - size());
  }
  std::string text = fmt::format(R"({{"format": "{}", "version": {}, )", kFormat, kVersion);
  if (!shards.empty()) text += fmt::format(R"("shards": {}, )", Json(shards).dump());
  text += R"("rows": [)";
  const char* separator = "\n";
  for (const TableRow& row : rows()) {
    text += fmt::format(R"({}{{"device": {}, "key": {}, "m": {}, "m_min": {}, "m_max": {}, "solution": {}, )"
                        R"("us": {}, "baseline_us": {}}})",
                        separator, as_json(row.device), as_json(row.key), row.m, row.m_min, row.m_max,
                        as_json(row.solution), row.us, row.baseline_us);
    separator = ",\n";
  }
  write_file(path, text + "\n]}\n");
}

}  // namespace gemmsmith
