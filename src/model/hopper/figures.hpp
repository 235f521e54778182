// What the Hopper model knows beyond a Device. The values are effective ones, and stand in the device's
// profile: `gemmsmith-hopper-fit` fits them all together to sweeps of random shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::model::hopper {

/// Of the direct kernels. Times are in clocks of a multiprocessor.
struct DirectFigures {
  // Issue slots of a warp.
  double warp_start;
  double scaled_warp_start;  ///< With block scales.
  double fp8_slab;           ///< In one panel.
  double scaled_slab;
  double dequantizing;  ///< Of a slab of MXFP4,
  double general_dequantizing;
  double dequantizing_panel;  ///< and of its tokens.

  // One multiprocessor's supply.
  double latency;        ///< Of a round of loads.
  double token_latency;  ///< More with 8 tokens.
  double next_wave;
  double memory_intake;  ///< Bytes in a clock.
  double block_intake;
  double token_intake;
  double crowding;  ///< The share of a further block that the busiest one must expect, if it has room for it.

  // Shares of DRAM's time that are lost.
  double scattered_lines;
  double scale_bytes;
  double token_waste;  ///< With 8 tokens and one slab.

  // From one launch to the next, as below.
  double launch;
  double block_launch;
  double pause;
  double thin_wave;   ///< More, if the last of several waves is nearly empty,
  double thin_round;  ///< and for each of its rounds.
  double head_start;  ///< In rounds.
  double fixed_head_start;
};

/// Times are in clocks of a multiprocessor.
struct Figures {
  DirectFigures direct;

  // Power.
  double clock_share;         ///< Of the highest clock, under load.
  double power_share;         ///< Of the peak matrix rate.
  double fetch_power;         ///< Of a line fetched from L2, in clocks of the matrix unit.
  double scaled_power;        ///< Of FP8 with block scales, over that without.
  double dequantizing_power;  ///< Of MXFP4, over that of bf16.

  // DRAM.
  double memory_share;        ///< Of the peak bandwidth.
  double short_runs;          ///< Lost when each line is read only 128 bytes at a time.
  double kept_weights;        ///< Lost when weights push tokens and outputs out of L2.
  double crowded_memory;      ///< Lost with two blocks a multiprocessor.
  double paired_memory;       ///< Lost by blocks that pair up, and leave other multiprocessors idle.
  double clustered_memory;    ///< Lost with clusters of three or more, which crowd into some of the GPCs.
  double first_idle_units;    ///< Lost, times the share of multiprocessors that are idle,
  double idle_units;          ///< and times its square.
  double out_of_step_misses;  ///< Cost of what Stream-K reads twice.

  // L2. Costs are relative to a request from a cluster that others ask for too.
  double cache_bytes;  ///< In a clock, for each multiprocessor.
  double unmerged_fetch;
  double common_tokens;  ///< That every block asks for.
  double neighbours_tokens;
  double neighbours_weights;
  double row_tokens;  ///< In a single wave, whose tiles start row by row.
  double row_split_tokens;
  double row_multicast_tokens;
  double row_weights;

  // One multiprocessor's supply.
  double memory_intake;  ///< Bytes in a clock.
  double cache_intake;
  double shared_bytes;       ///< That wgmma reads in a clock.
  double latency;            ///< From a free stage to a full one.
  double multicast_latency;  ///< For each further block.
  double loader_step;
  double loader_box;
  double gathered_scale;  ///< For each token, if threads copy its block scales.
  double pairing;         ///< The extra load that a block of half size must expect beside it,
  double sparse_pairing;  ///< and that where there are units to spare.

  // The consumers.
  double drain;         ///< Waiting for wgmma with nothing else in flight.
  double least_panel;   ///< The shortest pass through the main loop.
  double addition;      ///< Of one promoted sum, beside wgmma.
  double dequantizing;  ///< For each line of MXFP4 in a panel.
  double dequantizing_latency;

