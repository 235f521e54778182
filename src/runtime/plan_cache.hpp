#pragma once

#include <cstddef>
#include <mutex>
#include <unordered_map>

#include "gemmsmith/plan.hpp"

namespace gemmsmith {

/// The plans that were used most recently, at most `capacity` of them. Thread-safe.
class PlanCache {
 public:
  explicit PlanCache(std::size_t capacity) : generation_size_(capacity / 2) {}

  Plan get(const Problem& problem, const Device& device);
  [[nodiscard]] std::size_t size() const;

 private:
  using Generation = std::unordered_multimap<std::size_t, Plan>;

  // When the young generation is full it becomes the old one, and a plan found there is made young again.
  // That keeps what is in use without any bookkeeping on a hit.
  std::size_t generation_size_;
  mutable std::mutex mutex_;
  Generation young_;
  Generation old_;
};

}  // namespace gemmsmith
