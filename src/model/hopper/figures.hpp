// What the Hopper model knows beyond a Device. They are effective values: `gemmsmith-hopper-fit` fits them
// all together to sweeps of random shapes on an H100.
#pragma once

namespace gemmsmith::model::hopper {

/// Times are in clocks of a multiprocessor.
struct Figures {
  // Power.
  double clock_share = 0.852;   ///< Of the highest clock, under load.
  double power_share = 0.869;   ///< Of the peak matrix rate.
  double fetch_power = 0.0563;  ///< Of a line fetched from L2, in clocks of the matrix unit.
  double scaled_power = 1.35;   ///< Of FP8 with block scales, over that without.
  double widened_power = 1.07;  ///< Of MXFP4, over that of bf16.

  // DRAM.
  double memory_share = 0.98;      ///< Of the peak bandwidth.
  double short_runs = 0.0836;      ///< Lost when each line is read only 128 bytes at a time.
  double kept_weights = 0.0401;    ///< Lost when weights push tokens and outputs out of L2.
  double crowded_memory = 0.0363;  ///< Lost with two blocks a multiprocessor.
  double out_of_step_misses = 1.22;

  // L2. Costs are relative to a request from a cluster that others ask for too.
  double cache_bytes = 36.9;  ///< In a clock, for each multiprocessor.
  double unmerged_fetch = 1.17;
  double common_tokens = 0.269;  ///< That every block asks for.
  double neighbours_tokens = 0.63;
  double neighbours_weights = 0.87;

  // One multiprocessor's supply.
  double memory_intake = 29.2;  ///< Bytes in a clock.
  double cache_intake = 147;
  double shared_bytes = 116;        ///< That wgmma reads in a clock.
  double latency = 2060;            ///< From a free stage to a full one.
  double multicast_latency = 47.3;  ///< For each further block.
  double loader_step = 158;
  double loader_box = 111;
  double gathered_scale = 1.71;  ///< For each token, if its block scales lie row-major.
  double pairing = 0.371;        ///< The extra load that a block of half size must expect beside it.

  // The consumers.
  double drain = 112;  ///< Waiting for wgmma with nothing else in flight.
  double least_panel = 120;
  double turn = 48.4;                ///< Changing between two sets of FP8 products.
  double promotion_in_turns = 1.16;  ///< Matrix time with two sets, over that without promotion.
  double addition = 1.52;            ///< Of one promoted sum, beside wgmma.
  double scaled_addition = 2.55;
  double short_widening = 4.83;  ///< For each line of MXFP4 in a panel.
  double warp_widening = 3.8;
  double long_widening = 6.35;
  double widening_latency = 214;

  // The end of a tile.
  double output = 584;
  double direct_output = 1340;
  double output_byte = 0.0387;
  double swapped_output_byte = 0.0627;
  double unaligned_output_byte = 0.08;
  double cluster_sum = 81.5;
  double cluster_sum_byte = 0.0834;
  double workspace_sum = 3600;
  double workspace_sum_byte = 0.027;

  // From one launch to the next.
  double launch = 2480;             ///< Until the matrix unit works again.
  double overlapped_launch = 1840;  ///< If the next kernel fits beside this one.
  double cluster_launch = 72.6;     ///< For each further block of a cluster.
  double memory_pause = 1980;       ///< Until DRAM is busy again.
  double overlapped_pause = 1780;
  double fixed_weights_pause = 1730;
  double head_start = 1.46;  ///< The share of the ring that is filled by then.
  double fixed_head_start = 1.45;
  double late_head_start = 0.191;
  double last_step = 1.75;  ///< Steps that are still to be multiplied when the last byte has come.
};

inline constexpr Figures kFigures;

}  // namespace gemmsmith::model::hopper
