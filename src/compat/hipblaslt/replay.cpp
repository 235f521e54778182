#include "compat/hipblaslt/replay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "compat/hipblaslt/tuning_file.hpp"
#include "gemmsmith/error.hpp"
#include "measure/clock.hpp"
#include "measure/fixture.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith::hipblaslt {
namespace {

using io::Columns;
using Pairs = std::vector<reference::Checker::Pair>;

/// The release whose output we follow.
constexpr int kDialect = 100200;
constexpr std::int64_t kMostCopies = 4096;
constexpr double kMebibyte = 1 << 20;

std::string word_of(double number) { return fmt::format("{:g}", number); }
std::string rate_of(double amount, double us) { return word_of(us > 0 ? amount / us : 0); }
void append(Columns& columns, const Columns& more) {
  columns.insert(columns.end(), more.begin(), more.end());
}

double norm_error(const Pairs& pairs) {
  double error = 0;
  double size = 0;
  for (const auto [found, exact] : pairs) {
    if (!std::isfinite(exact)) continue;
    error += (found - exact) * (found - exact);
    size += exact * exact;
  }
  return std::sqrt(size > 0 ? error / size : error);
}

/// The first passing pair of decades. hipblaslt-bench gives up at an atol of 0.1, which is too little for
/// large sums that are right.
Columns tolerances(const Pairs& pairs, bool passed) {
  for (int atol = -5; passed && atol <= 38; ++atol) {
    for (int rtol = -5; rtol <= -1; ++rtol) {
      const double absolute = std::pow(10, atol);
      const double relative = std::pow(10, rtol);
      const auto is_close = [&](const auto& pair) {
        return !std::isfinite(pair.exact) ||
               std::abs(pair.found - pair.exact) <= absolute + relative * std::abs(pair.exact);
      };
      if (std::ranges::all_of(pairs, is_close))
        return {{"atol", word_of(absolute)}, {"rtol", word_of(relative)}};
    }
  }
  const char* const word = passed ? "inf" : "failed";
  return {{"atol", word}, {"rtol", word}};
}

struct Block {
  std::size_t position = 0;
  Solution solution;
  double us = 0;
  Columns check = {};
};

class Player {
 public:
  Player(const Replay& request, measure::Testbed& testbed)
      : request_(request), testbed_(testbed), problem_(request.call.problem()) {}

  ReplayOutcome play() {
    const std::vector<Solution> all = solutions();
    const std::vector<Plan> plans = choose(all);
    if (plans.empty()) {
      fmt::print(stderr, "error: NO solution found! None of the {} for this problem fits the flags\n",
                 all.size());
      return {.has_failures = true};
    }
    fixture_.emplace(testbed_, problem_,
                     measure::FixtureOptions{.scalars = request_.scalars,
                                             .for_timing = true,
                                             .copies = rotating_copies(),
                                             .in_place = request_.in_place});
    fmt::print("Is supported {0} / Total solutions: {0}\n", plans.size());

    ReplayOutcome outcome;
    std::optional<Block> best;
    for (std::size_t position = 0; position < plans.size(); ++position) {
      try {
        const std::optional<Block> block = measure(plans[position], position);
        if (!block) continue;
        print(*block, request_.tuning && plans.size() == 1);
        const bool is_wrong = io::value_in(block->check, "atol") == "failed";
        outcome.has_failures |= is_wrong;
        if (!is_wrong && (!best || block->us < best->us)) best = block;
      } catch (const Error& error) {
        if (testbed_.is_broken()) throw;
        fmt::print(stderr, "error: {}: {}\n", plans[position].solution().name(), error.what());
        outcome.has_failures = true;
      }
    }
    if (!best) return outcome;
    if (plans.size() > 1) {
      fmt::print("Winner: \n");
      print(*best, request_.tuning);
    }
    outcome.winner = timing_columns(*best);
    append(*outcome.winner, own_solution_columns(problem_, best->solution.name(), testbed_.device()));
    return outcome;
  }