  // The end of a tile.
  double output;
  double direct_output;
  double output_byte;
  double swapped_output_byte;
  double unaligned_output_byte;
  double output_window;  ///< For each that a warp stores.
  double hidden_output;  ///< The share of a held window's time that the next main loop hides.
  double cluster_sum;
  double cluster_sum_byte;
  double workspace_sum;
  double workspace_sum_byte;

  // From one launch to the next.
  double launch;             ///< Until the matrix unit works again.
  double overlapped_launch;  ///< If the next kernel fits beside this one.
  double moved_launch;       ///< More, if it starts early only by taking other multiprocessors.
  double block_launch;       ///< For each block.
  double scaled_launch;      ///< For the first block scales.
  double cluster_launch;     ///< For each further block of a cluster.
  double memory_pause;       ///< Until DRAM is busy again.
  double overlapped_pause;
  double fixed_weights_pause;
  double head_start;  ///< Pipelines of panels whose fetching the early start hides.
  double fixed_head_start;
  double late_head_start;
  double last_step;  ///< Steps that are still to be multiplied when the last byte has come.
};

/// Of the grouped kernels. Times are in clocks of a multiprocessor at its highest rate.
struct GroupedFigures {
  // The matrix unit, which power holds back. All but the first are shares that come on top.
  double power;
  double swapped_power;
  double promoting;
  double swapped_promoting;
  double dequantizing_power;
  double gathering;
  double promoted_gathering;
  double multicast;
  double fetch_power;  ///< Of the time that L2 takes.

  // One multiprocessor.
  double dequantizing;  ///< For each line of MXFP4 in a panel.
  double shared_bytes;  ///< These two count bytes in a clock.
  double cache_bytes;

  // One block, whose waits another can fill.
  double drain;  ///< These three count for each panel.
  double promoting_drain;
  double dequantizing_drain;
  double latency;  ///< From a free stage to a full one.
  double job;
  double output_byte;
  double swapped_output_byte;

  // DRAM.
  double memory_share;    ///< Of the peak bandwidth.
  double crowded_memory;  ///< Lost for each further block on a multiprocessor, if lines are long.
  double idle_units;      ///< Lost, times the share of multiprocessors that idle beyond a third.
  double reread_memory;   ///< The share of the weights that each further strip of a group misses in L2.
  double written_memory;  ///< The cost of writing a byte, over that of reading one.

  // Once in a product. Those that end in `sum` count for each of a thread's sums.
  double split;
  double split_sum;
  double launch;
  double launch_sum;

  // Once in a layer.
  double cold_code;   ///< The second product runs another kernel than the first.
  double late_start;  ///< Less than a wave of the first product's blocks leaves no room beside them.
  double pass_launch;
  double pass_share;  ///< Of the peak bandwidth, in the passes that quantise and combine.
};

/// Neighbours cost a short kernel as much as the choice of its tile gains, and other kernels win beside them.
struct FigureSets {
  Figures alone;     ///< These are fitted to one product that follows itself,
  Figures in_layer;  ///< and these to what a product adds to a decoder layer.
  GroupedFigures grouped;

  static constexpr std::int64_t kMostLayerTokens = 256;

  /// Weights that are packed or constant are those of a model that is being served.
  [[nodiscard]] static bool is_in_layer(const Problem& problem) {
    return problem.weights_are_fixed() && problem.m <= kMostLayerTokens;
  }
  [[nodiscard]] const Figures& of(const Problem& problem) const {
    return is_in_layer(problem) ? in_layer : alone;
  }
};

struct NamedFigure {
  std::string name;  ///< A profile lists it under this name.
  double* value;
};

inline constexpr std::size_t kFigureCount = sizeof(Figures) / sizeof(double);
inline constexpr std::size_t kGroupedFigureCount = sizeof(GroupedFigures) / sizeof(double);
std::vector<NamedFigure> named(FigureSets& sets);

}  // namespace gemmsmith::model::hopper
