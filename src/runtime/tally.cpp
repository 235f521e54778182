#include "runtime/tally.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "core/files.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith {
namespace {

constexpr std::uint64_t kSignature = 0x67'73'74'61'6C'6C'79'01;

std::string counted(std::int64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace

Tally::Tally() : path_(write_memory_file(std::string(sizeof(Shared), '\0'))) {
  shared_ = map(::open(path_.c_str(), O_RDWR | O_CLOEXEC));
  if (shared_ == nullptr) throw Error("cannot share counters through " + path_ + ": " + last_system_error());
  shared_->signature = kSignature;
}

std::unique_ptr<Tally> Tally::join(const char* path) {
  struct stat status{};
  // Once the command has ended, another process may get its id, and the path another meaning.
  if (::stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size != sizeof(Shared)) return {};
  Shared* const shared = map(::open(path, O_RDWR | O_CLOEXEC));
  if (shared == nullptr) return {};
  std::unique_ptr<Tally> tally(new Tally(shared));
  return shared->signature == kSignature ? std::move(tally) : nullptr;
}

Tally* Tally::of_command() {
  static Tally* const tally = [] {
    const char* const path = std::getenv(kVariable);
    return path != nullptr ? join(path).release() : nullptr;
  }();
  return tally;
}

Tally::~Tally() { ::munmap(shared_, sizeof(Shared)); }

Tally::Shared* Tally::map(int descriptor) {
  if (descriptor < 0) return nullptr;
  void* const memory = ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  ::close(descriptor);
  return memory == MAP_FAILED ? nullptr : static_cast<Shared*>(memory);
}

std::int64_t Tally::calls() const {
  using enum Count;
  return counter(tuned) + counter(kept) + counter(untuned) + counter(passed_over) + counter(unsupported);
}

std::string Tally::calls_text() const {
  const Tally& of = *this;
  std::string text = fmt::format("{} of cuBLAS in {}", counted(calls(), "call", "calls"),
                                 counted(of[Count::processes], "process", "processes"));
  if (of[Count::recorded] == 0) return text;
  text += fmt::format("; {} recorded into graphs, ", of[Count::recorded]);
  if (of[Count::replays] == 0) return text + "of which no replay was seen, so each counts once";
  return text + fmt::format("and counted again at {}", counted(of[Count::replays], "replay", "replays"));
}

std::string Tally::hits_text() const {
  const auto group = [this](std::string_view one, std::string_view many,
                            std::initializer_list<std::pair<Count, std::string_view>> kinds) {
    std::int64_t total = 0;
    std::string parts;
    for (const auto& [kind, text] : kinds) {
      const std::int64_t count = counter(kind);
      total += count;
      if (count != 0) parts += fmt::format("{}{} {}", parts.empty() ? " (" : ", ", count, text);
    }
    return counted(total, one, many) + (parts.empty() ? "" : parts + ")");
  };
  return group("hit", "hits",
               {{Count::tuned, "on tuned kernels"}, {Count::kept, "where the vendor's choice is best"}}) +
         ", " +
         group("miss", "misses",
               {{Count::untuned, "not in the table"},
                {Count::passed_over, "whose row could not be used"},
                {Count::unsupported, "that only the vendor can run"}});
}

std::string Tally::own_text() const {
  return fmt::format("{} of gemmsmith's own API: {}, {}", counted(own_calls(), "call", "calls"),
                     counted(counter(Count::own_hit), "hit", "hits"),
                     counted(counter(Count::own_miss), "miss", "misses"));
}

}  // namespace gemmsmith
