#include "runtime/plan_cache.hpp"

#include <utility>

namespace gemmsmith {
namespace {

/// Covers the fields that take many values in one program.
std::size_t hash_of(const Problem& problem, const Device& device) {
  std::size_t hash = device.index;
  for (const std::int64_t field : {problem.m, problem.n, problem.k, problem.batch, problem.a.ld, problem.b.ld,
                                   problem.d.ld, problem.a.batch_stride, problem.b.batch_stride}) {
    hash = (hash ^ field) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

bool serves(const Plan& plan, const Problem& problem, const Device& device) {
  const Device& own = plan.device();
  return own.kind == device.kind && own.index == device.index && own.compute_units == device.compute_units &&
         plan.problem() == problem;
}

}  // namespace

Plan PlanCache::get(const Problem& problem, const Device& device) {
  const std::size_t hash = hash_of(problem, device);
  const auto find_in = [&](const Generation& generation) -> std::optional<Plan> {
    for (auto [entry, end] = generation.equal_range(hash); entry != end; ++entry) {
      if (serves(entry->second, problem, device)) return entry->second;
    }
    return std::nullopt;
  };
  std::unique_lock lock(mutex_);
  std::optional<Plan> plan = find_in(young_);
  if (plan) return std::move(*plan);
  plan = find_in(old_);
  if (!plan) {
    // Other threads go on meanwhile, and one of them may make the same plan.
    lock.unlock();
    plan.emplace(problem, device);
    lock.lock();
    if (find_in(young_)) return std::move(*plan);
  }
  if (young_.size() >= generation_size_) old_ = std::exchange(young_, {});
  young_.emplace(hash, *plan);
  return std::move(*plan);
}

std::size_t PlanCache::size() const {
  const std::scoped_lock lock(mutex_);
  return young_.size() + old_.size();
}

}  // namespace gemmsmith
