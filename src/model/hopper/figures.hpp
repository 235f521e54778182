// What the Hopper model knows beyond a Device. They are effective values: `gemmsmith-hopper-fit` fits them
// all together to sweeps of random shapes on an H100.
#pragma once

namespace gemmsmith::model::hopper {

/// Of the direct kernels. Times are in clocks of a multiprocessor.
struct DirectFigures {
  // Issue slots of a warp.
  double warp_start = 67.4;
  double scaled_warp_start = 149;  ///< With block scales.
  double fp8_slab = 474;           ///< In one panel.
  double scaled_slab = 424;
  double widening = 219;  ///< Of a slab of MXFP4,
  double general_widening = 400;
  double widening_panel = 61.2;  ///< and of its tokens.

  // One multiprocessor's supply.
  double latency = 1050;       ///< Of a round of loads.
  double token_latency = 137;  ///< More with 8 tokens.
  double next_wave = 1800;
  double memory_intake = 36;  ///< Bytes in a clock.
  double block_intake = 17;
  double token_intake = 56.1;

  // Shares of DRAM's time that are lost.
  double scattered_lines = 0.0119;
  double scale_bytes = 0.205;
  double token_waste = 0.0265;  ///< With 8 tokens and one slab.

  // From one launch to the next, as below.
  double launch = 1590;
  double block_launch = 0.833;
  double pause = 2240;
  double thin_wave = 775;      ///< More, if the last of several waves is nearly empty,
  double thin_round = 223;     ///< and for each of its rounds.
  double head_start = 0.0704;  ///< In rounds.
  double fixed_head_start = 0.403;
};

/// Times are in clocks of a multiprocessor.
struct Figures {
  DirectFigures direct;

  // Power.
  double clock_share = 0.879;   ///< Of the highest clock, under load.
  double power_share = 0.906;   ///< Of the peak matrix rate.
  double fetch_power = 0.0536;  ///< Of a line fetched from L2, in clocks of the matrix unit.
  double scaled_power = 1.2;    ///< Of FP8 with block scales, over that without.
  double widened_power = 0.75;  ///< Of MXFP4, over that of bf16.

  // DRAM.
  double memory_share = 1;         ///< Of the peak bandwidth.
  double short_runs = 0.111;       ///< Lost when each line is read only 128 bytes at a time.
  double kept_weights = 0.0448;    ///< Lost when weights push tokens and outputs out of L2.
  double crowded_memory = 0.0182;  ///< Lost with two blocks a multiprocessor.
  double idle_units = 0.476;       ///< Lost, times the square of the share of multiprocessors that are idle.
  double out_of_step_misses = 1.58;  ///< Cost of what Stream-K reads twice.

  // L2. Costs are relative to a request from a cluster that others ask for too.
  double cache_bytes = 35.5;  ///< In a clock, for each multiprocessor.
  double unmerged_fetch = 1.23;
  double common_tokens = 0.162;  ///< That every block asks for.
  double neighbours_tokens = 0.643;
  double neighbours_weights = 0.772;
  double row_tokens = 0.54;  ///< In a single wave, whose tiles start row by row.
  double row_split_tokens = 0.45;
  double row_multicast_tokens = 0.72;
  double row_weights = 1.19;

  // One multiprocessor's supply.
  double memory_intake = 23.7;  ///< Bytes in a clock.
  double cache_intake = 185;
  double shared_bytes = 105;        ///< That wgmma reads in a clock.
  double latency = 2270;            ///< From a free stage to a full one.
  double multicast_latency = 23.5;  ///< For each further block.
  double loader_step = 74.8;
  double loader_box = 156;
  double gathered_scale = 1.48;  ///< For each token, if threads copy its block scales.
  double pairing = 0.157;        ///< The extra load that a block of half size must expect beside it.

  // The consumers.
  double drain = 90.1;       ///< Waiting for wgmma with nothing else in flight.
  double least_panel = 120;  ///< The shortest pass through the main loop.
  double addition = 1.64;    ///< Of one promoted sum, beside wgmma.
  double widening = 4.85;    ///< For each line of MXFP4 in a panel.
  double widening_latency = 50;

  // The end of a tile.
  double output = 871;
  double direct_output = 1390;
  double output_byte = 0.0281;
  double swapped_output_byte = 0.0497;
  double unaligned_output_byte = 0.08;
  double output_window = 132;  ///< For each that a warp stores.
  double cluster_sum = 43.6;
  double cluster_sum_byte = 0.0874;
  double workspace_sum = 4700;
  double workspace_sum_byte = 0.0306;

  // From one launch to the next.
  double launch = 3030;             ///< Until the matrix unit works again.
  double overlapped_launch = 1710;  ///< If the next kernel fits beside this one.
  double moved_launch = 411;        ///< More, if it starts early only by taking other multiprocessors.
  double block_launch = 1.76;       ///< For each block.
  double scaled_launch = 686;       ///< For the first block scales.
  double cluster_launch = 51.2;     ///< For each further block of a cluster.
  double memory_pause = 1980;       ///< Until DRAM is busy again.
  double overlapped_pause = 1960;
  double fixed_weights_pause = 1600;
  double head_start = 2.35;  ///< Rings of panels whose fetching the early start hides.
  double fixed_head_start = 1.65;
  double late_head_start = 0.329;
  double last_step = 1.66;  ///< Steps that are still to be multiplied when the last byte has come.
};

inline constexpr Figures kFigures;

}  // namespace gemmsmith::model::hopper
