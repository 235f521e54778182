#include "calibrate/named_times.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "gemmsmith/error.hpp"

namespace gemmsmith::calibrate {

NamedTimes read_times(const std::vector<std::string>& paths, const Device& device, Precision precision) {
  NamedTimes named;
  for (const std::string& path : paths) {
    Timings timings = read_timings(path, device, precision);
    if (timings.of_other_devices + timings.failed != 0) {
      fmt::print(stderr, "gemmsmith: {}: left out {} rows of other devices and {} without a time\n", path,
                 timings.of_other_devices, timings.failed);
    }
    named.names.push_back(std::filesystem::path(path).filename());
    named.sets.push_back(std::move(timings.rows));
  }
  return named;
}

void time_device(const Device& device, Precision precision, NamedTimes& fitted, NamedTimes& held_out) {
  constexpr std::chrono::seconds kBudget{30};
  constexpr std::size_t kFewest = 6;
  fmt::print(stderr, "gemmsmith: timing {} for up to {} s\n", device.name, kBudget.count());
  const TimeSet times = measure_spread(device, precision, std::chrono::steady_clock::now() + kBudget);
  if (times.size() < kFewest)
    throw Error(
        fmt::format("only {} shapes were timed steadily, too few to fit; is the device busy?", times.size()));
  for (NamedTimes* named : {&fitted, &held_out}) {
    named->names.emplace_back("times taken on the device");
    named->sets.emplace_back();
  }
  for (std::size_t index = 0; index < times.size(); ++index) {
    (index % 3 == 2 ? held_out : fitted).sets.back().push_back(times[index]);
  }
}

void add_scores(io::Sheet& sheet, const NamedTimes& named, const std::string& use,
                const model::Profile& before, const model::Profile& after) {
  for (std::size_t index = 0; index < named.sets.size(); ++index) {
    const Score fitted = score(after, named.sets[index]);
    sheet.push_back(
        {{"times", named.names[index]},
         {"use", use},
         {"rows", fitted.rows},
         {"percent_before", 100 * score(before, named.sets[index]).error},
         {"percent", 100 * fitted.error},
         {"decode_rows", fitted.decode_rows},
         {"decode_percent", fitted.decode_rows != 0 ? io::Cell(100 * fitted.decode_error) : io::Cell()}});
  }
}

void warn_of_poor_fit(const model::Profile& profile, const NamedTimes& fitted) {
  constexpr double kPoor = 0.25;
  for (std::size_t index = 0; index < fitted.sets.size(); ++index) {
    if (score(profile, fitted.sets[index]).error <= kPoor) continue;
    fmt::print(stderr, "gemmsmith: the profile fits {} poorly; was the device busy, or is --dtype wrong?\n",
               fitted.names[index]);
  }
}

}  // namespace gemmsmith::calibrate
