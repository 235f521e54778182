// The CPU's analytical model: how long a problem takes with given settings.
#pragma once

#include "gemmsmith/plan.hpp"
#include "model/cpu/config.hpp"
#include "model/groups/even_routing.hpp"

namespace gemmsmith::cpu {

/// Fills in `arch` and the rates of a device whose clock is known, for `cores` physical cores.
void estimate_rates(Device& device, const InstructionSet& best, int cores);

using Prediction = model::Estimate;

Prediction predict(const Problem& problem, const Device& device, const InstructionSet& isa,
                   const Config& config);

/// No prediction for this instruction set is less.
double least_us(const Problem& problem, const Device& device, const InstructionSet& isa);

/// Where a miss costs most, half of L2 is left to the core's other thread, which a virtual machine may hide.
std::int64_t usable_l2_bytes(const Device& device);

/// What each of `threads` gets while all of them read.
double memory_bytes_per_cycle(const Device& device, int threads);

}  // namespace gemmsmith::cpu
