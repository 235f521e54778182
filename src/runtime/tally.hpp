// Counts of what became of a program's calls, in memory that its processes share: one that is killed has
// still been counted.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

namespace gemmsmith {

enum class Count : std::uint8_t {
  // Each call of cuBLAS is one of these five, and again at every replay of its graph.
  tuned,        ///< It ran its row's solution.
  kept,         ///< Its row found nothing faster than the vendor's own choice.
  untuned,      ///< It has no row.
  passed_over,  ///< It has one, which could not be used.
  unsupported,  ///< Only the vendor can run it.
  recorded,     ///< Calls that were recorded into graphs.
  replays,      ///< Of graphs that hold calls.
  processes,
  // Each call of our own API is one of these two.
  own_hit,
  own_miss
};

class Tally {
 public:
  /// Names the tally of the command that started this process.
  static constexpr const char* kVariable = "GEMMSMITH_TALLY";

  /// A new one, which other processes can join while this one lives. Throws Error.
  Tally();
  /// Null if `path` is not a tally.
  static std::unique_ptr<Tally> join(const char* path);
  /// That of the command which started this process, or null. It is never destroyed.
  static Tally* of_command();
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally();

  [[nodiscard]] const std::string& path() const { return path_; }
  void add(Count count, std::int64_t amount = 1) { counter(count) += amount; }
  [[nodiscard]] std::int64_t operator[](Count count) const { return counter(count); }
  /// Those of cuBLAS.
  [[nodiscard]] std::int64_t calls() const;
  [[nodiscard]] std::int64_t own_calls() const { return counter(Count::own_hit) + counter(Count::own_miss); }

  /// One sentence each.
  [[nodiscard]] std::string calls_text() const;
  [[nodiscard]] std::string hits_text() const;
  [[nodiscard]] std::string own_text() const;

 private:
  struct Shared {
    std::uint64_t signature;
    std::array<std::atomic<std::int64_t>, 10> counters;
  };

  explicit Tally(Shared* shared) : shared_(shared) {}
  static Shared* map(int descriptor);
  [[nodiscard]] std::atomic<std::int64_t>& counter(Count count) const {
    return shared_->counters[static_cast<std::size_t>(count)];
  }

  Shared* shared_ = nullptr;
  std::string path_;
};

}  // namespace gemmsmith
