// The call log's format: a header, then one call a line. Processes that share a file each append a header.
//
//   # gemmsmith call log, version 1
//   m=8 n=64 k=32 a=bf16 b=bf16 d=bf16 | device=NVIDIA H100 | solution=cuda.tiled | source=table
//
// `graph=recorded` or `graph=replayed`, `count=N` and `passed_over=REASON` may follow. A reader skips fields
// that it does not know.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gemmsmith/plan.hpp"

namespace gemmsmith {

/// The solution of a call that the preload library passed on to cuBLAS as it was.
inline constexpr std::string_view kVendorsChoice = "vendor";

enum class InGraph : std::uint8_t { no, recorded, replayed };

struct CallRecord {
  Problem problem;
  std::string device;  ///< Device::name.
  std::string solution;
  std::optional<Source> source = Source::model;  ///< Unset, and spelt `vendor`, if we had no say.
  std::string passed_over;  ///< Why the table's row for this problem was not used; empty if it had none.
  std::int64_t count = 1;   ///< Calls that the line stands for.
  InGraph graph = InGraph::no;

  bool operator==(const CallRecord&) const = default;
};

/// Lines are given and taken without their ends.
std::string call_log_header();
std::string to_line(const CallRecord& record);

/// Throws InputError for the header of a version that this build cannot read.
bool is_call_log_header(std::string_view line);
/// Whether the line is meant as a record, though `parse_call_record` may still refuse it.
bool looks_like_call_record(std::string_view line);
/// Throws InputError with the cause; the caller adds the file and line. The problem is not validated.
CallRecord parse_call_record(std::string_view line);

}  // namespace gemmsmith
