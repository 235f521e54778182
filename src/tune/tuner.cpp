#include "tune/tuner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <map>
#include <mutex>
#include <thread>

#include "gemmsmith/error.hpp"
#include "io/problem_cells.hpp"
#include "tune/agenda.hpp"

namespace gemmsmith::tune {
namespace {

/// The part of a budget that is handed out. The rest covers searches that run over.
constexpr double kPlannedShare = 0.92;
/// A long run writes its files about this often, so that they can be used before it ends.
constexpr double kPublishingSeconds = 60;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string outcome_text(const measure::Result& result) {
  if (!result.ok()) return "failed: " + result.failure;
  std::string text = fmt::format("{} -> {} us ({:.2f}x)", io::to_text(result.baseline.us),
                                 io::to_text(result.tuned.us), result.baseline.us / result.tuned.us);
  if (result.own && result.vendor)
    text += fmt::format(", ours {:.2f}x the vendor's best", result.vendor.us / result.own.us);
  return result.is_steady() ? text : text + ", unsteady";
}

/// A result that was found under a smaller budget than this run's is measured again. So is a failure, and
/// an unsteady result, unless the run asks for too few rounds to hope for better.
void drop_finished(std::vector<workload::Job>& jobs, const JournalContents& journals, const JobList& list,
                   const TuneOptions& options) {
  const bool is_rough = options.search.rounds.value_or(measure::kLeastRounds) < measure::kLeastRounds;
  std::set<Problem> finished;
  for (const measure::Result& result : journals.results) {
    const bool had_the_time = result.budget == 0 || (options.budget && *options.budget <= result.budget);
    const bool is_alike =
        result.method == list.method && result.device == list.device && result.conditions == list.conditions;
    if (result.ok() && is_alike && had_the_time && (is_rough || result.is_steady()))
      finished.insert(result.problem);
  }
  std::erase_if(jobs, [&](const workload::Job& job) { return finished.contains(job.problem); });
}

class Run {
 public:
  Run(const std::vector<workload::Job>& jobs, const JobList& list, const Folder& folder,
      JournalWriter& journal, const TuneOptions& options, double started_at)
      : list_(list),
        folder_(folder),
        journal_(journal),
        options_(options),
        started_at_(started_at),
        jobs_(jobs.size()),
        agenda_(jobs, options.devices.front(), planned_seconds_left()) {
    if (options.tune_outside) agenda_.put_heaviest_first();
  }

