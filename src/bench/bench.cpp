#include "bench/bench.hpp"

#include <algorithm>
#include <cmath>
#include <list>
#include <utility>

#include "bench/peer.hpp"
#include "core/refuse.hpp"
#include "measure/roofline.hpp"
#include "measure/timer.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::bench {
namespace {

/// Picking needs less care than reporting, and a launch that takes long has little noise.
constexpr measure::TimerOptions kFirstPass{.rounds = 3, .round_us = 500};
constexpr measure::TimerOptions kFirstPassOfLongLaunches{.rounds = 1};
constexpr double kLongLaunchUs = 50'000;
/// Beyond this a kernel hides the host's time anyway.
constexpr double kLongestLaunchForHostTimeUs = 100;

/// Experts with interleaved rows get gpt-oss's activation, as it is the model that has them.
std::optional<Scalars> scalars_of(const Problem& problem) {
  const Experts& experts = problem.experts;
  if (!problem.routed() || !experts.interleaved || experts.activation != ExpertActivation::swiglu)
    return std::nullopt;
  return Scalars{.gate_slope = 1.702F, .gate_limit = 7, .up_offset = 1};
}

class Bench {
 public:
  Bench(measure::Testbed& testbed, const BenchOptions& options, BenchResult& result)
      : testbed_(testbed), options_(options), result_(result), problem_(result.problem) {}

  void run() {
    measure::Fixture& fixture = fixture_for(problem_);
    result_.limit_us = limit_us(testbed_.device(), fixture);
    enter_own(Column::tuned, fixture, problem_);
    if (!is_brief()) enter_with_promises(fixture);
    if (options_.peers && !problem_.grouped()) enter_peer(fixture);

    time_first_pass();
    if (options_.thorough_check) {
      for (std::size_t i = 0; i < candidates_.size(); ++i) is_fit(i);
    }
    const Finalists finalists = pick_finalists();
    for (const BenchCandidate& candidate : candidates_) {
      if (candidate.column == Column::tuned) result_.own_candidates.push_back(candidate.measurement);
      if (candidate.column == Column::peer_best) result_.peer_candidates.push_back(candidate.measurement);
    }
    time_second_pass(finalists);
  }

 private:
  /// Stands beside the plan with the same index.
  struct BenchCandidate {
    Column column;
    Measurement measurement;
    bool checked = false;
  };
  using Finalists = std::map<Column, std::size_t>;

  /// Another set of all experts' weights may not fit in memory.
  [[nodiscard]] bool is_brief() const { return options_.brief || problem_.grouped(); }

  measure::Fixture& fixture_for(const Problem& problem) {
    return fixtures_.emplace_back(
        testbed_, problem,
        measure::FixtureOptions{.scalars = scalars_of(problem),
                                .for_timing = true,
                                .oracle_work = options_.thorough_check ? std::int64_t{1} << 32 : 0,
                                .routing = options_.routing});
  }

  void complain(Column column, const Solution& solution, const std::string& reason) {
    (column < Column::peer_default ? result_.faults : result_.notes)
        .push_back(fmt::format("{} ({}): {}", solution.name(), name_of(column), reason));
    if (testbed_.is_broken()) throw Error("the device is of no use after " + solution.name());
  }

  void enter(Column column, measure::Fixture& fixture, const Problem& problem, const Candidate& candidate,
             const std::function<void(Stream)>& follower = nullptr) {
    try {
      timed_plans_.push_back(
          {&fixture, Plan(problem, testbed_.device(), {.solution = candidate.solution}), follower});
      candidates_.push_back({column,
                             {.solution = candidate.solution,
                              .predicted_us = candidate.predicted_us,
                              .stream_k = candidate.stream_k}});
    } catch (const Unsupported& error) {
      complain(column, candidate.solution, error.what());
    }
  }

  void enter_own(Column column, measure::Fixture& fixture, const Problem& problem) {
    std::vector<Candidate> own = candidates(problem, testbed_.device(), {.vendor = false});
    std::erase_if(own,
                  [&](const Candidate& each) { return !each.solution.kernel.starts_with(options_.kernels); });
    if (own.empty() && column == Column::tuned)
      throw Unsupported(fmt::format("no candidate's kernel starts with {}", excerpt(options_.kernels)));
    if (options_.solution) {
      const auto listed = std::ranges::find(own, *options_.solution, &Candidate::solution);
      enter(column, fixture, problem, listed != own.end() ? *listed : Candidate{*options_.solution});
      enter(Column::untuned, fixture, problem, own.at(0));
      return;
    }
    if (!options_.sweep || column != Column::tuned) own.resize(std::min(own.size(), options_.top));
    for (const Candidate& candidate : own) enter(column, fixture, problem, candidate);
  }

