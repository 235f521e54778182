#include "intercept/graphs.hpp"

namespace gemmsmith::intercept {

void Graphs::record(const Capture& capture, const std::shared_ptr<const Route>& route) {
  const std::scoped_lock lock(mutex_);
  Contents& contents = graphs_[capture.graph];
  // The address may have been that of a graph whose end we did not see.
  if (contents.capture != capture.id) contents = {.capture = capture.id};
  ++contents.calls[route];
}

void Graphs::instantiate(void* executable, void* graph) {
  const std::scoped_lock lock(mutex_);
  executables_.erase(executable);
  const auto contents = graphs_.find(graph);
  if (contents == graphs_.end()) return;
  auto replay = std::make_shared<Replay>();
  for (const auto& [route, count] : contents->second.calls) {
    replay->lines += route->line(InGraph::replayed, count);
    replay->outcomes[route->outcome()] += count;
  }
  executables_.emplace(executable, std::move(replay));
}

void Graphs::forget(void* graph_or_executable) {
  const std::scoped_lock lock(mutex_);
  graphs_.erase(graph_or_executable);
  executables_.erase(graph_or_executable);
}

std::shared_ptr<const Replay> Graphs::replay_of(void* executable) const {
  const std::scoped_lock lock(mutex_);
  const auto found = executables_.find(executable);
  return found != executables_.end() ? found->second : nullptr;
}

}  // namespace gemmsmith::intercept
