// What the reader of each format hands to the common part.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "workload/workload.hpp"

namespace gemmsmith::workload {

struct Call {
  Problem problem;  ///< It has not been validated yet.
  std::int64_t count = 1;
  /// The text proves that nothing is missing at its end.
  bool whole = false;
  std::optional<Served> served = std::nullopt;
  std::string bench_line = {};  ///< See Workload::Entry.
};

/// The part of a line that describes one call.
struct CallText {
  std::string_view text;
  bool ended = true;                                  ///< See Line::ended.
  std::optional<Precision> precision = std::nullopt;  ///< See ReadOptions.
};

// Each of these throws InputError for text that is malformed or incomplete, and Unsupported for a GEMM that
// we cannot run.
Call parse_hipblaslt_bench(const CallText& line);
Call parse_rocblas_bench(const CallText& line);
Call parse_rocm_profile(const CallText& line);
Call parse_cublaslt_trace(const CallText& line);
Call parse_tunableop(const CallText& line);

}  // namespace gemmsmith::workload