  void enter_with_promises(measure::Fixture& fixture) {
    if (options_.solution || problem_.b.order == Order::packed) return;
    Problem promised = problem_;
    promised.constant_weights = true;
    if (testbed_.is_gpu() && !problem_.constant_weights) enter_own(Column::constant, fixture, promised);
    promised = problem_;
    promised.numerics.batch_invariant = true;
    if (!problem_.numerics.batch_invariant) enter_own(Column::invariant, fixture, promised);
    promised = problem_;
    promised.b = {.type = problem_.b.type, .order = Order::packed, .batch_stride = problem_.b.batch_stride};
    enter_own(Column::packed, fixture_for(promised), promised);
  }

  void enter_peer(measure::Fixture& ours) {
    const std::optional<Peer> peer = find_peer(testbed_, problem_);
    if (!peer) {
      if (testbed_.is_gpu()) result_.notes.emplace_back("the vendor's library offers no kernel");
      return;
    }
    result_.notes = peer->notes;
    measure::Fixture& fixture = peer->problem == problem_ ? ours : fixture_for(peer->problem);
    const auto follower = testbed_.is_gpu() && problem_.gated() && peer->problem.d.type == problem_.d.type
                              ? gating_of(fixture)
                              : nullptr;
    for (const Candidate& candidate : peer->candidates)
      enter(Column::peer_best, fixture, peer->problem, candidate, follower);
  }

  std::function<void(Stream)> gating_of(const measure::Fixture& fixture) {
    const Problem& product = fixture.problem();
    const std::int64_t rows = product.batch * product.m;
    const std::int64_t columns = product.n / 2;
    const auto gated = testbed_.platform().allocate(bytes_of(product.d.type, rows * columns));
    return [&platform = testbed_.platform(), d = product.d, sums = fixture.operands().d, gated, rows,
            columns](Stream stream) {
      platform.silu_and_mul(d.type, rows, columns, sums, d.ld, gated.get(), columns, stream);
    };
  }

  void time_first_pass() {
    const std::vector<measure::Timing> timings = measure::time_in_turn(
        testbed_, timed_plans_, result_.limit_us > kLongLaunchUs ? kFirstPassOfLongLaunches : kFirstPass);
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      BenchCandidate& candidate = candidates_[i];
      candidate.measurement.timing = timings[i];
      if (!timings[i].error.empty())
        complain(candidate.column, candidate.measurement.solution, timings[i].error);
    }
  }

  /// A vendor's kernel that fails the check is still what its users get, so it stays, with a note.
  bool is_fit(std::size_t index) {
    BenchCandidate& candidate = candidates_[index];
    std::string& error = candidate.measurement.timing.error;
    if (error.empty() && !std::exchange(candidate.checked, true)) {
      const measure::Verdict verdict = timed_plans_[index].fixture->check(timed_plans_[index].plan);
      if (!verdict.passed) complain(candidate.column, candidate.measurement.solution, verdict.reason);
      if (candidate.column != Column::peer_best) error = verdict.reason;
    }
    return error.empty();
  }

