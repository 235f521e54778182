#include "backends/cpu/layer.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/quantize.hpp"
#include "backends/experts/layer.hpp"
#include "model/cpu/search.hpp"

namespace gemmsmith::cpu {
namespace {

struct OneThread {
  int thread = 0;
  int threads = 1;
};

class Passes {
 public:
  Passes(const Kernels& kernels, int threads) : kernels_(kernels), threads_(threads) {}

  /// One thread that counts is quicker than many that each read every id.
  void operator()(const experts::SortSlots& pass) const {
    const experts::Slots& slots = pass.slots;
    std::vector<std::int32_t> counts(slots.routing.experts);
    for (std::int64_t slot = 0; slot < slots.count; ++slot) {
      slots.rows[slot] = slots.routing.expert_of(slot);
      if (slots.rows[slot] >= 0) ++counts[slots.rows[slot]];
    }
    std::exclusive_scan(counts.begin(), counts.end(), pass.ends, 0);
    for (std::int32_t& row : std::span(slots.rows, slots.count)) {
      if (row >= 0) row = pass.ends[row]++;
    }
  }

  void operator()(const experts::GatherTokens& pass) const {
    share(pass.items(), pass.tokens.pieces, [&](std::int64_t slot) { pass(slot, OneThread{}); });
  }

  void operator()(const experts::ActivateSums& pass) const {
    const bool has_vectors = pass.formula.activation == ExpertActivation::swiglu;
    share(pass.items(), pass.hidden.columns, [&](std::int64_t slot) {
      has_vectors ? kernels_.swiglu_slot(pass, slot) : pass(slot, OneThread{});
    });
  }

  void operator()(const Quantizer& quantizer) const { quantize(quantizer, threads_); }

  void operator()(const experts::CombineSlots& pass) const {
    share(pass.d.rows, pass.slots.top * pass.d.columns,
          [&](std::int64_t token) { kernels_.combine_slots(pass, token); });
  }

 private:
  /// Threads take the items in stretches that are worth waking them for.
  template <typename Body>
  void share(std::int64_t items, std::int64_t elements_each, const Body& body) const {
    constexpr std::int64_t kWorthAThread = 16384;
    const std::int64_t stretch = 1 + kWorthAThread / (elements_each + 1);
    parallel_for(stages::ceil_div(items, stretch), threads_, [&](std::int64_t index, int /*thread*/) {
      for (std::int64_t item = index * stretch; item < std::min((index + 1) * stretch, items); ++item)
        body(item);
    });
  }

  Kernels kernels_;
  int threads_;
};

}  // namespace

std::unique_ptr<const Launcher> make_layer_launcher(const Problem& layer, const Kernels& kernels,
                                                    const SizedConfig& given, const Device& device) {
  const SizedConfig down{config_for_down(layer, given.config, device, kernels.isa), given.rows};
  const Passes passes(kernels, threads_of(given.config, device.compute_units));
  return experts::compose_layer(
      layer,
      {.bind_up = [&](const auto& product) { return make_grouped_launcher(product, kernels, given, device); },
       .bind_down =
           [&](const auto& product) { return make_grouped_launcher(product, kernels, down, device); },
       .run = [passes](const experts::Pass& pass, Stream /*stream*/) { std::visit(passes, pass); }});
}

}  // namespace gemmsmith::cpu