  /// Returns what stopped a device, if none of them could go on to the end.
  std::exception_ptr run() {
    std::vector<std::exception_ptr> errors(options_.devices.size());
    std::vector<std::thread> threads;
    for (std::size_t i = 0; i < errors.size(); ++i) {
      threads.emplace_back([this, &device = options_.devices[i], &error = errors[i]] {
        try {
          work_on(device);
        } catch (const std::exception& cause) {
          error = std::current_exception();
          const std::scoped_lock lock(mutex_);
          options_.say(fmt::format("warning: {} has stopped: {}", id_of(device), cause.what()));
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    return std::ranges::count(errors, nullptr) == 0 ? errors.front() : nullptr;
  }

 private:
  [[nodiscard]] double workers() const { return static_cast<double>(options_.devices.size()); }
  [[nodiscard]] double elapsed() const { return measure::seconds_now() - options_.start; }

  [[nodiscard]] std::optional<double> planned_seconds_left() const {
    if (!options_.budget) return std::nullopt;
    return std::max(0.0, *options_.budget - elapsed()) * kPlannedShare * workers();
  }

  std::optional<Assignment> next_assignment() {
    const std::scoped_lock lock(mutex_);
    return agenda_.next(planned_seconds_left());
  }

  void work_on(const Device& device) {
    const auto should_stop = [this] {
      return options_.is_interrupted() || (options_.budget && elapsed() > *options_.budget);
    };
    try {
      if (!options_.tune_outside) return work_through_worker(device, should_stop);
      while (const std::optional<Assignment> assignment = next_assignment())
        record(*assignment, measure(device, *assignment,
                                    [&] { return options_.tune_outside(device, *assignment, should_stop); }));
    } catch (const io::Stopped&) {
      return;
    }
  }

  void work_through_worker(const Device& device, const std::function<bool()>& should_stop) {
    WorkerProcess worker(
        {options_.worker_body ? options_.worker_body(device) : worker_program(device, options_.arena),
         options_.timeout_seconds, should_stop});
    if (const std::string signs = worker.why_busy(); !signs.empty()) {
      const std::scoped_lock lock(mutex_);
      options_.say(fmt::format("warning: {} is busy, so timings may mislead: {}", id_of(device), signs));
    }
    std::map<std::string, std::string> winners;  // It holds the latest winner for each table key.
    while (const std::optional<Assignment> assignment = next_assignment()) {
      std::string& winner = winners[table_key(assignment->job.problem)];
      const measure::Result result =
          measure(device, *assignment, [&] { return search_with(worker, *assignment, winner); });
      winner = result.own.solution;
      record(*assignment, result);
    }
  }

  measure::Result search_with(WorkerProcess& worker, const Assignment& assignment,
                              const std::string& hint) const {
    const double start = measure::seconds_now();
    const std::unique_ptr<measure::Arena> arena = worker.open(assignment.job.problem);
    SearchOptions settings = options_.search;
    settings.seconds = assignment.seconds - (measure::seconds_now() - start);
    settings.hint = hint;
    settings.strict = options_.budget.has_value();
    if (settings.strict)
      settings.seconds = std::min(settings.seconds, (*options_.budget - elapsed()) * kPlannedShare);
    return search(*arena, assignment.job.problem, settings);
  }

  measure::Result measure(const Device& device, const Assignment& assignment,
                          const std::function<measure::Result()>& find) const {
    const Problem& problem = assignment.job.problem;
    const double start = measure::seconds_now();
    measure::Result result{.problem = problem};
    try {
      result = find();
    } catch (const Error& error) {
      result.failure = error.what();
    }
    result.device = device.name;
    result.roofline = measure::Roofline::of(device, problem);
    result.method = list_.method;
    result.conditions = list_.conditions;
    result.budget = options_.budget.value_or(0);
    result.seconds = measure::seconds_now() - start;
    result.finished_at = seconds_since_1970();
    return result;
  }

  void record(const Assignment& assignment, const measure::Result& result) {
    const std::scoped_lock lock(mutex_);
    journal_.append(result);
    agenda_.learn_from(assignment, result);
    if (elapsed() > next_publishing_) {
      const double start = elapsed();
      static_cast<void>(folder_.publish(list_, started_at_));
      next_publishing_ = elapsed() + std::max(kPublishingSeconds, 50 * (elapsed() - start));
    }
    double left = agenda_.seconds_to_go() / workers();
    if (options_.budget) left = std::min(left, std::max(0.0, *options_.budget - elapsed()));
    options_.say(fmt::format("[{}/{}, {} left] {}: {}", ++done_, jobs_, duration_text(left),
                             io::label_of(result.problem), outcome_text(result)));
  }

  const JobList& list_;
  const Folder& folder_;
  JournalWriter& journal_;
  const TuneOptions& options_;
  double started_at_;
  std::size_t jobs_;
  std::size_t done_ = 0;
  double next_publishing_ = kPublishingSeconds;
  std::mutex mutex_;
  Agenda agenda_;
};

}  // namespace

report::Analysis tune(const JobList& list, const Folder& folder, const TuneOptions& options) {
  const double started_at = seconds_since_1970();
  const Shard& shard = options.shard;
  JournalWriter journal(folder.journal(shard));
  std::vector<workload::Job> jobs = jobs_of(shard, list.jobs, options.devices.front().kind);
  const std::size_t assigned = jobs.size();
  drop_finished(jobs, folder.read_journals(), list, options);
  folder.begin(list);

  std::string plan = fmt::format("tuning {} problems on {}", jobs.size(), list.device);
  if (options.devices.size() > 1) plan += fmt::format(" ({} of them)", options.devices.size());
  if (shard.count > 1)
    plan += fmt::format(", as shard {}/{} of {} problems", shard.index, shard.count, list.jobs.size());
  if (jobs.size() < assigned) plan += fmt::format("; resuming, with {} already done", assigned - jobs.size());
  options.say(plan);

  const std::exception_ptr error =
      jobs.empty() ? nullptr : Run(jobs, list, folder, journal, options, started_at).run();
  if (shard.count > 1 && !error && !options.is_interrupted())
    journal.append_finished_shard(shard_label(shard, list.jobs));
  report::Analysis analysis = folder.publish(list, started_at);
  if (error) std::rethrow_exception(error);
  return analysis;
}

}  // namespace gemmsmith::tune
