// The matrix instructions in software. They check the kernels' indexing, not the hardware's rounding.
#pragma once

#include <cstddef>

#include "gemmsmith/dtype.hpp"

namespace gemmsmith::hip::stand_in {

/// D[i][j] = C[i][j] + the sum over k of A[i][k] * B[k][j], for i and j below 16. With g = wave / 16,
///
///     A[i][k] is in lane 16 * (k / run % g) + i, as element k / (run * g) * run + k % run, and B alike;
///     D[i][j] is in lane 16 * (i / (16 / g)) + j, as element i % (16 / g).
///
/// These are the layouts of AMD's matrix instruction calculator and Composable Kernel; docs/hip.md says which
/// gave which.
struct Instruction {
  DType type;
  int wave;
  int k;
  int run;
};

/// Every lane of a wave calls it. `sums` holds the lane's part of C, and gets its part of D.
void execute(const Instruction& instruction, const void* a, const void* b, void* sums);

/// Makes the instructions give D transposed.
inline bool confuses_lanes = false;

}  // namespace gemmsmith::hip::stand_in
