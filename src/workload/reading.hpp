// Reading workloads: any number of files, each in a format that is told from its content.
#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "workload/left_out.hpp"
#include "workload/models/deployment.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::workload {

/// Starts a comment in a call log, which goes on with the number of calls that only the vendor could run.
inline constexpr std::string_view kUnloggedCalls = "# calls that only the vendor can run: ";

struct ReadOptions {
  /// This applies to inputs that name no type, but not to models.
  std::optional<Precision> precision = std::nullopt;
  /// For a model: how it is run, and the values of M.
  Deployment deployment = {};
  std::vector<std::int64_t> tokens = {1, 8, 32, 128, 512, 2048};
  /// Whether entries get their `bench_line`, which doubles their size.
  bool keeps_bench_lines = true;
  /// This applies to lists of shapes whose type neither they, their names nor `precision` give.
  Precision assumed = Precision::bf16;
  /// Whoever goes on in hipBLASLt's terms leaves out what is no BLAS call, such as experts and INT4 weights.
  bool takes_only_blas = false;
  /// The interpreter that reads a model through transformers. If it is empty, none is started.
  std::string python = {};
};

struct SkippedLine {
  std::string where;  ///< It has the form "FILE:LINE".
  std::string cause;
  std::string excerpt;
};

/// Lines that were skipped for one kind of cause.
struct Skipped {
  static constexpr std::size_t kShown = 5;

  std::int64_t lines = 0;
  std::vector<SkippedLine> first = {};
};

struct UnsupportedCalls {
  std::int64_t calls = 0;
  std::string where;  ///< The first of them is here.
};

struct Reading {
  Workload workload;
  Skipped malformed;                                    ///< Lines that start like a call, but cannot be read.
  Skipped foreign;                                      ///< Lines of other output.
  std::map<std::string, UnsupportedCalls> unsupported;  ///< The key is the reason.
  std::set<std::string> formats;
  std::vector<std::string> notes;    ///< What was assumed or passed over, for the user to check.
  std::optional<TraceTotals> trace;  ///< It is set if an input has measured times.
  std::vector<Model> models;

  [[nodiscard]] std::int64_t skipped() const { return malformed.lines + foreign.lines; }
  /// The calls that are not in the workload.
  [[nodiscard]] LeftOut left_out() const;
};

/// Each input is a file, plain or gzipped, a folder of files, a model's folder or name on the hub, or "-" for
/// standard input. Throws InputError for one that is missing, empty, truncated or holds no GEMM. Within a
/// folder, only truncation is an error.
Reading read_inputs(std::span<const std::string> inputs, const ReadOptions& options = {});

/// Reads one open file, which may hold no GEMM. `name` is for messages, and may say the type: aiter's CSVs
/// name theirs nowhere else.
Reading read_stream(std::istream& input, const std::string& name, const ReadOptions& options = {});

}  // namespace gemmsmith::workload
