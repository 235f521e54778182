// What the Hopper model knows beyond a Device. They are effective values: `gemmsmith-hopper-fit` fits them
// all together to sweeps of random shapes on an H100.
#pragma once

namespace gemmsmith::model::hopper {

/// Times are in clocks of a multiprocessor.
struct Figures {
  // Power.
  double clock_share = 0.845;    ///< Of the highest clock, under load.
  double power_share = 0.861;    ///< Of the peak matrix rate.
  double fetch_power = 0.0523;   ///< Of a line fetched from L2, in clocks of the matrix unit.
  double scaled_power = 1.34;    ///< Of FP8 with block scales, over that without.
  double widened_power = 0.966;  ///< Of MXFP4, over that of bf16.

  // DRAM.
  double memory_share = 1;         ///< Of the peak bandwidth.
  double short_runs = 0.11;        ///< Lost when each line is read only 128 bytes at a time.
  double kept_weights = 0.0417;    ///< Lost when weights push tokens and outputs out of L2.
  double crowded_memory = 0.0294;  ///< Lost with two blocks a multiprocessor.
  double idle_units = 0.426;       ///< Lost, times the square of the share of multiprocessors that are idle.
  double out_of_step_misses = 1.75;  ///< Cost of what Stream-K reads twice.

  // L2. Costs are relative to a request from a cluster that others ask for too.
  double cache_bytes = 35.6;  ///< In a clock, for each multiprocessor.
  double unmerged_fetch = 1.18;
  double common_tokens = 0.296;  ///< That every block asks for.
  double neighbours_tokens = 0.73;
  double neighbours_weights = 0.667;

  // One multiprocessor's supply.
  double memory_intake = 32.8;  ///< Bytes in a clock.
  double cache_intake = 115;
  double shared_bytes = 131;        ///< That wgmma reads in a clock.
  double latency = 2080;            ///< From a free stage to a full one.
  double multicast_latency = 38.8;  ///< For each further block.
  double loader_step = 123;
  double loader_box = 131;
  double gathered_scale = 1.46;  ///< For each token, if its block scales lie row-major.
  double pairing = 0.429;        ///< The extra load that a block of half size must expect beside it.

  // The consumers.
  double drain = 97.5;               ///< Waiting for wgmma with nothing else in flight.
  double least_panel = 159;          ///< The shortest pass through the main loop.
  double turn = 142;                 ///< Changing between two sets of FP8 products.
  double promotion_in_turns = 1.13;  ///< Matrix time with two sets, over that without promotion.
  double addition = 2.56;            ///< Of one promoted sum, beside wgmma.
  double scaled_addition = 3.38;
  double short_widening = 5.49;  ///< For each line of MXFP4 in a panel: with 32 tokens,
  double warp_widening = 3.65;   ///< with 8,
  double long_widening = 6.67;   ///< and with more.
  double widening_latency = 176;

  // The end of a tile.
  double output = 565;
  double direct_output = 1020;
  double output_byte = 0.0312;
  double swapped_output_byte = 0.0685;
  double unaligned_output_byte = 0.08;
  double cluster_sum = 88.6;
  double cluster_sum_byte = 0.0842;
  double workspace_sum = 3680;
  double workspace_sum_byte = 0.0271;

  // From one launch to the next.
  double launch = 2240;             ///< Until the matrix unit works again.
  double overlapped_launch = 1370;  ///< If the next kernel fits beside this one.
  double cluster_launch = 68;       ///< For each further block of a cluster.
  double memory_pause = 2320;       ///< Until DRAM is busy again.
  double overlapped_pause = 1700;
  double fixed_weights_pause = 1560;
  double head_start = 1.92;  ///< Rings of panels whose fetching the early start hides.
  double fixed_head_start = 1.73;
  double late_head_start = 0.186;
  double last_step = 2.05;  ///< Steps that are still to be multiplied when the last byte has come.
};

inline constexpr Figures kFigures;

}  // namespace gemmsmith::model::hopper
