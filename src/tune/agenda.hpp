// Which job comes next, and how long it may take.
#pragma once

#include <optional>
#include <vector>

#include "gemmsmith/device.hpp"
#include "tune/job.hpp"
#include "tune/result.hpp"

namespace gemmsmith::tune {

/// The seconds that tuning a problem takes on a typical device of this kind. Every node gets the same figure.
double usual_seconds(const Problem& problem, DeviceKind kind);

struct Turn {
  Job job;
  double seconds = 0;
};

/// A job's weight is its calls times their predicted time, and its share of the tuning time grows with the
/// square root of that.
class Agenda {
 public:
  /// `budget` is in seconds of one worker. Without one, jobs with the same weights follow each other, so that
  /// their data is made once. With one, those come first that cover the most weight for their cost.
  Agenda(const std::vector<Job>& jobs, const Device& device, std::optional<double> budget);

  /// `seconds_left` is what remains of the budget. Jobs that cannot end within it are passed over.
  std::optional<Turn> next(std::optional<double> seconds_left);
  void learn_from(const Result& result);
  /// The seconds of one worker that the jobs not yet finished will take without a budget.
  [[nodiscard]] double seconds_to_go() const;

 private:
  struct Entry {
    Job job;
    double setup_seconds;
    double launch_seconds;
    double weight;
  };

  [[nodiscard]] double least_seconds(double setup_seconds, double launch_seconds) const;
  [[nodiscard]] double least_seconds(const Entry& entry) const;
  void order_for_budget(double budget);

  Device device_;
  std::vector<Entry> entries_;
  std::size_t next_ = 0;
  double mean_share_ = 1;
  // Sums over the jobs that have not started.
  double setup_seconds_ = 0;
  double launch_seconds_ = 0;
  double shares_ = 0;
  // What the finished jobs were expected to take, and what they took.
  double predicted_launches_ = 0;
  double measured_launches_ = 0;
  double usual_seconds_done_ = 0;
  double seconds_done_ = 0;
  double usual_seconds_in_all_ = 0;
};

}  // namespace gemmsmith::tune