  /// The candidates that compete for each column.
  [[nodiscard]] std::map<Column, std::vector<std::size_t>> fields() const {
    std::map<Column, std::vector<std::size_t>> all;
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      const Column column = candidates_[i].column;
      const std::size_t rank = all[column].size();
      all[column].push_back(i);
      if (column == Column::peer_best && rank == 0 && testbed_.is_gpu())
        all[Column::peer_default].push_back(i);
      for (const Column library : {Column::openblas, Column::onednn}) {
        if (candidates_[i].measurement.solution.backend == name_of(library)) all[library].push_back(i);
      }
      if (column != Column::tuned || options_.solution) continue;
      if (rank == 0) all[Column::untuned].push_back(i);
      if (options_.sweep && rank < options_.top) all[Column::top].push_back(i);
      if (options_.sweep && !candidates_[i].measurement.stream_k) all[Column::no_stream_k].push_back(i);
    }
    return all;
  }

  Finalists pick_finalists() {
    Finalists finalists;
    for (auto& [column, ranked] : fields()) {
      std::ranges::sort(ranked, {}, [&](std::size_t i) { return candidates_[i].measurement.timing.us; });
      const auto winner = std::ranges::find_if(ranked, [&](std::size_t i) { return is_fit(i); });
      if (winner != ranked.end()) finalists[column] = *winner;
    }
    if (finalists.contains(Column::tuned) && !candidates_[finalists[Column::tuned]].measurement.stream_k)
      finalists.erase(Column::no_stream_k);
    if (testbed_.is_gpu() && workload::band_of(problem_.m) == workload::Band::decode && !is_brief()) {
      if (finalists.contains(Column::tuned)) finalists[Column::spaced] = finalists[Column::tuned];
      if (finalists.contains(Column::peer_best))
        finalists[Column::peer_spaced] = finalists[Column::peer_best];
    }
    return finalists;
  }

  [[nodiscard]] measure::TimedPlan with_spacer(measure::TimedPlan timed_plan) const {
    timed_plan.follower = [first = timed_plan.follower,
                           spacer = measure::spacer_of(testbed_, Spacer::empty)](Stream stream) {
      if (first) first(stream);
      spacer(stream);
    };
    return timed_plan;
  }

  /// A candidate that wins several columns is timed once, so that noise does not tell them apart.
  void time_second_pass(const Finalists& finalists) {
    const auto run_of = [](Column column, std::size_t index) {
      return std::pair(index, column == Column::spaced || column == Column::peer_spaced);
    };
    std::map<std::pair<std::size_t, bool>, std::size_t> places;
    std::vector<measure::TimedPlan> timed_plans;
    for (const auto& [column, index] : finalists) {
      const auto run = run_of(column, index);
      if (places.emplace(run, timed_plans.size()).second)
        timed_plans.push_back(run.second ? with_spacer(timed_plans_[index]) : timed_plans_[index]);
    }
    const std::vector<measure::Timing> timings =
        measure::time_in_turn(testbed_, timed_plans, {.rounds = options_.rounds});
    for (const auto& [column, index] : finalists)
      report(column, index, timings[places[run_of(column, index)]]);
    // Both libraries were timed again, and the first pass may have ranked them wrongly.
    for (const Column library : {Column::openblas, Column::onednn}) {
      const Measurement* timed = result_.find(library);
      const Measurement* best = result_.find(Column::peer_best);
      if (timed != nullptr && best != nullptr && timed->timing.us < best->timing.us)
        result_.columns[Column::peer_best] = *timed;
    }
  }

  void report(Column column, std::size_t index, const measure::Timing& timing) {
    const Measurement& first = candidates_[index].measurement;
    if (!timing.error.empty()) return complain(column, first.solution, timing.error);
    result_.columns[column] = {first.solution, timing, first.predicted_us, first.stream_k};
    warn_if_too_fast(*timed_plans_[index].fixture, result_.columns[column]);
    if (column == Column::tuned) result_.repeat_difference = std::abs(first.timing.us / timing.us - 1);
    if (!testbed_.is_gpu() || timing.us > kLongestLaunchForHostTimeUs) return;
    if (column == Column::tuned) result_.host_us = measure::host_launch_us(testbed_, timed_plans_[index]);
    if (column == Column::peer_best)
      result_.peer_host_us = measure::host_launch_us(testbed_, timed_plans_[index]);
  }

  /// A CPU's bandwidth is only an estimate, so it proves nothing.
  void warn_if_too_fast(const measure::Fixture& fixture, const Measurement& measurement) {
    const double gbps = static_cast<double>(fixture.weight_bytes()) / measurement.timing.us / 1e3;
    if (!testbed_.is_gpu() || gbps <= testbed_.device().memory_gbps) return;
    result_.notes.push_back(
        fmt::format("warning: {} seems to read {:.0f} GB/s, more than the memory can deliver, so this "
                    "measurement is at fault",
                    measurement.solution.name(), gbps));
  }

  measure::Testbed& testbed_;
  const BenchOptions& options_;
  BenchResult& result_;
  const Problem& problem_;
  std::list<measure::Fixture> fixtures_;
  std::vector<measure::TimedPlan> timed_plans_;
  std::vector<BenchCandidate> candidates_;
};

}  // namespace

double limit_us(const Device& device, const measure::Fixture& fixture) {
  measure::Roofline roofline = measure::Roofline::of(device, fixture.problem());
  if (const std::optional<model::Profile> profile = profile_named(device.name)) {
    roofline.tflops *= profile->tiles.matrix_share;
    roofline.memory_gbps *= profile->tiles.memory_share;
  }
  return roofline.limit_us(measure::flops_of(fixture.problem(), fixture.load()),
                           static_cast<double>(fixture.weight_bytes()));
}

std::string_view name_of(Column column) {
  constexpr std::array kNames{"tuned",       "untuned",   "top",    "no_stream_k",  "constant",
                              "packed",      "invariant", "spaced", "peer_default", "peer_best",
                              "peer_spaced", "openblas",  "onednn"};
  return kNames.at(static_cast<std::size_t>(column));
}

BenchResult bench(measure::Testbed& testbed, const Problem& problem, const BenchOptions& options) {
  validate(problem);
  BenchResult result{.problem = problem, .routing = options.routing};
  try {
    Bench(testbed, options, result).run();
  } catch (const Error& error) {
    result.faults.emplace_back(error.what());
  }
  return result;
}

}  // namespace gemmsmith::bench
