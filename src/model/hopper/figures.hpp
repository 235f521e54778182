// What the Hopper model knows beyond a Device. `gemmsmith-hopper-fit` fits these to sweeps of random shapes.
#pragma once

namespace gemmsmith::model::hopper {

/// Times are in clocks of a multiprocessor.
struct Figures {
  // Shares of the device's peak rates.
  double clock_share = 0.888;    ///< Under load.
  double power_share = 0.895;    ///< Of the matrix rate, that the whole card can feed with power.
  double fetch_power = 0.0534;   ///< Power of a line fetched from L2, in clocks of the matrix unit.
  double promoted_power = 1.24;  ///< Power of FP8 with its additions, over that without.
  double memory_share = 0.909;
  double short_runs = 0.0167;    ///< Lost when DRAM is read only one panel deep.
  double kept_weights = 0.0297;  ///< Lost when weights push tokens and outputs out of L2.

  // One panel.
  double shared_bytes = 113;        ///< That wgmma reads in a clock.
  double arriving_bytes = 68.6;     ///< That a multiprocessor takes in, in a clock.
  double cache_bytes = 33.2;        ///< That L2 delivers in a clock, for each multiprocessor.
  double unmerged_fetch = 1.18;     ///< Cost of a request that L2 cannot merge with a neighbour's.
  double lone_token_fetch = 0.867;  ///< Cost of tokens that every block asks for at once.
  double latency = 1660;            ///< From a free stage to a full one.
  double multicast_latency = 74.2;
  double loader_step = 209;
  double loader_box = 55.5;
  double drain = 206;      ///< Waiting for wgmma with nothing else in flight.
  double addition = 1.81;  ///< Of one promoted sum, beside wgmma.
  double scaled_addition = 2.8;
  double promotion_in_turns = 1.12;  ///< Matrix time with two sets of products, over that without promotion.
  double gathered_scale = 1.9;       ///< For each token, if its block scales lie row-major.
  double short_widening = 5.35;      ///< For each line of MXFP4.
  double long_widening = 6.33;
  double widening_latency = 228;
  double crowding = 0.301;  ///< Blocks of half size may land beside their own kind.

  // One tile.
  double output = 760;
  double output_byte = 0.0236;
  double unaligned_output_byte = 0.08;
  double cluster_sum = 402;
  double cluster_sum_byte = 0.0739;
  double workspace_sum = 3770;
  double workspace_sum_byte = 0.0299;

  // One launch.
  double launch = 4170;             ///< Until the matrix unit works again.
  double overlapped_launch = 2110;  ///< If the next kernel fits beside this one.
  double memory_pause = 2870;       ///< Until DRAM is busy again.
  double overlapped_pause = 1480;
  double fixed_weights_pause = 692;
  double cluster_launch = 109;  ///< For each further block of a cluster.
};

inline constexpr Figures kFigures;

}  // namespace gemmsmith::model::hopper
