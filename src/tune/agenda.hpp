// Which job comes next, and how long it may take.
#pragma once

#include <optional>
#include <vector>

#include "gemmsmith/device.hpp"
#include "measure/result.hpp"
#include "workload/job.hpp"

namespace gemmsmith::tune {

/// The seconds that tuning a problem takes on a typical device of this kind. Every node gets the same figure.
double usual_seconds(const Problem& problem, DeviceKind kind);

struct Assignment {
  workload::Job job;
  double seconds = 0;
  double share = 1;  ///< This job's effort is this many times the mean.
};

/// A job's weight is its calls times their predicted time. Half of the tuning time is shared out evenly, and
/// half by the square root of the weight.
class Agenda {
 public:
  /// `budget` is in seconds of one worker. If time is ample, jobs with the same weights follow each other, so
  /// that their data is made once. Otherwise those come first that cover the most weight for their cost.
  Agenda(const std::vector<workload::Job>& jobs, const Device& device, std::optional<double> budget);

  /// This order suits searches that take about as long whatever the problem.
  void put_heaviest_first();

  /// `seconds_left` is what remains of the budget. Jobs that cannot end within it are passed over.
  std::optional<Assignment> next(std::optional<double> seconds_left);
  void learn_from(const Assignment& assignment, const measure::Result& result);
  /// The seconds of one worker that the jobs not yet started will take, unless a budget ends first.
  [[nodiscard]] double seconds_to_go() const;

 private:
  /// This describes one job, or the sum of many.
  struct Cost {
    double setup_seconds = 0;
    double launch_seconds = 0;
    double share = 0;  ///< The shares average 1.
  };
  struct Entry {
    workload::Job job;
    Cost cost;
    double weight = 0;
  };

  [[nodiscard]] double least_seconds(const Cost& cost) const;
  [[nodiscard]] double full_seconds(const Cost& cost) const;
  void order_for_budget(double budget);

  Device device_;
  bool has_budget_;
  std::vector<Entry> entries_;
  std::size_t next_ = 0;
  Cost remaining_;
  // These sum the finished jobs. They start above zero, so that a few short ones do not set the pace.
  double predicted_launch_seconds_ = 0.05;
  double measured_launch_seconds_ = 0.05;
  double allowed_seconds_ = 1;
  double used_seconds_ = 1;
};

}  // namespace gemmsmith::tune
