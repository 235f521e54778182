#include "bench_problems.hpp"

#include "bench/layer.hpp"
#include "bench/wide_suite.hpp"
#include "core/refuse.hpp"
#include "workload/band.hpp"

namespace gemmsmith::cli {
namespace {

constexpr std::int64_t kUsualShapes = 100;
constexpr std::int64_t kMostShapes = 100'000;

std::vector<Problem> of_expert_models(const ProblemFlags& given) {
  if (given.experts || given.top_k) refuse("--suite experts spells out its own --experts and --top-k");
  std::vector<std::int64_t> counts(bench::kExpertTokens.begin(), bench::kExpertTokens.end());
  if (given.m) counts = {*given.m};
  std::vector<Problem> problems;
  for (const auto& [sizes, like_gpt_oss] : bench::kExpertModels) {
    ProblemFlags flags = given;
    flags.experts = sizes.experts;
    flags.top_k = sizes.top;
    flags.bias |= like_gpt_oss;
    flags.interleaved |= like_gpt_oss;
    for (const std::int64_t tokens : counts)
      problems.push_back(flags.problem(tokens, 2 * sizes.intermediate, sizes.hidden));
  }
  return problems;
}

}  // namespace

Options BenchProblems::options() {
  Options of_workload = workload_.options();
  std::erase_if(of_workload, [](const Option& option) { return option.names == "--dtype"; });
  for (Option& option : of_workload) option.required = false;
  return flags_.options() + of_workload +
         Options{{"--suite", &suite_,
                  "llm, wide, router, layer, experts or selection. With a suite or INPUT, -m, -n and -k "
                  "select problems"},
                 {"--band", &band_, "Only decode (M under 64), middle (under 1024) or prefill"},
                 {"--seed", &seed_, "Of the random shapes of the suites wide and selection (default 0)"},
                 {"--count", &count_, "Shapes in the suites wide (default 360) and selection (100)"}};
}

std::vector<Problem> BenchProblems::list(const Device& device) {
  if (!given()) refuse("give a problem (-m, -n and -k), --suite, or a workload's files");
  if (!suite_.empty() && !workload_.inputs.empty()) refuse("give --suite or a workload's files, not both");
  if ((seed_ || count_) && !is_selection_suite() && !is_wide_suite())
    refuse("--seed and --count apply to --suite wide and --suite selection");
  if (workload_.inputs.empty() && workload_.has_model_flags())
    refuse("--tp, --ep, --for and --tokens apply to a model, and none is given");

  ProblemFlags flags = flags_;
  if (flags.dtype.empty()) flags.dtype = name_of(suite_ == "router" ? Precision::f32 : workload_.assumed);
  std::vector<Problem> problems;
  if (!workload_.inputs.empty()) {
    problems = of_workload(flags);
  } else {
    problems = suite_.empty() ? std::vector{flags.problem()} : of_suite(flags, device);
  }

  const std::optional<workload::Band> band =
      band_.empty() ? std::nullopt : std::optional(workload::parse_band(band_));
  std::erase_if(problems, [&](const Problem& p) {
    return p.empty() || flags.m.value_or(p.m) != p.m || flags.n.value_or(p.n) != p.n ||
           flags.k.value_or(p.k) != p.k || (band && workload::band_of(p.m) != *band);
  });
  if (problems.empty()) refuse("there is nothing to do: every problem is empty or left out by the flags");
  return problems;
}

std::vector<bench::SuiteShape> BenchProblems::suite_shapes(const Device& device) const {
  if (count_ && (*count_ < 1 || *count_ > kMostShapes))
    refuse("--count is {}, but must lie between 1 and {}", *count_, kMostShapes);
  if (suite_ == "llm") return bench::llm_suite();
  if (suite_ == "router") return bench::router_suite();
  if (is_wide_suite()) return bench::wide_suite(seed_.value_or(0), count_.value_or(bench::kWideShapes));
  if (is_selection_suite())
    return bench::selection_suite(device.kind, seed_.value_or(0), count_.value_or(kUsualShapes));
  refuse("there is no suite {}; the suites are: llm, wide, router, layer, experts, selection",
         excerpt(suite_));
}

std::vector<Problem> BenchProblems::of_suite(ProblemFlags flags, const Device& device) const {
  // Models keep 4-bit weights packed.
  const Scheme& scheme = scheme_of(parse_precision(flags.dtype));
  flags.packed |= is_4bit(scheme.weights.type) && !is_4bit(scheme.tokens.type);
  if (is_experts_suite()) return of_expert_models(flags);

  std::vector<Problem> problems;
  for (const auto [m, n, k] : suite_shapes(device)) {
    const bool gated = parse_activation(flags.activation) == Activation::swiglu;
    problems.push_back(flags.problem(m, gated ? n + n % 2 : n, k));
  }
  return problems;
}

std::vector<Problem> BenchProblems::of_workload(ProblemFlags flags) {
  const Precision precision = workload::parse_storage(flags.dtype).precision;
  flags.dtype = name_of(precision);
  if (flags.problem(2, 2, 2) != make_problem(2, 2, 2, precision))
    refuse("a workload spells out its own problems; only --dtype, -m, -n and -k apply to it");
  workload_.dtype = flags_.dtype;
  const workload::Reading reading = workload_.read();
  std::vector<Problem> problems;
  for (const auto& entry : reading.workload.entries()) {
    problems.push_back(entry.problem);
    counts_[entry.problem] = entry.count;
  }
  left_out_ = reading.left_out();
  models_ = reading.models;
  return problems;
}

Precision BenchProblems::precision() const {
  return flags_.dtype.empty() ? workload_.assumed : parse_precision(flags_.dtype);
}

std::vector<std::int64_t> BenchProblems::layer_tokens() const {
  ProblemFlags flags = flags_;
  flags.dtype = name_of(precision());
  if (flags.n || flags.k || seed_ || count_ || !workload_.inputs.empty() || workload_.has_model_flags() ||
      flags.problem(2, 2, 2) != make_problem(2, 2, 2, precision()))
    refuse("--suite layer spells out its own problems; only --dtype, -m and --band apply to it");
  std::vector<std::int64_t> tokens(bench::kLayerTokens.begin(), bench::kLayerTokens.end());
  if (flags.m) tokens = {*flags.m};
  std::erase_if(tokens, [&](std::int64_t m) {
    return m == 0 || (!band_.empty() && workload::band_of(m) != workload::parse_band(band_));
  });
  if (tokens.empty()) refuse("there is nothing to do: every problem is empty or left out by the flags");
  return tokens;
}

std::int64_t BenchProblems::calls_of(const Problem& problem) const {
  const auto found = counts_.find(problem);
  return found != counts_.end() ? found->second : 1;
}

}  // namespace gemmsmith::cli
