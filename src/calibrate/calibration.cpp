#include "calibrate/calibration.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "core/refuse.hpp"
#include "measure/evidence.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::calibrate {
namespace {

using model::Profile;

constexpr std::int64_t kLastDecodeM = 32;
constexpr std::int64_t kLastMiddleM = 512;

double predicted_us(const Problem& problem, const Profile& profile) {
  if (model::predicts_tuned_library(profile))
    return model::least_tile_us(problem, profile.device, profile.tiles);
  return predict(problem, profile).at(0).predicted_us;
}

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// Each set's bands, thinned evenly so that a fit takes seconds.
std::vector<TimeSet> cells_of(std::span<const TimeSet> sets, std::size_t most_rows) {
  std::vector<TimeSet> cells;
  for (const TimeSet& set : sets) {
    std::array<TimeSet, 3> bands;
    for (const TimedProblem& row : set) {
      bands.at((row.problem.m > kLastDecodeM ? 1 : 0) + (row.problem.m > kLastMiddleM ? 1 : 0))
          .push_back(row);
    }
    for (const TimeSet& band : bands) {
      const std::size_t kept = std::min(most_rows, band.size());
      if (kept != 0) cells.emplace_back();
      for (std::size_t index = 0; index < kept; ++index)
        cells.back().push_back(band[index * band.size() / kept]);
    }
  }
  return cells;
}

/// In logarithms, so that twice too fast is as bad as twice too slow.
double mean_square_error(const Profile& profile, std::span<const TimeSet> cells) {
  double total = 0;
  for (const TimeSet& cell : cells) {
    for (const TimedProblem& row : cell) {
      total += std::pow(std::log(predicted_us(row.problem, profile) / row.us), 2) /
               static_cast<double>(cell.size());
    }
  }
  return total / static_cast<double>(cells.size());
}

/// Figures that the fit scales together.
struct Unknown {
  std::vector<std::pair<std::string, double*>> figures;
  double most = 1e6;
};

std::vector<Unknown> unknowns_of(Profile& profile) {
  model::TileFigures& tiles = profile.tiles;
  Device& device = profile.device;
  if (!model::predicts_tuned_library(profile)) {
    return {{{{"memory_gbps", &device.memory_gbps}}},
            {{{"clock_ghz", &device.clock_ghz},
              {"tflops_f64", &device.tflops_f64},
              {"tflops_f32", &device.tflops_f32},
              {"tflops_16bit", &device.tflops_16bit},
              {"tflops_8bit", &device.tflops_8bit}}}};
  }
  // From the same start whatever the profile held, so that the result follows from the times alone.
  tiles = {.matrix_share = 0.7, .memory_share = 0.7};
  return {{{{"matrix_share", &tiles.matrix_share}}, 1},
          {{{"memory_share", &tiles.memory_share}}, 1},
          {{{"launch_us", &tiles.launch_us}}},
          {{{"step_us", &tiles.step_us}}},
          {{{"split_us", &tiles.split_us}}},
          {{{"load_bytes_per_clock", &tiles.load_bytes_per_clock}}},
          {{{"store_bytes_per_clock", &tiles.store_bytes_per_clock}}}};
}

/// A compass search over factors: predictions jump where waves and choices change, so they have no gradient.
void minimise(std::span<const Unknown> unknowns, const std::function<double()>& error) {
  // Holds a figure on which the times say nothing near its start.
  constexpr double kPull = 2e-5;
  std::vector<double> shifts(unknowns.size());
  const auto shift = [&](std::size_t index, double step) {
    shifts[index] += step;
    for (const auto& figure : unknowns[index].figures) *figure.second *= std::exp(step);
  };
  const auto loss = [&] {
    double total = error();
    for (const double each : shifts) total += kPull * each * each;
    return total;
  };
  double least = loss();
  const auto try_step = [&](std::size_t index, double step) {
    shift(index, step);
    const double trial = *unknowns[index].figures.front().second <= unknowns[index].most ? loss() : least;
    const bool better = trial < least * (1 - 1e-6);
    if (better) least = trial;
    if (!better) shift(index, -step);
    return better;
  };
  for (double step = 0.25; step > 0.005;) {
    bool moved = false;
    for (std::size_t index = 0; index < unknowns.size(); ++index)
      moved |= try_step(index, step) || try_step(index, -step);
    if (!moved) step /= 2;
  }
}

}  // namespace

Score score(const Profile& profile, const TimeSet& times) {
  std::vector<double> all;
  std::vector<double> decode;
  for (const TimedProblem& row : times) {
    all.push_back(std::abs(predicted_us(row.problem, profile) / row.us - 1));
    if (row.problem.m <= kLastDecodeM) decode.push_back(all.back());
  }
  return {std::ssize(all), median(all), std::ssize(decode), median(decode)};
}

Profile fit(Profile profile, std::span<const TimeSet> sets) {
  constexpr std::size_t kMostRowsInCell = 100;
  const std::vector<TimeSet> cells = cells_of(sets, kMostRowsInCell);
  if (cells.empty()) refuse("there are no times to fit");
  const std::vector<Unknown> unknowns = unknowns_of(profile);
  minimise(unknowns, [&] { return mean_square_error(profile, cells); });
  for (const Unknown& unknown : unknowns) {
    for (const auto& [name, value] : unknown.figures) {
      *value = std::stod(fmt::format("{:.4g}", *value));
      profile.origins[name] = model::Origin::fitted;
    }
  }
  return profile;
}

TimeSet measure_spread(const Device& device, Precision precision, measure::Deadline deadline) {
  constexpr int kRounds = 7;
  const std::int64_t unit = device.kind == DeviceKind::cpu ? 256 : 1024;
  const measure::ArenaFactory factory(device);
  TimeSet times;
  for (const auto& [n, k] : {std::pair{4, 4}, {12, 5}, {3, 9}, {7, 2}, {20, 6}, {5, 16}}) {
    for (const std::int64_t m : {std::int64_t{1}, std::int64_t{16}, unit / 8 + 32, unit / 2, 3 * unit}) {
      if (std::chrono::steady_clock::now() >= deadline) return times;
      const Problem problem = make_problem(m, n * unit, k * unit, precision);
      const std::unique_ptr<measure::Arena> arena = factory.open(problem, {.vendor = false});
      arena->set_deadline(deadline);
      const measure::Timing timing = arena->time(std::array{arena->baseline()}, kRounds).front();
      if (timing.error == measure::kNotReached || !measure::is_steady(timing)) continue;
      if (!timing.error.empty()) throw Error(fmt::format("{}: {}", to_string(problem), timing.error));
      times.push_back({problem, timing.us});
    }
  }
  return times;
}

}  // namespace gemmsmith::calibrate
