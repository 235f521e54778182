#include "tune/field.hpp"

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

void include(Entrants& entrants, Entrant* entrant) {
  if (entrant != nullptr && std::ranges::count(entrants, entrant) == 0) entrants.push_back(entrant);
}

Field::Field(const std::vector<Candidate>& candidates, std::size_t most_own) {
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
    if (group == Group::vendor || own++ < most_own) entrants_.push_back({candidate, group});
  }
}

Entrant& Field::entrant_of(const Solution& solution) {
  for (Entrant& entrant : entrants_) {
    if (entrant.candidate.solution == solution) return entrant;
  }
  return entrants_.emplace_back(Entrant{{solution}, Group::vendor});
}

Entrants Field::ranking(Group group) {
  Entrants ranked;
  for (Entrant& entrant : entrants_) {
    if (entrant.is_in(group) && entrant.stage > 0 && entrant.fault.empty()) ranked.push_back(&entrant);
  }
  std::ranges::stable_sort(ranked, {},
                           [](const Entrant* each) { return std::pair(-each->stage, each->timing.us); });
  return ranked;
}

Entrant* Field::leader(Group group) {
  const Entrants ranked = ranking(group);
  return ranked.empty() ? nullptr : ranked.front();
}

Entrants Field::untimed(Group group) {
  Entrants found;
  for (Entrant& entrant : entrants_) {
    if (entrant.is_in(group) && entrant.stage == 0 && entrant.fault.empty()) found.push_back(&entrant);
  }
  return found;
}

Entrants Field::promising(double margin) {
  const Entrants timed = ranking(Group::own);
  if (timed.empty()) return untimed(Group::own);
  std::map<std::string, double> corrections;
  for (const Entrant* entrant : timed) {
    const double ratio = entrant->timing.us / entrant->candidate.predicted_us;
    double& correction = corrections.emplace(entrant->candidate.solution.kernel, ratio).first->second;
    correction = std::min(correction, ratio);
  }
  const double best_us = timed.front()->timing.us;
  const double usual = best_us / timed.front()->candidate.predicted_us;

  std::multimap<double, Entrant*> by_expectation;
  for (Entrant* entrant : untimed(Group::own)) {
    const auto [correction, is_untried] = corrections.emplace(entrant->candidate.solution.kernel, usual);
    const double expected_us =
        entrant->candidate.predicted_us * correction->second * (is_untried ? kUntriedKernelDiscount : 1);
    if (expected_us <= margin * best_us) by_expectation.emplace(expected_us, entrant);
  }
  Entrants ordered;
  for (const auto& [expected_us, entrant] : by_expectation) ordered.push_back(entrant);
  return ordered;
}

}  // namespace gemmsmith::tune
