#include "input_flags.hpp"

#include <fmt/core.h>

#include "core/refuse.hpp"
#include "core/text.hpp"

namespace gemmsmith::cli {
namespace {

std::vector<std::int64_t> parse_tokens(const std::vector<std::string>& lists) {
  std::vector<std::int64_t> counts;
  for (std::string_view list : lists) {
    do {
      const std::string_view word = strip_blanks(take_until(list, ','));
      counts.push_back(to_integer<std::int64_t>(word).value_or(0));
      if (counts.back() < 1) refuse("--tokens has {}, but takes whole numbers from 1 up", excerpt(word));
    } while (!list.empty());
  }
  return counts;
}

void warn_of(const workload::Skipped& skipped, std::string_view what) {
  if (skipped.lines == 0) return;
  fmt::print(stderr, "gemmsmith: skipped {} {} {}:\n", skipped.lines, skipped.lines == 1 ? "line" : "lines",
             what);
  for (const workload::SkippedLine& line : skipped.first) {
    fmt::print(stderr, "  {}: {}: {}\n", line.where, line.cause, line.excerpt);
  }
}

}  // namespace

Options InputFlags::options() {
  return {{"INPUT", &inputs,
           "Logs, traces, CSVs, a model's config.json or folders of them; - is standard input", true},
          {"--dtype", &dtype, "The type of inputs that name none, and of a config.json"},
          {"--tp", &tensor_parallel, "For a config.json: the GPUs that share each layer (default 1)"},
          {"--tokens", &tokens, "For a config.json: the values of M (default 1,8,32,128,512,2048)"}};
}

Options InputFlags::options_with_input_file() {
  Options all = options();
  all.front().required = false;
  return all + Options{{"--input_file", &input_file, "QuickTune's INPUT; its files are written too"}};
}

std::vector<std::string> InputFlags::paths() const {
  std::vector<std::string> all = inputs;
  if (!input_file.empty()) all.insert(all.begin(), input_file);
  if (all.empty()) refuse("INPUT is required (see --help)");
  return all;
}

workload::Reading InputFlags::read(bool keeps_bench_lines) const {
  workload::ReadOptions settings{.tensor_parallel = tensor_parallel,
                                 .keeps_bench_lines = keeps_bench_lines,
                                 .assumed = assumed,
                                 .takes_groups = takes_groups};
  if (tensor_parallel < 1 || tensor_parallel > 65536)
    refuse("--tp is {}, but must lie between 1 and 65536", tensor_parallel);
  if (!dtype.empty()) settings.precision = parse_precision(dtype);
  if (!tokens.empty()) settings.tokens = parse_tokens(tokens);
  workload::Reading reading = read_and_warn(paths(), settings);
  if ((tensor_parallel != 1 || !tokens.empty()) && !reading.formats.contains("model config")) {
    refuse("--tp and --tokens apply to a model's config.json, and no input is one");
  }
  return reading;
}

workload::Reading read_and_warn(const std::vector<std::string>& inputs,
                                const workload::ReadOptions& options) {
  workload::Reading reading = workload::read_inputs(inputs, options);
  for (const std::string& note : reading.notes) fmt::print(stderr, "gemmsmith: {}\n", note);
  warn_of(reading.malformed, "that cannot be read");
  warn_of(reading.foreign, "of other output");
  for (const auto& [reason, listed] : reading.unsupported) {
    fmt::print(stderr, "gemmsmith: left out {} {} (first at {}): {}\n", listed.calls,
               listed.calls == 1 ? "call" : "calls", listed.where, reason);
  }
  return reading;
}

}  // namespace gemmsmith::cli
