#include "tune/candidate_set.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace gemmsmith::tune {
namespace {

/// The first candidate of a kernel that has not been tried gets the benefit of the doubt.
constexpr double kUntriedKernelDiscount = 0.75;

bool is_vendors(const Candidate& candidate) { return candidate.predicted_us <= 0; }

bool reads_scales_directly(const Solution& solution) {
  return solution.knob("aqrm") != 0 || solution.kernel.ends_with("_aqrm");
}

}  // namespace

void include(Shortlist& shortlist, TrackedCandidate* candidate) {
  if (candidate != nullptr && std::ranges::count(shortlist, candidate) == 0) shortlist.push_back(candidate);
}

CandidateSet::CandidateSet(const std::vector<Candidate>& candidates, std::size_t most_own) {
  std::set<std::string> two_way_kernels;
  for (const Candidate& candidate : candidates) {
    const std::string& kernel = candidate.solution.kernel;
    if (reads_scales_directly(candidate.solution))
      two_way_kernels.insert(kernel.substr(0, kernel.find("_aqrm")));
  }
  std::size_t own = 0;
  for (const Candidate& candidate : candidates) {
    Group group = two_way_kernels.contains(candidate.solution.kernel) ? Group::scales_transposed : Group::own;
    if (reads_scales_directly(candidate.solution)) group = Group::scales_direct;
    if (is_vendors(candidate)) group = Group::vendor;
    if (group == Group::vendor || own++ < most_own) candidates_.push_back({candidate, group});
  }
}

TrackedCandidate& CandidateSet::find_or_add(const Solution& solution) {
  for (TrackedCandidate& candidate : candidates_) {
    if (candidate.solution == solution) return candidate;
  }
  return candidates_.emplace_back(TrackedCandidate{{solution}, Group::vendor});
}

Shortlist CandidateSet::ranking(Group group) {
  Shortlist ranked;
  for (TrackedCandidate& candidate : candidates_) {
    if (candidate.is_in(group) && candidate.stage > 0 && candidate.fault.empty())
      ranked.push_back(&candidate);
  }
  std::ranges::stable_sort(
      ranked, {}, [](const TrackedCandidate* each) { return std::pair(-each->stage, each->timing.us); });
  return ranked;
}

TrackedCandidate* CandidateSet::leader(Group group) {
  const Shortlist ranked = ranking(group);
  return ranked.empty() ? nullptr : ranked.front();
}

Shortlist CandidateSet::untimed(Group group) {
  Shortlist found;
  for (TrackedCandidate& candidate : candidates_) {
    if (candidate.is_in(group) && candidate.stage == 0 && candidate.fault.empty())
      found.push_back(&candidate);
  }
  return found;
}

Shortlist CandidateSet::promising(double margin) {
  const Shortlist timed = ranking(Group::own);
  if (timed.empty()) return untimed(Group::own);
  std::map<std::string, double> corrections;
  for (const TrackedCandidate* candidate : timed) {
    const double ratio = candidate->timing.us / candidate->predicted_us;
    double& correction = corrections.emplace(candidate->solution.kernel, ratio).first->second;
    correction = std::min(correction, ratio);
  }
  const double best_us = timed.front()->timing.us;
  const double usual = best_us / timed.front()->predicted_us;

  std::multimap<double, TrackedCandidate*> by_expectation;
  for (TrackedCandidate* candidate : untimed(Group::own)) {
    const auto [correction, is_untried] = corrections.emplace(candidate->solution.kernel, usual);
    const double expected_us =
        candidate->predicted_us * correction->second * (is_untried ? kUntriedKernelDiscount : 1);
    if (expected_us <= margin * best_us) by_expectation.emplace(expected_us, candidate);
  }
  Shortlist ordered;
  for (const auto& [expected_us, candidate] : by_expectation) ordered.push_back(candidate);
  return ordered;
}

}  // namespace gemmsmith::tune