 private:
  /// What a program would get comes first, be it a table's choice or the model's.
  [[nodiscard]] std::vector<Solution> solutions() const {
    std::vector<Solution> all{Plan(problem_, testbed_.device()).solution()};
    std::set<std::int64_t> indices{solution_index(all.front().name())};
    for (const Candidate& candidate : candidates(problem_, testbed_.device())) {
      if (indices.insert(solution_index(candidate.solution.name())).second) all.push_back(candidate.solution);
    }
    return all;
  }

  [[nodiscard]] std::vector<Plan> choose(const std::vector<Solution>& all) const {
    const auto has_knob = [](const Solution& solution, std::string_view knob, int wanted) {
      return wanted == 0 || solution.knob(knob, 1) == wanted;
    };
    std::vector<Plan> plans;
    for (const Solution& solution : all) {
      if (std::ssize(plans) == request_.requested) break;
      if (request_.index && solution_index(solution.name()) != request_.index) continue;
      if (!has_knob(solution, "splitk", request_.split_k) || !has_knob(solution, "group", request_.group))
        continue;
      const Plan plan(problem_, testbed_.device(), {.solution = solution});
      const auto scratch = static_cast<std::int64_t>(plan.workspace_bytes() - kWorkspaceCounterBytes);
      if (scratch <= request_.workspace_bytes.value_or(INT64_MAX)) plans.push_back(plan);
    }
    return plans;
  }

  [[nodiscard]] std::size_t rotating_copies() const {
    const double bytes = std::max(1.0, request_.call.bytes());
    const auto free_bytes = static_cast<double>(testbed_.platform().free_bytes());
    if (bytes > free_bytes)
      throw Error(
          fmt::format("the operands need {:.1f} GB, but {:.1f} GB are free", bytes / 1e9, free_bytes / 1e9));
    if (request_.rotating_mib == 0) return 1;
    const std::int64_t most = std::max(request_.cold_iterations, request_.iterations);
    const double wanted = std::ceil(static_cast<double>(request_.rotating_mib) * kMebibyte / bytes);
    const auto copies = static_cast<std::size_t>(std::max(
        1.0, std::min({wanted, static_cast<double>(std::min(most, kMostCopies)), free_bytes / 2 / bytes})));
    fmt::print(
        "Rotating buffer {} MiB. Needed Size: {:.0f} MiB. Needed block count: {} (Capped to max iters: {})\n",
        request_.rotating_mib, std::floor(bytes / kMebibyte), copies, most);
    return copies;
  }

  /// The time of all the launches, in microseconds. A long run replays one recording many times.
  double run(const Plan& plan, std::int64_t launches) {
    void* const workspace = testbed_.workspace(plan.workspace_bytes());
    double us = 0;
    while (launches > 0) {
      const std::int64_t length = std::min(launches, kMostCopies);
      const auto recording = testbed_.platform().record([&](Stream stream) {
        for (std::int64_t i = 0; i < length; ++i)
          plan.launch(fixture_->operands(testbed_.next_copy()), fixture_->scalars(), workspace, stream);
      });
      for (; launches >= length; launches -= length) us += recording->replay();
    }
    return us;
  }

  /// Returns nothing for a solution that is skipped as slow.
  std::optional<Block> measure(const Plan& plan, std::size_t position) {
    // Loads the kernel, and meets its errors outside a capture.
    if (testbed_.is_gpu()) fixture_->run(plan);
    const double warm_up_us = run(plan, request_.cold_iterations);
    best_warm_up_us_ = std::min(best_warm_up_us_, warm_up_us);
    if (warm_up_us * request_.skip_ratio > best_warm_up_us_) {
      fmt::print("Skip solution: {} (best warm-up = {:.2f} us , warm-up = {:.2f} us, skip ratio = {:.2f})\n",
                 position, best_warm_up_us_, warm_up_us, request_.skip_ratio);
      return std::nullopt;
    }
    const double us = run(plan, request_.iterations) / static_cast<double>(request_.iterations);
    return Block{position, plan.solution(), us, request_.verify ? check(plan) : Columns{}};
  }

