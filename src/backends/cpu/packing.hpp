// Packed weights: strips of kStrip columns, each a row-major [K, kStrip] matrix of the stored type, the last
// one filled up with zeros. Kernels read a strip from front to back, whatever M and the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemmsmith/problem.hpp"
#include "gemmsmith/stages/portable.hpp"
#include "model/cpu_config.hpp"

namespace gemmsmith::cpu {

/// Elements in one matrix of a batch.
constexpr std::int64_t packed_elements(const Problem& problem) {
  return stages::round_up(problem.n, kStrip) * problem.k;
}

constexpr std::int64_t packed_index(std::int64_t depth, std::int64_t k, std::int64_t column) {
  return (column / kStrip * depth + k) * kStrip + column % kStrip;
}

std::size_t packed_bytes(const Problem& problem);
void pack(const Problem& problem, const void* plain, void* packed, int threads);
void unpack(const Problem& problem, const void* packed, void* plain, int threads);

}  // namespace gemmsmith::cpu
