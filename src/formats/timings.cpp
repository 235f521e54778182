#include "formats/timings.hpp"

#include <cmath>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "formats/csv.hpp"
#include "formats/line_reader.hpp"

namespace gemmsmith::formats {
namespace {

constexpr std::size_t kMostRows = 1'000'000;

void add_row(Timings& timings, const Fields& row, const Device& device, Precision precision) {
  if (row.all().empty()) return;
  if (row.text({"gfx"}, device.arch) != device.arch ||
      row.size({"cu_num"}, device.compute_units) != device.compute_units) {
    ++timings.of_other_devices;
    return;
  }
  const Problem problem = make_problem(row.size({"m"}), row.size({"n"}), row.size({"k"}), precision);
  validate(problem);
  if (!row.has({"us"})) refuse("us is missing");
  const double us = row.text({"us"}) == "inf" ? 0 : row.number({"us"}, 0);
  if (us > 0 && std::isfinite(us) && !problem.empty()) {
    timings.rows.push_back({problem, us});
  } else {
    ++timings.failed;
  }
  if (timings.rows.size() > kMostRows) refuse("there are more than the limit of {} rows", kMostRows);
}

}  // namespace

Timings read_timings(const std::filesystem::path& path, const Device& device, Precision precision) {
  std::ifstream stream = open_input(path);
  LineReader lines(stream, path.string());
  std::optional<CsvHeader> header;
  Timings timings;
  while (const std::optional<Line> line = lines.next()) {
    if (strip_blanks(line->text).empty() || line->text.starts_with('#')) continue;
    if (const auto found = CsvHeader::detect(line->text, {"m", "n", "k", "us"})) {
      header = found;
      continue;
    }
    try {
      if (header) add_row(timings, header->row(line->text, line->ended), device, precision);
    } catch (const InputError& error) {
      refuse("{}:{}: {}", path.string(), line->number, error.what());
    }
  }
  if (!header) refuse("{}: has no header with the columns M, N, K and us", path.string());
  if (timings.rows.empty()) {
    refuse("{}: has no time for {} with {} compute units", path.string(), device.arch, device.compute_units);
  }
  return timings;
}

}  // namespace gemmsmith::formats
