#include "tune/serve.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "gemmsmith/error.hpp"
#include "io/channel.hpp"
#include "measure/clock.hpp"
#include "measure/roofline.hpp"
#include "measure/timer.hpp"
#include "runtime/platforms.hpp"

namespace gemmsmith::tune {
namespace {

constexpr double kGigabyte = 1e9;

class DeviceWorker final : public Worker {
 public:
  DeviceWorker(const Device& device, const measure::ArenaOptions& options)
      : platform_(platform_of(device)),
        free_bytes_(static_cast<double>(platform_.free_bytes())),
        arenas_(device),
        options_(options) {}

  std::unique_ptr<measure::Arena> open(const Problem& problem) override {
    // A host promises memory that it does not have, and kills some process when that is touched.
    if (const double bytes = measure::operand_bytes_of(problem); bytes > free_bytes_) {
      throw Error(fmt::format("the operands need {:.1f} GB, but {:.1f} GB are free", bytes / kGigabyte,
                              free_bytes_ / kGigabyte));
    }
    return arenas_.open(problem, options_);
  }

  void check_health() override { platform_.synchronize(); }

  std::string why_busy() override {
    if (platform_.device().kind == DeviceKind::cpu) return "";
    // Processes take turns of a millisecond or more on a GPU, which a tiny kernel has to wait out.
    const auto tiny_kernel =
        platform_.record([this](Stream stream) { platform_.launch_spacer(Spacer::empty, stream); });
    std::vector<double> waits_us;
    for (int i = 0; i < 25; ++i) {
      const double start = measure::seconds_now();
      tiny_kernel->replay();
      waits_us.push_back((measure::seconds_now() - start) * 1e6);
    }
    if (const double wait_us = measure::summarize(waits_us).us; wait_us > 700)
      return fmt::format("a tiny kernel waits {:.1f} ms for its turn", wait_us / 1e3);
    // Our own context takes up to a gigabyte.
    const double used = static_cast<double>(platform_.device().memory_bytes) - free_bytes_;
    return used > 2 * kGigabyte ? fmt::format("{:.1f} GB of its memory are in use", used / kGigabyte) : "";
  }

 private:
  Platform& platform_;
  double free_bytes_;
  measure::ArenaFactory arenas_;
  measure::ArenaOptions options_;
};

std::string word_of(double number) { return fmt::format("{}", number); }

/// `WorkerProcess` reads what this writes.
void answer(const io::Message& request, Worker& worker, std::unique_ptr<measure::Arena>& arena,
            io::Message& reply) {
  const std::string& verb = request.at(0);
  if (verb == "busy") {
    reply.push_back(worker.why_busy());
  } else if (verb == "open") {
    arena.reset();
    arena = worker.open(parse_problem(request.at(1)));
    reply.push_back(arena->baseline().name());
    for (const Candidate& each : arena->candidates())
      reply.insert(reply.end(), {each.solution.name(), word_of(each.predicted_us)});
  } else if (verb == "time" && arena) {
    std::vector<Solution> solutions;
    for (std::size_t i = 2; i < request.size(); ++i) solutions.push_back(Solution::parse(request[i]));
    for (const measure::Timing& each : arena->time(solutions, std::stoi(request.at(1))))
      reply.insert(reply.end(), {each.error, each.crowded ? "crowded" : "",
                                 fmt::format("{}", fmt::join(each.rounds_us, " "))});
  } else if (verb == "check" && arena) {
    const measure::Verdict verdict = arena->check(Solution::parse(request.at(1)));
    reply.insert(reply.end(), {verdict.passed ? "passed" : "failed", verdict.reason});
  } else {
    throw Error("the worker cannot answer " + verb);
  }
}

}  // namespace

std::unique_ptr<Worker> open_worker(const Device& device, const measure::ArenaOptions& options) {
  return std::make_unique<DeviceWorker>(device, options);
}

void serve(Worker& worker) {
  io::Channel channel(kWorkerSocket);
  std::unique_ptr<measure::Arena> arena;
  while (const std::optional<io::Message> request = channel.receive()) {
    io::Message reply{"ok"};
    try {
      answer(*request, worker, arena, reply);
    } catch (const std::exception& error) {
      reply = {"error", error.what()};
    }
    try {
      worker.check_health();
    } catch (const Error& error) {
      return channel.send({"broken", error.what()});
    }
    channel.send(reply);
  }
}

}  // namespace gemmsmith::tune
