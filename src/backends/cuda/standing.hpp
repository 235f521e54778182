// Where our kernels stand against cuBLASLt's. This needs neither a GPU nor CUDA.
#pragma once

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/solution.hpp"

namespace gemmsmith::cuda {

/// Whether `best`, our choice for the problem, is known to be about as fast as cuBLASLt's, or faster.
bool keeps_up(const Problem& problem, const Solution& best, const Device& device);

}  // namespace gemmsmith::cuda
