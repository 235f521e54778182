#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "gemmsmith/features.hpp"
#include "gemmsmith/plan.hpp"
#include "gemmsmith/stages/common/workspace.hpp"

namespace gemmsmith {

/// Plans share workspaces, so every kernel keeps its counters in this first part, leaves them zero, and puts
/// whatever else it stores behind them.
inline constexpr std::size_t kWorkspaceCounterBytes = stages::kCounterBytes;
inline constexpr std::size_t kWorkspaceAlignment = 256;

using stages::Workspace;

/// A kernel made ready for one problem. Immutable.
class Launcher {
 public:
  virtual ~Launcher() = default;
  [[nodiscard]] virtual std::size_t workspace_bytes() const = 0;
  [[nodiscard]] virtual bool uses_counters() const { return workspace_bytes() != 0; }
  /// The runtime has checked the operands against the problem, and never launches an empty one.
  virtual void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
                      Stream stream) const = 0;
};

/// A source of kernels for one kind of device. Problems arrive validated.
class Backend {
 public:
  virtual ~Backend() = default;
  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual bool is_vendor() const { return false; }
  /// It is offered no problem that needs more.
  [[nodiscard]] virtual Features features() const = 0;
  /// Best first; each of them binds. Only a vendor's list may be empty.
  [[nodiscard]] virtual std::vector<Candidate> candidates(const Problem& problem,
                                                          const Device& device) const = 0;
  /// The first of `candidates`. Every new shape waits for it, so a back end may skip naming the others.
  [[nodiscard]] virtual Solution best(const Problem& problem, const Device& device) const {
    return candidates(problem, device).at(0).solution;
  }
  /// Whether `best`, its own, is known to be about as fast as the vendor's choice, or faster.
  [[nodiscard]] virtual bool keeps_up(const Problem& /*problem*/, const Solution& /*best*/,
                                      const Device& /*device*/) const {
    return true;
  }
  /// What a vendor's library runs where ours does not keep up. Nothing if it cannot run the problem.
  [[nodiscard]] virtual std::optional<Solution> default_choice(const Problem& /*problem*/) const {
    return std::nullopt;
  }
  /// Throws Unsupported for an unknown kernel or knob, or one that cannot run the problem.
  [[nodiscard]] virtual std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                             const Device& device) const = 0;
  /// Takes a problem that still has its prologue. Returns null to leave that to the runtime.
  [[nodiscard]] virtual std::unique_ptr<const Launcher> bind_with_prologue(const Problem& /*problem*/,
                                                                           const Solution& /*solution*/,
                                                                           const Device& /*device*/) const {
    return nullptr;
  }
  /// What `bind` gave, made to fetch its weights during earlier kernels where the device can.
  [[nodiscard]] virtual std::unique_ptr<const Launcher> with_prefetch(
      const Problem& /*problem*/, const Device& /*device*/, std::unique_ptr<const Launcher> launcher) const {
    return launcher;
  }
};

}  // namespace gemmsmith
