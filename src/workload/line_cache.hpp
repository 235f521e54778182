// Logs repeat their lines millions of times, so each text is parsed once and then only counted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace gemmsmith::workload {

/// Texts by their 64-bit hash: two in a full cache share one with a chance of about one in a billion. Lines
/// come in any order, so the table is flat and small, and counting one touches a single cache line.
class LineCache {
 public:
  static constexpr std::size_t kMostLines = 190'000;

  struct Slot {
    std::size_t hash = 0;
    std::uint32_t number = 0;   ///< Texts are numbered from 1 as they are added. A free slot has 0.
    std::uint32_t repeats = 0;  ///< The caller counts in this.
  };

  /// Returns null for a text that has not been added.
  Slot* find(std::size_t hash) {
    Slot& slot = place_of(hash);
    return slot.number != 0 ? &slot : nullptr;
  }

  /// This may move the other slots.
  Slot& add(std::size_t hash) {
    if (4 * size_ >= 3 * slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (slot.number != 0) place_of(slot.hash) = slot;
      }
    }
    return place_of(hash) = {hash, ++size_};
  }

  [[nodiscard]] bool is_full() const { return size_ == kMostLines; }
  [[nodiscard]] std::span<const Slot> slots() const { return slots_; }

 private:
  Slot& place_of(std::size_t hash) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t index = hash & mask;
    while (slots_[index].number != 0 && slots_[index].hash != hash) index = (index + 1) & mask;
    return slots_[index];
  }

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::uint32_t size_ = 0;
};

}  // namespace gemmsmith::workload
