// What choosing a solution costs the host: gemmsmith-selection-bench [DEVICE [DTYPE...]]
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <random>

#include "backends/cuda/candidates.hpp"
#include "io/sheet.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/platforms.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith {
namespace {

/// Half of them are decode shapes.
std::vector<Problem> distinct_problems(Precision precision) {
  constexpr int kCount = 500;
  std::mt19937 random(0);
  std::vector<Problem> problems;
  for (int index = 0; index < kCount; ++index) {
    const std::int64_t m = 1 + random() % (index % 2 == 0 ? 127 : 8192);
    problems.push_back(make_problem(m, 1024 + 64 * index, 256 * (4 + random() % 60), precision));
  }
  return problems;
}

/// The median, over several passes, of the mean time of one call.
template <typename Call>
double nanoseconds(const std::vector<Problem>& problems, const Call& call) {
  std::vector<double> passes(15);
  for (double& pass : passes) {
    const auto start = std::chrono::steady_clock::now();
    for (const Problem& problem : problems) call(problem);
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    pass = taken.count() / static_cast<double>(problems.size());
  }
  std::ranges::sort(passes);
  return passes[passes.size() / 2];
}

/// For an NVIDIA card's profile, only the choice can be timed.
io::Record time_selection(const Target& target, Precision precision) {
  const std::vector<Problem> problems = distinct_problems(precision);
  const Device& device = target.profile.device;
  const auto choose = [&](const Problem& each) {
    return device.kind == DeviceKind::cuda ? cuda::own_best(each, device, target.profile.hopper)
                                           : platform_of(device).backends().front()->best(each, device);
  };
  io::Record times = {{"dtype", std::string(name_of(precision))},
                      {"choose_us", 1e-3 * nanoseconds(problems, choose)}};
  if (target.present == nullptr) return times;
  PlanCache cache(4 * problems.size());
  times.emplace_back("new_plan_us",
                     1e-3 * nanoseconds(problems, [&](const Problem& each) { (void)Plan(each, device); }));
  times.emplace_back("cached_ns",
                     nanoseconds(problems, [&](const Problem& each) { cache.get(each, device); }));
  return times;
}

}  // namespace
}  // namespace gemmsmith

int main(int argc, char** argv) try {
  using namespace gemmsmith;
  const Target target = find_target(argc > 1 ? argv[1] : "auto");
  std::vector<std::string> dtypes = {"bf16", "fp8_block", "int8"};
  if (argc > 2) dtypes.assign(argv + 2, argv + argc);
  io::Sheet sheet;
  for (const std::string& dtype : dtypes) sheet.push_back(time_selection(target, parse_precision(dtype)));
  fmt::print("{}\n{}", target.profile.device.name,
             io::to_text(sheet, {"dtype", "choose_us", "new_plan_us", "cached_ns"}));
} catch (const std::exception& error) {
  fmt::print(stderr, "gemmsmith-selection-bench: {}\n", error.what());
  return 1;
}
