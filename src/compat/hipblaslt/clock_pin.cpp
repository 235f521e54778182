#include "compat/hipblaslt/clock_pin.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "io/program.hpp"

namespace gemmsmith::hipblaslt {
namespace {

constexpr const char* kMegahertz = "1900";

[[noreturn]] void guard(int lifeline, const std::string& smi, const std::vector<std::string>& cards) {
  ::setsid();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE}) std::signal(signal, SIG_IGN);
  char nothing = 0;
  while (::read(lifeline, &nothing, 1) < 0 && errno == EINTR) {
  }
  for (const std::string& card : cards) {
    const io::ProgramResult finished = io::run({{smi, "-r", "-d", card}});
    if (!finished.failure.empty()) {
      fmt::print(stderr, "gemmsmith: warning: the clock may still be pinned ({}); run rocm-smi -r -d {}\n",
                 finished.cause(), card);
    }
  }
  ::_exit(0);
}

}  // namespace

ClockPin::ClockPin(const std::vector<int>& gpus) {
  const std::optional<std::string> smi = io::find_program("rocm-smi");
  if (!smi) refuse("--stablize_gpu needs rocm-smi, which is not on PATH");
  std::vector<std::string> cards;
  for (const int gpu : gpus)
    cards.push_back(
        behind_mask("ROCR_VISIBLE_DEVICES", behind_mask("HIP_VISIBLE_DEVICES", std::to_string(gpu))));

  std::array<int, 2> ends{};
  std::fflush(nullptr);
  guardian_ = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (guardian_ < 0) throw Error("cannot start the process that releases the clocks: " + last_system_error());
  ::close(ends[guardian_ == 0 ? 1 : 0]);
  if (guardian_ == 0) guard(ends[0], *smi, cards);
  lifeline_ = ends[1];

  for (const std::string& card : cards) {
    const io::ProgramResult finished = io::run({{*smi, "--setperfdeterminism", kMegahertz, "-d", card}});
    if (finished.failure.empty()) continue;
    release();
    throw Error(fmt::format("rocm-smi cannot pin the clock of GPU {}: {}", card, finished.cause()));
  }
}

std::unique_ptr<ClockPin> pin_clocks(const std::vector<Device>& devices) {
  ::setenv("HIP_FORCE_DEV_KERNARG", "1", 1);
  std::vector<int> gpus;
  for (const Device& device : devices) gpus.push_back(device.index);
  return std::make_unique<ClockPin>(gpus);
}

void ClockPin::release() const {
  ::close(lifeline_);
  while (::waitpid(guardian_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::string behind_mask(const char* variable, const std::string& gpu) {
  const char* const mask = std::getenv(variable);
  const std::optional<int> place = to_integer<int>(gpu);
  if (mask == nullptr || *mask == '\0' || !place) return gpu;
  std::string_view list = mask;
  for (int skipped = 0; skipped < *place && !list.empty(); ++skipped) take_until(list, ',');
  if (list.empty()) refuse("there is no GPU {} among {}={}", gpu, variable, excerpt(mask));
  return std::string(strip_blanks(take_until(list, ',')));
}

}  // namespace gemmsmith::hipblaslt
