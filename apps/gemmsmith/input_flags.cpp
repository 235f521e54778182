#include "input_flags.hpp"

#include <fmt/core.h>

#include <cstdlib>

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
           "Logs, traces, CSVs or folders of them; a model's config.json, folder or name on the hub; - is "
           "standard input",
           true},
          {"--dtype", &dtype, "The type of inputs that name none, and of a model"},
          {"--for", &caller,
           "For a model: take the calls that vllm (the plugin), optimize, cublas (plain vLLM) or "
           "transformers makes"},
          {"--tp", &tensor_parallel, "For a model: the GPUs that share each layer (default 1)"},
          {"--ep", &expert_parallel, "For a model: the GPUs that the experts are dealt to (default 1)"},
          {"--tokens", &tokens,
           "For a model: the values of M (default 1,8,32,128,512,2048; with --for, those of vLLM's graphs, "
           "and up to 16384)"}};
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

workload::ReadOptions InputFlags::read_options() const {
  for (const auto& [flag, gpus] : {std::pair{"--tp", tensor_parallel}, {"--ep", expert_parallel}}) {
    if (gpus < 1 || gpus > 65536) refuse("{} is {}, but must lie between 1 and 65536", flag, gpus);
  }
  if (tensor_parallel % expert_parallel != 0 && expert_parallel % tensor_parallel != 0)
    refuse("--tp is {} and --ep is {}, but one must divide the other", tensor_parallel, expert_parallel);
  const char* const python = std::getenv("GEMMSMITH_PYTHON");
  workload::ReadOptions settings{
      .deployment = {workload::parse_caller(caller), tensor_parallel, expert_parallel},
      .assumed = assumed,
      .takes_only_blas = takes_only_blas,
      .python = python != nullptr ? python : "python3"};
  if (settings.deployment.caller == workload::Caller::optimize && tensor_parallel * expert_parallel > 1)
    refuse("--for optimize takes no --tp or --ep, since optimize leaves sharded layers as they are");
  if (!dtype.empty()) {
    settings.deployment.storage = workload::parse_storage(dtype);
    settings.precision = settings.deployment.storage->precision;
  }
  if (!caller.empty()) settings.tokens = workload::serving_tokens();
  if (!tokens.empty()) settings.tokens = parse_tokens(tokens);
  return settings;
}

workload::Reading InputFlags::read(bool keeps_bench_lines) const {
  workload::ReadOptions settings = read_options();
  settings.keeps_bench_lines = keeps_bench_lines;
  workload::Reading reading = read_and_warn(paths(), settings);
  if (!reading.models.empty()) return reading;
  if (has_model_flags()) refuse("--tp, --ep, --for and --tokens apply to a model, and no input is one");
  if (settings.deployment.storage && settings.deployment.storage->zero_points)
    refuse("--dtype {} applies to a model; other inputs take int4_weight", dtype);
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