  Columns check(const Plan& plan) {
    const double start = measure::seconds_now();
    const reference::Checker& checker = fixture_->checker();
    if (oracle_us_ == 0) oracle_us_ = 1e6 * (measure::seconds_now() - start);
    const measure::Verdict verdict = fixture_->check(plan);
    if (!verdict.passed) fmt::print(stderr, "error: {}: {}\n", plan.solution().name(), verdict.reason);
    const std::string output = fixture_->output();
    const Pairs pairs = checker.pairs(reinterpret_cast<const std::byte*>(output.data()));
    const double oracle_flops = 2 * static_cast<double>(checker.elements()) * static_cast<double>(problem_.k);
    Columns columns{{"CPU-Gflops", rate_of(oracle_flops / 1e3, oracle_us_)},
                    {"CPU-us", word_of(oracle_us_)},
                    {"norm_error", word_of(norm_error(pairs))}};
    append(columns, tolerances(pairs, verdict.passed));
    return columns;
  }

  [[nodiscard]] Columns timing_columns(const Block& block) const {
    Columns columns = request_.call.columns();
    if (request_.split_k > 0) columns.emplace_back("splitK", std::to_string(request_.split_k));
    if (request_.group > 0) columns.emplace_back("wgm", std::to_string(request_.group));
    append(columns, {{"rotating_buffer", std::to_string(request_.rotating_mib)},
                     {"flush", request_.flush ? "1" : "0"},
                     {"use_gpu_timer", request_.gpu_timer ? "1" : "0"},
                     {"hipblaslt-Gflops", rate_of(request_.call.flops() / 1e3, block.us)},
                     {"hipblaslt-GB/s", rate_of(request_.call.bytes() * 1e6 / 0x1p30, block.us)},
                     {"us", word_of(block.us)}});
    return columns;
  }

  void print(const Block& block, bool with_index) const {
    const std::string name = block.solution.name();
    Columns columns;
    if (request_.function_name) columns.emplace_back("function", "matmul");
    append(columns, timing_columns(block));
    append(columns, block.check);
    if (with_index) columns.emplace_back("solution_index", std::to_string(solution_index(name)));
    fmt::print("[{}]:{}\n    {}\n", block.position, io::header_line(columns), io::value_line(columns));
    if (request_.kernel_info) {
      fmt::print("    --Solution index: {}\n    --Solution name:  {}\n    --kernel name:    {}.{}\n",
                 solution_index(name), name, block.solution.backend, block.solution.kernel);
    }
    std::fflush(stdout);
  }

  const Replay& request_;
  measure::Testbed& testbed_;
  Problem problem_;
  std::optional<measure::Fixture> fixture_;
  double best_warm_up_us_ = HUGE_VAL;
  double oracle_us_ = 0;
};

}  // namespace

ReplayOutcome replay(const Replay& request, measure::Testbed& testbed) {
  return Player(request, testbed).play();
}

void print_banner(const Device& device, int device_id, std::size_t device_count) {
  fmt::print("hipBLASLt version: {}\nhipBLASLt git version: {}\n", kDialect, kOwnRevision);
  fmt::print("Query device success: there are {} devices. (Target device ID is {})\n", device_count,
             device_id);
  fmt::print("Device ID {} : {} {}\n", device_id, device.name, device.arch);
  fmt::print("with {:.1f} GB memory, max. SCLK {:.0f} MHz\n", static_cast<double>(device.memory_bytes) / 1e9,
             1e3 * device.clock_ghz);
  fmt::print("computeUnits {}, sharedMemPerBlock {:.1f} KB\n\n", device.compute_units,
             static_cast<double>(device.l1_bytes) / 1e3);
}

}  // namespace gemmsmith::hipblaslt
