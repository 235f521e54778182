// A grouped kernel, bound to a product.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/grouped/fit.hpp"
#include "backends/cuda/grouped/params.hpp"
#include "gemmsmith/device.hpp"

namespace gemmsmith::cuda::grouped {

class ProductLaunch {
 public:
  /// `why_not` has passed them, and the device is current.
  ProductLaunch(const Product& product, const ProductConfig& config, const Device& device);

  /// The partial sums follow the workspace's counters.
  [[nodiscard]] std::size_t partial_sum_bytes() const;
  [[nodiscard]] std::size_t table_bytes() const;

  /// The table lies at `table`, and must be written before the launch.
  [[nodiscard]] Params prepare(const Operands& operands, const Scalars& scalars, stages::Workspace workspace,
                               std::byte* table) const;
  void operator()(const Params& params, cudaStream_t stream) const;

 private:
  void describe_tokens(const Product& product);
  void describe_weights(const Product& product);
  void describe_output(const Device& device);

  Params params_;
  Problem problem_;
  Tile tile_;
  const void* kernel_;
  std::int64_t up_bytes_ = 0;  ///< The second half's weights begin here.
};

}  // namespace gemmsmith::cuda::grouped
