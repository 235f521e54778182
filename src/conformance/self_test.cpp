#include "conformance/self_test.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "backends/hip/runtime.hpp"
#include "conformance/runner.hpp"

namespace gemmsmith::conformance {
namespace {

constexpr std::int64_t kChecksBetweenNews = 2000;

/// A long sweep may be cut short, so it says as it goes what it has found.
std::int64_t sweep_with_news(Runner& runner, std::int64_t checks, const Say& say) {
  std::int64_t cases = 0;
  for (std::size_t told = 0; runner.all_checks() < checks && !runner.gave_up();) {
    cases += runner.sweep(std::min(kChecksBetweenNews, checks - runner.all_checks()));
    for (const Failure& failure : std::span(runner.failures()).subspan(told))
      say(fmt::format("{} fails on {}\n  {}", failure.step, failure.test, failure.fault));
    told = runner.failures().size();
    say(fmt::format("{} checks of {} problems, {} failures", runner.all_checks(), cases, told));
  }
  return cases;
}

}  // namespace

Report self_test(const Device& device, const SelfTest& chosen, const io::Record& about, const Say& say) {
  Report report{.summary = about};
  if (device.kind == DeviceKind::hip) {
    const auto [major, minor] = hip::runtime_version();
    report.summary.emplace_back("hip_runtime", fmt::format("{}.{}", major, minor));
  }
  measure::Testbed testbed(device);
  std::map<std::string, std::int64_t> checks_by_kernel;
  // `body` returns the number of cases.
  const auto run = [&](const std::string& name, const std::function<std::int64_t(Runner&)>& body) {
    say(fmt::format("testing {} on {}", name, id_of(device)));
    Runner runner(testbed, chosen.seed, testbed.is_gpu());
    const std::int64_t cases = body(runner);
    for (const auto& [kernel, count] : runner.checks()) checks_by_kernel[kernel] += count;
    for (const Failure& failure : runner.failures())
      report.failures.push_back(
          {{"suite", name}, {"case", failure.test}, {"step", failure.step}, {"fault", failure.fault}});
    const char* const failed = runner.gave_up() ? "failed, and stopped early" : "failed";
    report.suites.push_back({{"suite", name},
                             {"cases", cases},
                             {"checks", runner.all_checks()},
                             {"failures", std::ssize(runner.failures())},
                             {"result", std::string(runner.failures().empty() ? "passed" : failed)}});
  };
  for (const Suite& suite : chosen.suites) {
    run(std::string(suite.name), [&](Runner& runner) {
      const std::vector<Case> cases = suite.cases(testbed.is_gpu(), chosen.seed);
      for (const Case& test : cases) runner.run(test);
      return std::ssize(cases);
    });
  }
  if (chosen.sweep_checks > 0)
    run("sweep", [&](Runner& runner) { return sweep_with_news(runner, chosen.sweep_checks, say); });
  for (const auto& [kernel, count] : checks_by_kernel)
    report.kernels.push_back({{"kernel", kernel}, {"checks", count}});
  report.passed = report.failures.empty();
  report.summary.emplace_back("seed", static_cast<std::int64_t>(chosen.seed));
  report.summary.emplace_back("passed", report.passed);
  return report;
}

std::string to_text(const Report& report) {
  std::string text;
  for (const auto& [name, cell] : report.summary) text += fmt::format("{:<14} {}\n", name, io::to_text(cell));
  text += '\n' + io::to_text(report.suites, {"suite", "cases", "checks", "failures", "result"});
  text += '\n' + io::to_text(report.kernels, {"kernel", "checks"});
  for (const io::Record& failure : report.failures) {
    text += '\n';
    for (const auto& [name, cell] : failure)
      text += fmt::format("{}: {}\n", name, std::get<std::string>(cell));
  }
  return text;
}

std::string to_json(const Report& report) {
  return io::to_json(report.summary,
                     {{"suites", report.suites}, {"kernels", report.kernels}, {"failures", report.failures}});
}

}  // namespace gemmsmith::conformance
