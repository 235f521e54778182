#include "workload/reading.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "io/line_reader.hpp"
#include "io/unpacked_input.hpp"
#include "workload/model_reader.hpp"

namespace gemmsmith::workload {
namespace {

namespace fs = std::filesystem;

void append(Skipped& all, const Skipped& more) {
  all.lines += more.lines;
  for (const SkippedLine& line : more.first) {
    if (all.first.size() < Skipped::kShown) all.first.push_back(line);
  }
}

void append(Reading& all, Reading more) {
  if (all.workload.entries().empty()) {
    all.workload = std::move(more.workload);
  } else {
    all.workload.add(more.workload);
  }
  append(all.malformed, more.malformed);
  append(all.foreign, more.foreign);
  for (const auto& [reason, calls] : more.unsupported) {
    const auto [listed, is_new] = all.unsupported.emplace(reason, calls);
    if (!is_new) listed->second.calls = saturating_fma(1, listed->second.calls, calls.calls);
  }
  if (all.trace && more.trace) all.trace->add(*more.trace);
  if (!all.trace) all.trace = more.trace;
  std::ranges::move(more.models, std::back_inserter(all.models));
  all.formats.merge(more.formats);
  all.notes.insert(all.notes.end(), more.notes.begin(), more.notes.end());
}

bool holds_gemms(const Reading& reading) {
  return !reading.workload.entries().empty() || !reading.unsupported.empty();
}

[[noreturn]] void refuse_without_gemms(const std::string& name, const Reading& reading) {
  if (!reading.malformed.first.empty()) {
    const SkippedLine& line = reading.malformed.first.front();
    refuse("{}: {}; no line of the file is a whole GEMM call", line.where, line.cause);
  }
  if (reading.foreign.first.empty()) refuse("{} is empty: it holds no GEMM call", name);
  refuse(
      "{} holds no GEMM call in a known format; it starts {}. Known are the logs of hipBLASLt, rocBLAS, "
      "cuBLAS, cuBLASLt and gemmsmith, PyTorch's traces and TunableOp files, TraceLens's GEMM sheets, vLLM's "
      "tuned configs, CSVs with columns M, N and K, and a model's config.json",
      name, reading.foreign.first.front().excerpt);
}

std::string name_of_input(const std::string& path) { return path == "-" ? "standard input" : path; }

Reading read_one(const std::string& path, const ReadOptions& options) {
  io::UnpackedInput stream(path, name_of_input(path));
  return read_stream(stream, name_of_input(path), options);
}

/// Ranks that made no call leave empty logs, and other files lie beside the logs.
Reading read_folder(const std::string& folder, const ReadOptions& options) {
  std::error_code error;
  std::vector<std::string> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::error_code ignored;
    const bool hidden = entry.path().filename().string().starts_with('.');
    if (!hidden && entry.is_regular_file(ignored)) paths.push_back(entry.path().string());
  }
  if (error) refuse("{}: cannot be read: {}", folder, error.message());
  std::ranges::sort(paths);

  Reading all;
  for (const std::string& path : paths) {
    try {
      Reading reading = read_one(path, options);
      if (!holds_gemms(reading)) throw io::ForeignFile(path + " holds no GEMM call");
      append(all, std::move(reading));
    } catch (const io::ForeignFile& cause) {
      all.notes.push_back(std::string("passed over: ") + cause.what());
    }
  }
  if (!holds_gemms(all)) refuse("{} is a folder, and no file in it holds a GEMM call", folder);
  return all;
}

Reading read_input(const std::string& input, const ReadOptions& options) {
  if (is_hub_name(input) && !options.python.empty()) {
    std::istringstream nothing;
    Scan scan{{nothing, input}, options};
    read_hub_model(scan);
    return std::move(scan.reading);
  }
  if (is_checkpoint(input)) return read_one((fs::path(input) / "config.json").string(), options);
  std::error_code ignored;
  return fs::is_directory(input, ignored) ? read_folder(input, options) : read_one(input, options);
}

}  // namespace

LeftOut Reading::left_out() const {
  LeftOut all;
  for (const auto& [reason, listed] : unsupported) all.add(reason, listed.calls);
  all.add("lines that cannot be read", malformed.lines);
  return all;
}

Reading read_inputs(std::span<const std::string> inputs, const ReadOptions& options) {
  Reading all;
  for (const std::string& input : inputs) {
    Reading reading = read_input(input, options);
    if (!holds_gemms(reading)) refuse_without_gemms(name_of_input(input), reading);
    append(all, std::move(reading));
  }
  if (all.formats.contains("cuBLAS log") && all.formats.contains("cuBLASLt log"))
    all.notes.emplace_back("cuBLASLt's log repeats the calls in cuBLAS's, so those of one run count twice");
  return all;
}

}  // namespace gemmsmith::workload
