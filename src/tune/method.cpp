#include "tune/method.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/files.hpp"
#include "runtime/call_record.hpp"
#include "runtime/environment.hpp"
#include "runtime/selection.hpp"
#include "tune/shard.hpp"
#include "tune/worker_process.hpp"

namespace gemmsmith::tune {

std::string Method::describe(const Device& device) const {
  return fmt::format(
      "build={} device={} vendor={} top={} rounds={} round_us={} iters={} cold_iters={} pinned={} "
      "spaced={} library={}",
      digest_of(read_file("/proc/self/exe", SIZE_MAX)), device.kind == DeviceKind::cpu ? "cpu" : "gpu",
      environment::vendor(), top, rounds, round_us, launches.value_or(-1), cold_launches.value_or(-1),
      pins_clocks, spaced, library);
}

measure::ArenaOptions Method::arena_options() const {
  return {.spacer = spaced,
          .round_us = round_us,
          .launches = launches.value_or(0),
          .cold_launches = cold_launches.value_or(0)};
}

double Method::timeout_seconds(std::optional<double> requested) const {
  const double for_rounds = 3e-5 * round_us * static_cast<double>(rounds);
  if (requested) return *requested + for_rounds;
  return WorkerOptions{}.timeout_seconds + for_rounds +
         static_cast<double>(launches.value_or(0) + cold_launches.value_or(0));
}

bool comes_from_cublas_program(const workload::Workload& workload) {
  return std::ranges::any_of(workload.entries(), [](const workload::Workload::Entry& entry) {
    return std::ranges::any_of(entry.served,
                               [](const auto& each) { return each.first.solution == kVendorsChoice; });
  });
}

}  // namespace gemmsmith::tune
