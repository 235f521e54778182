#include "model/hopper/choice.hpp"

#include <algorithm>
#include <vector>

#include "model/hopper/bounds.hpp"
#include "model/hopper/cost.hpp"
#include "model/hopper/divisions.hpp"
#include "model/hopper/space.hpp"

namespace gemmsmith::model::hopper {
namespace {

/// A bound may lie above an equal time by its rounding errors.
constexpr double kSlack = 1 + 1e-9;

struct Contender {
  double least_clocks;
  const KernelCost* kernel;
};

/// The fastest so far. Of equals, it keeps the one that comes first in the search space.
struct Record {
  double us;
  std::optional<Config> holder{};

  /// In clocks.
  [[nodiscard]] double reach(const KernelCost& kernel) const { return us * kSlack * kernel.clocks_per_us; }

  [[gnu::noinline]] void challenge(const KernelCost& kernel, const Division& division,
                                   const Pipeline& pipeline) {
    const Config config = complete(division, pipeline);
    const double its_us = predict_us(kernel, division, config.tuning);
    const bool wins = its_us < us || (its_us == us && (!holder || config.instance < holder->instance));
    if (wins && is_legal(kernel.problem, kernel.device, config)) *this = {its_us, config};
  }
};

/// With all calls inlined, and on copies that nothing else can change, divisions share their common terms.
[[gnu::flatten]] void try_divisions(const Divider& divider, const Contender& contender, Record& record) {
  const KernelCost kernel = *contender.kernel;
  const Pipelines pipelines(kernel.problem, kernel.device, kernel.instance);
  divider.for_each(kernel.instance, [&](const Division& division) {
    const DivisionBound bound(kernel, division);
    if (contender.least_clocks + bound.overhead() > record.reach(kernel)) return;
    pipelines.for_each(division, [&](const Pipeline& pipeline) {
      if (bound.may_take_at_most(pipeline, record.reach(kernel)))
        record.challenge(*contender.kernel, Division(division), pipeline);
    });
  });
}

}  // namespace

std::optional<Config> fastest(const Problem& problem, const Device& device, const Figures& figures,
                              double limit_us) {
  const std::vector<std::size_t> instances = suitable_kernels(problem);
  const ProblemCost common(problem, device, figures);
  std::vector<KernelCost> kernels;
  std::vector<Contender> contenders;
  kernels.reserve(instances.size());
  contenders.reserve(instances.size());
  for (const std::size_t instance : instances) {
    const KernelCost& kernel = kernels.emplace_back(common, instance);
    contenders.push_back({least_clocks(kernel), &kernel});
  }
  // The most promising kernels set a record that few of the others can reach.
  std::ranges::sort(contenders, {}, &Contender::least_clocks);

  const Divider divider(problem, device);
  Record record{limit_us};
  for (const Contender& contender : contenders) {
    if (contender.least_clocks > record.reach(*contender.kernel)) break;
    try_divisions(divider, contender, record);
  }
  return record.holder;
}

}  // namespace gemmsmith::model::hopper
