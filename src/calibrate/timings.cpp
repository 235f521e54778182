#include "calibrate/timings.hpp"

#include <cmath>

#include "core/refuse.hpp"
#include "io/csv.hpp"

namespace gemmsmith::calibrate {
namespace {

void add_row(Timings& timings, const io::Fields& row, const Device& device, Precision precision) {
  if (row.text({"gfx"}, device.arch) != device.arch ||
      row.size({"cu_num"}, device.compute_units) != device.compute_units) {
    ++timings.of_other_devices;
    return;
  }
  Problem problem = make_problem(row.size({"m"}), row.size({"n"}), row.size({"k"}), precision);
  // Some shapes were tuned without split K. Their times say nothing of what a split would cost, so they are
  // set against the tiles that keep K whole, as batch invariance does.
  problem.numerics.batch_invariant = row.text({"splitK"}) == "0";
  validate(problem);
  if (!row.has({"us"})) refuse("us is missing");
  const double us = row.text({"us"}) == "inf" ? 0 : row.number({"us"}, 0);
  if (us > 0 && std::isfinite(us) && !problem.empty()) {
    timings.rows.push_back({problem, us});
  } else {
    ++timings.failed;
  }
}

}  // namespace

Timings read_timings(const std::filesystem::path& path, const Device& device, Precision precision) {
  Timings timings;
  io::read_csv(path, {"M", "N", "K", "us"},
               [&](const io::Fields& row, std::int64_t) { add_row(timings, row, device, precision); });
  if (timings.rows.empty()) {
    refuse("{}: has no time for {} with {} compute units", path.string(), device.arch, device.compute_units);
  }
  return timings;
}

}  // namespace gemmsmith::calibrate
