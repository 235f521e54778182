#include "model/hopper/figures.hpp"

#include <algorithm>
#include <array>
#include <iterator>

namespace gemmsmith::model::hopper {
namespace {

#define FIGURE(member) \
  NamedFigure { prefix + #member, &figures.member }

std::array<NamedFigure, kFigureCount> named(Figures& figures, const std::string& prefix) {
  // clang-format off
  return std::array{
      FIGURE(direct.warp_start), FIGURE(direct.scaled_warp_start), FIGURE(direct.fp8_slab),
      FIGURE(direct.scaled_slab), FIGURE(direct.dequantizing), FIGURE(direct.general_dequantizing),
      FIGURE(direct.dequantizing_panel), FIGURE(direct.latency), FIGURE(direct.token_latency),
      FIGURE(direct.next_wave), FIGURE(direct.memory_intake), FIGURE(direct.block_intake),
      FIGURE(direct.token_intake), FIGURE(direct.scattered_lines), FIGURE(direct.scale_bytes),
      FIGURE(direct.token_waste), FIGURE(direct.launch), FIGURE(direct.block_launch), FIGURE(direct.pause),
      FIGURE(direct.thin_wave), FIGURE(direct.thin_round), FIGURE(direct.head_start),
      FIGURE(direct.fixed_head_start), FIGURE(clock_share), FIGURE(power_share), FIGURE(fetch_power),
      FIGURE(scaled_power), FIGURE(dequantizing_power), FIGURE(memory_share), FIGURE(short_runs),
      FIGURE(kept_weights), FIGURE(crowded_memory), FIGURE(idle_units), FIGURE(out_of_step_misses),
      FIGURE(cache_bytes), FIGURE(unmerged_fetch), FIGURE(common_tokens), FIGURE(neighbours_tokens),
      FIGURE(neighbours_weights), FIGURE(row_tokens), FIGURE(row_split_tokens),
      FIGURE(row_multicast_tokens), FIGURE(row_weights), FIGURE(memory_intake), FIGURE(cache_intake),
      FIGURE(shared_bytes), FIGURE(latency), FIGURE(multicast_latency), FIGURE(loader_step),
      FIGURE(loader_box), FIGURE(gathered_scale), FIGURE(pairing), FIGURE(drain), FIGURE(least_panel),
      FIGURE(addition), FIGURE(dequantizing), FIGURE(dequantizing_latency), FIGURE(output),
      FIGURE(direct_output), FIGURE(output_byte), FIGURE(swapped_output_byte),
      FIGURE(unaligned_output_byte), FIGURE(output_window), FIGURE(hidden_output),
      FIGURE(cluster_sum), FIGURE(cluster_sum_byte),
      FIGURE(workspace_sum), FIGURE(workspace_sum_byte), FIGURE(launch), FIGURE(overlapped_launch),
      FIGURE(moved_launch), FIGURE(block_launch), FIGURE(scaled_launch), FIGURE(cluster_launch),
      FIGURE(memory_pause), FIGURE(overlapped_pause), FIGURE(fixed_weights_pause), FIGURE(head_start),
      FIGURE(fixed_head_start), FIGURE(late_head_start), FIGURE(last_step), FIGURE(sparse_pairing),
      FIGURE(clustered_memory), FIGURE(first_idle_units), FIGURE(paired_memory),
      FIGURE(direct.crowding),
  };
  // clang-format on
}

std::array<NamedFigure, kGroupedFigureCount> named(GroupedFigures& figures, const std::string& prefix) {
  // clang-format off
  return std::array{
      FIGURE(power), FIGURE(swapped_power), FIGURE(promoting), FIGURE(swapped_promoting),
      FIGURE(dequantizing_power), FIGURE(gathering), FIGURE(multicast), FIGURE(fetch_power),
      FIGURE(dequantizing), FIGURE(shared_bytes), FIGURE(cache_bytes), FIGURE(drain),
      FIGURE(promoting_drain), FIGURE(dequantizing_drain), FIGURE(latency), FIGURE(job),
      FIGURE(output_byte), FIGURE(swapped_output_byte), FIGURE(memory_share), FIGURE(crowded_memory),
      FIGURE(reread_memory), FIGURE(written_memory), FIGURE(split), FIGURE(split_sum), FIGURE(launch),
      FIGURE(launch_sum), FIGURE(cold_code), FIGURE(pass_launch), FIGURE(promoted_gathering),
      FIGURE(late_start), FIGURE(pass_share), FIGURE(idle_units),
  };
  // clang-format on
}

}  // namespace

std::vector<NamedFigure> named(FigureSets& sets) {
  std::vector<NamedFigure> all;
  std::ranges::move(named(sets.alone, "hopper."), std::back_inserter(all));
  std::ranges::move(named(sets.in_layer, "hopper.layer."), std::back_inserter(all));
  std::ranges::move(named(sets.grouped, "hopper.grouped."), std::back_inserter(all));
  return all;
}

}  // namespace gemmsmith::model::hopper
