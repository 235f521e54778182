// The bench lines and profile lines of hipBLASLt and rocBLAS.
#include <algorithm>

#include "core/refuse.hpp"
#include "io/text.hpp"
#include "io/yaml.hpp"
#include "workload/call.hpp"
#include "workload/grouped_call.hpp"
#include "workload/hipblaslt_call.hpp"
#include "workload/rocm_fields.hpp"

namespace gemmsmith::workload {
namespace {

/// Ranks that share a stream write into each other's lines, which shows as a repeated size.
io::Fields flags_of(std::string_view text) {
  take_word(text);
  io::Fields fields = io::parse_flags(text);
  if (contains(text, "-bench -") || (!fields.has({"grouped_gemm"}) &&
                                     std::ranges::count(fields.all(), "m", &io::Fields::Field::name) > 1)) {
    refuse("two calls are mixed on this line");
  }
  return fields;
}

void require(const io::Fields& fields, io::Fields::Names flag) {
  if (fields.text(flag).empty()) refuse("the line ends before --{}", *flag.begin());
}

/// Takes "gemm_ex" as in bench lines, or "sgemm_ex" as in profiles, and returns the type's letter if any.
std::string_view check_rocblas_function(std::string_view function) {
  const std::size_t start = function.find("gemm");
  if (start > 1 || contains(function, "gemmt")) refuse("{} is not a GEMM", excerpt(function));
  if (contains(function, "gemm_batched")) throw Unsupported("batches given as pointers are not supported");
  return function.substr(0, start);
}

Problem problem_of(const io::Fields& fields, const CallText& line, bool grouped) {
  const Precision untyped = line.precision.value_or(Precision::f16);
  return grouped ? problem_of_grouped_call(fields, untyped) : problem_of_rocm_fields(fields, untyped);
}

std::optional<Served> served_of(const io::Fields& fields) {
  const std::string_view index = fields.text({"solution_index"});
  if (index.empty() || fields.has({"rocblas_function"})) return std::nullopt;
  return Served{.device = std::string(kHipblasltDevice), .solution = std::string(index)};
}

/// The loggers write only `name: word` pairs, and splitting those is several times as fast as parsing YAML.
/// Returns nothing for any other text.
std::optional<io::Fields> logged_pairs(std::string_view text) {
  const auto is_word = [](std::string_view word) {
    return std::ranges::all_of(word, [](char c) {
      return is_digit(c) || (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || c == '.' || c == '-';
    });
  };
  io::Fields fields;
  while (!text.empty()) {
    std::string_view pair = take_until(text, ',');
    const std::string_view name = strip_blanks(take_until(pair, ':'));
    const std::string_view value = unquote(pair);
    if (!is_word(name) || !is_word(value)) return std::nullopt;
    if (!name.empty()) fields.add(name, value);
  }
  return fields;
}

}  // namespace

Call parse_hipblaslt_bench(const CallText& line) {
  const io::Fields fields = flags_of(line.text);
  // Since ROCm 6.3 the library starts a line with --api_method and ends it with a flag that it always writes.
  // Before, it ended with optional flags. Lines of neither kind were typed by someone.
  const bool recent = !fields.all().empty() && fields.all().front().name == "api_method";
  if (recent) {
    require(fields, {"compute_type"});
    // The logger of rocRoller's kernels names no activation, and goes on to the flags that follow it.
    if (to_integer<int>(fields.text({"scaleA"})) && !fields.has({"rotating"}))
      require(fields, {"activation_type"});
  } else if (fields.has({"lde"}) && !line.ended) {
    refuse("flags may be missing at the end of the line");
  }
  return {.problem = problem_of(fields, line, fields.is_on({"grouped_gemm"})),
          .whole = recent,
          .served = served_of(fields),
          .bench_line = std::string(line.text)};
}

Call parse_rocblas_bench(const CallText& line) {
  const io::Fields fields = flags_of(line.text);
  const std::string_view function = fields.text({"f", "function"});
  check_rocblas_function(function);
  if (!line.ended) {
    require(fields, {"ldc"});
    if (contains(function, "batched")) require(fields, {"batch_count", "batch"});
    if (function.ends_with("_ex")) require(fields, {"compute_type"});
    if (fields.all().back().name.starts_with("batch") || fields.size({"ldc"}) < fields.size({"m"})) {
      refuse("digits may be missing from the last number");
    }
  }
  return {problem_of_rocm_fields(fields, line.precision.value_or(Precision::f32))};
}

Call parse_rocm_profile(const CallText& line) {
  const std::size_t brace = line.text.rfind('}');
  if (brace == std::string_view::npos) refuse("the line ends before its closing brace");
  const std::string_view text = line.text.substr(0, brace);
  const std::optional<io::Fields> logged = logged_pairs(text.substr(text.find('{') + 1));
  io::YamlNode entry;
  if (!logged)
    io::parse_yaml(io::without_empty_pairs(text) + '}',
                   [&](io::YamlNode node, bool /*is_item*/) { entry = std::move(node); });
  io::Fields fields = logged.value_or(entry.fields());
  if (std::string_view function = fields.text({"rocblas_function"}); !function.empty()) {
    take_until(function, '_');
    const std::string_view type = check_rocblas_function(function);
    if (!type.empty()) fields.add("precision", type);
  } else if (!same_letters(fields.text({"function"}), "matmul")) {
    refuse("function is {}, but must be matmul", excerpt(fields.text({"function"})));
  }
  const auto is_tokens = [](const io::Fields::Field& field) { return same_letters(field.name, "n"); };
  const bool grouped = fields.is_on({"grouped_gemm"}) || std::ranges::count_if(fields.all(), is_tokens) > 1;
  Call call{.problem = problem_of(fields, line, grouped),
            .count = fields.size({"call_count"}, 1),
            .whole = true,
            .served = served_of(fields)};
  // A Problem does not tell which of hipBLASLt's three short compute types it was.
  if (call.problem.numerics.tf32 && !grouped)
    call.bench_line = fmt::format("hipblaslt-bench {}", fmt::join(HipblasltCall::of(fields).flags(), " "));
  return call;
}

}  // namespace gemmsmith::workload
