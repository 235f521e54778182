// What happens to each call that the preload library hands over.
#include "intercept/hooks.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include "gemmsmith/error.hpp"
#include "intercept/graphs.hpp"
#include "runtime/environment.hpp"

namespace gemmsmith::intercept {
namespace {

constexpr std::size_t kMostRoutes = 8192;
constexpr std::size_t kMostRemarks = 16;

/// Unlike fmt::print, it does not throw when the program has closed its standard error.
void say(const std::string& line) { std::fprintf(stderr, "gemmsmith: %s\n", line.c_str()); }

class Interceptor {
 public:
  /// Throws Error if a table or the log cannot be opened.
  Interceptor() : table_(environment::table()), logging_(environment::logging()) {
    if (const char* const path = std::getenv(Tally::kVariable)) tally_ = Tally::join(path);
    reports_itself_ = !tally_;
    if (!tally_) tally_ = std::make_unique<Tally>();
    tally_->add(Count::processes);
  }

  /// Whether the call has been launched.
  template <typename Call>
  bool serve(const Call& call) {
    const Translation translation = translate(call);
    const Request* const request = std::get_if<Request>(&translation);
    std::shared_ptr<const Route> route =
        request != nullptr ? route_for(*request) : leave(std::get<Obstacle>(translation).calls);
    if (route->outcome() == Count::tuned) {
      try {
        route->launch(*request, workspace_of(call));
      } catch (const Error& error) {
        route = route->passed_over(std::string("the launch failed: ") + error.what());
        remark(route->why_passed_over());
      }
    }
    account_for(route, capture_on(call.stream));
    return route->outcome() == Count::tuned;
  }

  void set_workspace(void* handle, VendorWorkspace workspace) {
    const std::scoped_lock lock(workspaces_mutex_);
    workspaces_.erase(handle);
    if (workspace.data != nullptr) workspaces_.emplace(handle, workspace);
  }

  Graphs& graphs() { return graphs_; }

  void launched(void* executable) {
    const std::shared_ptr<const Replay> replay = graphs_.replay_of(executable);
    if (!replay) return;
    tally_->add(Count::replays);
    for (const auto& [outcome, count] : replay->outcomes) tally_->add(outcome, count);
    if (logging_) environment::log(replay->lines);
  }

  /// Says each thing once, on standard error and in the log.
  void remark(const std::string& text) {
    const std::scoped_lock lock(remarks_mutex_);
    if (remarks_.size() == kMostRemarks || !remarks_.insert(text).second) return;
    say("left to the vendor: " + text);
    if (logging_) environment::log("# left to the vendor: " + text + '\n');
  }

  /// Under `capture` and `run`, the command reports for all processes.
  void report() const {
    if (!reports_itself_) return;
    say(tally_->calls_text());
    if (!table_.empty()) say(tally_->hits_text());
  }

 private:
  static VendorWorkspace workspace_of(const MatmulCall& call) { return call.workspace; }
  VendorWorkspace workspace_of(const GemmCall& call) {
    const std::scoped_lock lock(workspaces_mutex_);
    const auto found = workspaces_.find(call.handle);
    return found != workspaces_.end() ? found->second : VendorWorkspace{};
  }

  std::shared_ptr<const Route> leave(const char* calls) {
    remark(calls);
    return unsupported_;
  }

  std::shared_ptr<const Route> route_for(const Request& request) {
    const Gpu* const gpu = current_gpu();
    if (gpu == nullptr) return leave("calls outside a GPU's primary context");
    if ((request.multiprocessors > 0 && request.multiprocessors < gpu->multiprocessors) ||
        is_in_green_context(request.stream))
      return leave("calls that may use only some multiprocessors");
    const RouteKey key{gpu->index, request.problem};
    std::unique_lock lock(routes_mutex_);
    if (const auto known = routes_.find(key); known != routes_.end()) return known->second;
    // Binding a kernel takes a while, in which other threads go on.
    lock.unlock();
    const auto route = std::make_shared<const Route>(request.problem, *gpu, table_);
    if (route->outcome() == Count::unsupported) return leave("invalid calls");
    if (route->outcome() == Count::passed_over) remark(route->why_passed_over());
    if (environment::verbose()) std::fprintf(stderr, "gemmsmith: %s", route->line().c_str());
    lock.lock();
    if (routes_.size() == kMostRoutes) routes_.clear();
    return routes_.emplace(key, route).first->second;
  }

  void account_for(const std::shared_ptr<const Route>& route, const std::optional<Capture>& capture) {
    tally_->add(route->outcome());
    if (capture) {
      tally_->add(Count::recorded);
      graphs_.record(*capture, route);
      if (logging_) environment::log(route->line(InGraph::recorded, 1));
    } else if (logging_) {
      environment::log(route->line());
    }
  }

  using RouteKey = std::pair<int, Problem>;

  const Table& table_;
  bool logging_;
  std::unique_ptr<Tally> tally_;
  bool reports_itself_ = false;
  Graphs graphs_;
  std::shared_ptr<const Route> unsupported_ = std::make_shared<const Route>();
  std::mutex routes_mutex_;
  std::map<RouteKey, std::shared_ptr<const Route>> routes_;
  std::mutex workspaces_mutex_;
  std::map<void*, VendorWorkspace> workspaces_;  ///< By the handle of cuBLAS.
  std::mutex remarks_mutex_;
  std::set<std::string> remarks_;
};

/// Never destroyed, since other threads may launch while the process exits.
Interceptor& interceptor() {
  static auto* const instance = new Interceptor;
  return *instance;
}

/// The callers are C functions, and no trouble of ours is a reason to stop their program.
template <typename Action>
auto guarded(const Action& action) noexcept -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception& error) {
    interceptor().remark(error.what());
    return decltype(action())();
  }
}

constexpr Hooks kHooks{
    .gemm = [](const GemmCall& call) { return guarded([&] { return interceptor().serve(call); }); },
    .matmul = [](const MatmulCall& call) { return guarded([&] { return interceptor().serve(call); }); },
    .workspace_set =
        [](void* handle, VendorWorkspace workspace) {
          guarded([=] { interceptor().set_workspace(handle, workspace); });
        },
    .instantiated =
        [](void* executable, void* graph) {
          guarded([=] { interceptor().graphs().instantiate(executable, graph); });
        },
    .launched = [](void* executable) { guarded([=] { interceptor().launched(executable); }); },
    .destroying = [](void* handle) { guarded([=] { interceptor().graphs().forget(handle); }); }};

const Hooks* start() {
  try {
    interceptor();
    std::atexit([] { interceptor().report(); });
    return &kHooks;
  } catch (const std::exception& error) {
    say(fmt::format("{}; every call goes to the vendor", error.what()));
    return nullptr;
  }
}

}  // namespace
}  // namespace gemmsmith::intercept

const gemmsmith::intercept::Hooks* gemmsmith_private_hooks_2() {
  static const gemmsmith::intercept::Hooks* const hooks = gemmsmith::intercept::start();
  return hooks;
}
