// What the Hopper model knows beyond a Device. `gemmsmith-hopper-fit` fits these to sweeps of random shapes.
#pragma once

namespace gemmsmith::model::hopper {

/// Times are in clocks of a multiprocessor.
struct Figures {
  // Shares of the device's peak rates.
  double clock_share = 0.88;    ///< Under load.
  double power_share = 0.76;    ///< Of the matrix rate, that the whole card can feed with power.
  double fetch_power = 0.05;    ///< Power of a line fetched from L2, in clocks of the matrix unit.
  double promoted_power = 1.1;  ///< Power of FP8 with its additions, over that without.
  double memory_share = 0.93;
  double short_runs = 0.03;    ///< Lost when DRAM is read only one panel deep.
  double kept_weights = 0.03;  ///< Lost when weights push tokens and outputs out of L2.

  // One panel.
  double shared_bytes = 140;      ///< That wgmma reads in a clock.
  double arriving_bytes = 64;     ///< That a multiprocessor takes in, in a clock.
  double cache_bytes = 42;        ///< That L2 delivers in a clock, for each multiprocessor.
  double unmerged_fetch = 1.4;    ///< Cost of a request that L2 cannot merge with a neighbour's.
  double lone_token_fetch = 0.6;  ///< Cost of tokens that every block asks for at once.
  double latency = 1400;          ///< From a free stage to a full one.
  double multicast_latency = 100;
  double loader_step = 150;
  double loader_box = 60;
  double drain = 150;   ///< Waiting for wgmma with nothing else in flight.
  double addition = 2;  ///< Of one promoted sum, beside wgmma.
  double scaled_addition = 3;
  double promotion_in_turns = 1.1;  ///< Matrix time with two sets of products, over that without promotion.
  double gathered_scale = 1;        ///< For each token, if its block scales lie row-major.
  double short_widening = 4.7;      ///< For each line of MXFP4.
  double long_widening = 6;
  double widening_latency = 400;
  double crowding = 0.2;  ///< Blocks of half size may land beside their own kind.

  // One tile.
  double output = 500;
  double output_byte = 0.025;
  double unaligned_output_byte = 0.08;
  double cluster_sum = 600;
  double cluster_sum_byte = 0.03;
  double workspace_sum = 2500;
  double workspace_sum_byte = 0.06;

  // One launch.
  double launch = 3000;             ///< Until the matrix unit works again.
  double overlapped_launch = 2200;  ///< If the next kernel fits beside this one.
  double memory_pause = 2500;       ///< Until DRAM is busy again.
  double overlapped_pause = 1200;
  double fixed_weights_pause = 500;
  double cluster_launch = 100;  ///< For each further block of a cluster.
};

inline constexpr Figures kFigures;

}  // namespace gemmsmith::model::hopper
