// The whole formula in FP64. It shares no arithmetic and no decoder with the kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "gemmsmith/operands.hpp"
#include "reference/encoding.hpp"
#include "reference/sum.hpp"

namespace gemmsmith::reference {

/// A problem's inputs in host memory. Packed weights are given as `with_plain_weights` lays them out.
struct Inputs {
  Array a{};
  Array b{};
  Array c{};
  Array bias{};
  Array a_scales{};
  Array b_scales{};
  Array gain{};
  Array groups{};
  Array router_weights{};
  Array expert_map{};
  Array down{};
  Array down_scales{};
  Array down_bias{};
  Array b_zero_points{};
  Array down_zero_points{};
  Array b_global_scale{};  ///< Without data, these two are 1.
  Array down_global_scale{};
  double a_global_scale = 1;
  double d_scale = 1;
  double static_scale = 1;
  double hidden_scale = 1;
  Scalars scalars{};
};

/// The elements of D where these batches, rows and columns cross.
struct Grid {
  std::vector<std::int64_t> batches;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> columns;
};

/// The grid's elements before they are rounded to D's type, by batch, then row, then column. A row that is in
/// no group gets zeros.
std::vector<Bounded> evaluate(const Problem& problem, const Inputs& inputs, DeviceKind device,
                              const Grid& grid);

/// Threads for `work` multiply-adds or bytes: small jobs are done before more threads would wake.
int threads_for(std::int64_t work);

}  // namespace gemmsmith::reference
