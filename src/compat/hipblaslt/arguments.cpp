#include "compat/hipblaslt/arguments.hpp"

#include <array>
#include <cmath>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/line_reader.hpp"
#include "io/text.hpp"
#include "io/yaml.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith::hipblaslt {
namespace {

using io::Fields;

constexpr std::size_t kMostEntries = 100'000;
constexpr std::size_t kMostKeys = 256;
constexpr std::size_t kMostYamlBytes = std::size_t{256} << 20;

enum class Kind : std::uint8_t {
  toggle,
  value,
  size,         ///< If it is given several times, the first counts.
  scale,        ///< Its value is optional.
  unsupported,  ///< It is refused unless it is off.
};

struct Flags {
  std::string_view names;
  Kind kind;
  std::string_view help;
};

constexpr auto kFlags = std::to_array<Flags>({
    {"sizem sizen sizek", Kind::size, "or -m, -n, -k (default 128). Matrices are column-major"},
    {"lda ldb ldc ldd lde stride_a stride_b stride_c stride_d stride_e", Kind::size, "raised to the least"},
    {"any_stride", Kind::toggle, "keeps batch strides as they are given"},
    {"transA transB", Kind::value, "N (default) or T"},
    {"alpha beta batch_count", Kind::value, "default 1, 0 and 1"},
    {"precision a_type b_type c_type d_type", Kind::value,
     "-r sets all four: f16_r (default), bf16_r, f32_r, f64_r, i8_r, i32_r, f8_r, bf8_r, f8_fnuz_r, f4_r"},
    {"compute_type", Kind::value, "f32_r (default), xf32_r, f64_r, i32_r, f32_f16_r or f32_bf16_r"},
    {"scaleA scaleB scaleC scaleD", Kind::scale, "0 none, 1 scalar, 2 vector, 3 MX blocks, 6 NVFP4 blocks"},
    {"bias_vector", Kind::toggle, "adds a bias"},
    {"bias_type bias_source bias_stride", Kind::value, "the source is d"},
    {"activation_type activation_arg1 activation_arg2", Kind::value,
     "none, relu, gelu, swish, sigmoid, or clamp between the arguments"},
    {"swizzleA", Kind::toggle, "packs A beforehand; needs T,N"},
    {"c_equal_d", Kind::toggle, "C and D are one matrix"},
    {"algo_method", Kind::value, "heuristic (default), all or index"},
    {"requested_solution", Kind::value, "with heuristic: how many (default 1; -1 is all)"},
    {"solution_index", Kind::value, "with index: which"},
    {"splitk wgm", Kind::size, "only solutions with this split of K, or group of tiles; needs mix or cpp"},
    {"api_method", Kind::value, "c (default), mix or cpp"},
    {"workspace", Kind::value, "only solutions that need at most these bytes"},
    {"skip_slow_solution_ratio", Kind::value, "skips one whose warm-up, times this, exceeds the best"},
    {"iters cold_iters", Kind::value, "or -i, -j: timed and warm-up calls (default 10 and 2)"},
    {"rotating", Kind::value, "MiB of copies of the operands to cycle through"},
    {"verify", Kind::toggle, "or -v: compares with an FP64 reference"},
    {"print_kernel_info log_function_name", Kind::toggle, "add to the output"},
    {"device", Kind::value, "a GPU's number (default 0; the CPU if there is none), or cpu"},
    {"yaml function_filter function", Kind::value, "a file of problems; the only function is matmul"},
    {"flush use_gpu_timer", Kind::toggle, "have no effect: the device's clock always times a graph"},
    {"initialization scale_type aux_type", Kind::value, "have no effect: values are normally distributed"},
    {"alphai betai batch_mode compute_input_typeA compute_input_typeB scaleABlockRowSize scaleABlockColSize "
     "scaleBBlockRowSize scaleBBlockColSize",
     Kind::value, "only their defaults are supported"},
    {"grouped_gemm gradient use_e scaleAlpha_vector amaxScaleA amaxScaleB amaxD swizzleB use_user_args HMM "
     "dump_matrix data int4_encoding device_scalar_alpha",
     Kind::unsupported, "are not supported"},
    {"help version", Kind::toggle, "print and exit"},
});

using Alias = std::pair<std::string_view, std::string_view>;
constexpr auto kShortFlags = std::to_array<Alias>({{"-m", "sizem"},
                                                   {"-n", "sizen"},
                                                   {"-k", "sizek"},
                                                   {"-f", "function"},
                                                   {"-r", "precision"},
                                                   {"-i", "iters"},
                                                   {"-j", "cold_iters"},
                                                   {"-v", "verify"},
                                                   {"-h", "help"},
                                                   {"--batch", "batch_count"}});
/// An empty name marks a key that says nothing about the run.
constexpr auto kYamlKeys = std::to_array<Alias>({{"M", "sizem"},
                                                 {"N", "sizen"},
                                                 {"K", "sizek"},
                                                 {"m", "sizem"},
                                                 {"n", "sizen"},
                                                 {"k", "sizek"},
                                                 {"requested_solution_num", "requested_solution"},
                                                 {"norm_check", "verify"},
                                                 {"allclose_check", "verify"},
                                                 {"unit_check", "verify"},
                                                 {"swizzle_a", "swizzleA"},
                                                 {"swizzle_b", "swizzleB"},
                                                 {"user_allocated_workspace", "workspace"},
                                                 {"call_count", ""},
                                                 {"solution_Name", ""},
                                                 {"kernel_name", ""},
                                                 {"pointer_mode", ""},
                                                 {"activation_arg0", ""},
                                                 {"name", ""},
                                                 {"category", ""}});

std::string_view resolve(std::span<const Alias> aliases, std::string_view word, std::string_view fallback) {
  const auto found = std::ranges::find(aliases, word, &Alias::first);
  return found != aliases.end() ? found->second : fallback;
}

std::optional<Kind> kind_of(std::string_view name) {
  for (const Flags& flags : kFlags) {
    for (std::string_view names = flags.names; !names.empty();) {
      if (take_word(names) == name) return flags.kind;
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse_value(std::string_view name, std::string_view value, std::string_view rule) {
  throw UsageError(fmt::format("Invalid value for --{}: {} must be {}", name, excerpt(value), rule));
}

std::string_view choice(const Fields& fields, std::string_view name, Fields::Names words) {
  const std::string_view word = fields.text({name}, *words.begin());
  if (!is_one_of(word, words)) refuse_value(name, word, fmt::format("one of {}", fmt::join(words, ", ")));
  return word;
}

std::int64_t integer(const Fields& fields, std::string_view name, std::int64_t fallback, std::int64_t least,
                     std::int64_t most = INT32_MAX) {
  if (!fields.has({name})) return fallback;
  const auto value = to_integer<std::int64_t>(fields.text({name}));
  if (!value || *value < least || *value > most)
    refuse_value(name, fields.text({name}), fmt::format("a whole number from {} to {}", least, most));
  return *value;
}

void refuse_unsupported(const Fields& fields) {
  const auto refuse_unless = [&](bool holds, std::string_view name) {
    if (!holds)
      throw Unsupported(fmt::format("--{} {} is not supported", name, excerpt(fields.text({name}))));
  };
  for (const auto& [name, value] : fields.all()) {
    if (kind_of(name) == Kind::unsupported && !is_one_of(value, {"false", "0"}))
      throw Unsupported(fmt::format("--{} is not supported", name));
    if (name.ends_with("_type") && (value.ends_with("_c") || value.ends_with("f6_r")))
      refuse_unless(false, name);
  }
  for (const std::string_view name : {"alphai", "betai", "batch_mode"})
    refuse_unless(fields.number({name}, 0) == 0, name);
  for (const std::string_view name : {"scaleABlockRowSize", "scaleBBlockColSize"})
    refuse_unless(fields.size({name}, 32) == 32, name);
  for (const std::string_view name : {"scaleABlockColSize", "scaleBBlockRowSize"})
    refuse_unless(fields.size({name}, 1) == 1, name);
  for (const auto& [name, type] :
       {Alias{"compute_input_typeA", "a_type"}, Alias{"compute_input_typeB", "b_type"}})
    refuse_unless(fields.text({name}, fields.text({type})) == fields.text({type}), name);
  refuse_unless(!fields.is_on({"bias_vector"}) || fields.text({"bias_source"}, "d") == "d", "bias_source");
  refuse_unless(!is_one_of(fields.text({"initialization"}), {"zero", "special"}), "initialization");
}

workload::HipblasltCall call_of(const Fields& fields) {
  choice(fields, "function", {"matmul"});
  choice(fields, "initialization", {"hpl", "rand_int", "trig_float", "norm_dist"});
  choice(fields, "activation_type", {"none", "relu", "gelu", "swish", "clamp", "sigmoid"});
  if (!fields.text({"compute_type"}).starts_with("c_"))
    choice(fields, "compute_type",
           {"f32_r", "xf32_r", "f64_r", "i32_r", "f32_f16_r", "f32_bf16_r", "s", "x", "d", "i"});
  try {
    auto call = workload::HipblasltCall::of(fields);
    call.alpha = fields.number({"alpha"}, 1);
    if (!fields.is_on({"any_stride"})) call.raise_strides();
    return call;
  } catch (const InputError& error) {
    throw UsageError(fmt::format("Invalid value for --{}", error.what()));
  }
}

void choose_solutions(const Fields& fields, Replay& replay) {
  // Profiles give the method as a number.
  std::string_view method = fields.text({"algo_method"}, "heuristic");
  if (!is_one_of(method, {"heuristic", "all", "index", "0", "1", "2"}))
    refuse("Invalid algo method: {} must be heuristic, all or index", excerpt(method));
  std::int64_t requested = integer(fields, "requested_solution", replay.tuning ? -1 : 1, -1);
  const std::int64_t index = integer(fields, "solution_index", -1, INT32_MIN);
  if (replay.tuning) method = "heuristic";
  if (is_one_of(method, {"index", "2"}) && index != -1) {
    const bool was_logged = fields.has({"api_method", "logged"});
    if (index >= kLeastSolutionIndex || !was_logged) {
      replay.index = index;
      return;
    }
    fmt::print(stderr, "note: solution index {} is hipBLASLt's; running our first choice in its place\n",
               index);
    method = "heuristic";
    requested = 1;
  }
  if (is_one_of(method, {"heuristic", "0"}) && requested >= 0) replay.requested = requested;
}

std::string yaml_text(const std::string& path) {
  std::ifstream stream = open_input(path);
  io::LineReader lines(stream, path);
  std::string text;
  while (const std::optional<io::Line> line = lines.next()) {
    text.append(io::without_empty_pairs(line->text)).push_back('\n');
    if (text.size() > kMostYamlBytes)
      refuse("{}:{}: is larger than the limit of {} MiB", path, line->number, kMostYamlBytes >> 20);
  }
  return text;
}

Arguments arguments_of(const io::YamlNode& entry) {
  using io::YamlError;
  if (entry.children.size() > kMostKeys)
    throw YamlError(entry.line, fmt::format("an entry has more than {} keys", kMostKeys));
  Arguments arguments{{"logged", ""}};
  for (const io::YamlNode& value : entry.children) {
    const std::string_view name = resolve(kYamlKeys, value.key, value.key);
    if (name.empty()) continue;
    if (!kind_of(name))
      throw YamlError(value.line, fmt::format("the key {} is not supported", excerpt(value.key)));
    if (value.kind != io::YamlNode::Kind::scalar)
      throw YamlError(value.line, fmt::format("{} must be a single value", value.key));
    if (name != "verify" || !is_one_of(value.text, {"0", "false"})) arguments.emplace_back(name, value.text);
  }
  return arguments;
}

}  // namespace

Arguments parse_arguments(std::span<const std::string> words) {
  Arguments arguments;
  for (auto word = words.begin(); word != words.end();) {
    const std::string_view flag = *word++;
    const std::string_view name = resolve(kShortFlags, flag, flag.starts_with("--") ? flag.substr(2) : "");
    const std::optional<Kind> kind = kind_of(name);
    if (!kind) throw UsageError(fmt::format("Option {} is not defined.", flag.substr(0, 80)));
    if (kind == Kind::unsupported) throw Unsupported(fmt::format("--{} is not supported", name));
    const bool has_value = word != words.end() && !word->starts_with(kind == Kind::scale ? "-" : "--");
    if (!has_value && (kind == Kind::value || kind == Kind::size))
      throw UsageError(fmt::format("Missing required value for {}", flag));
    const std::string value = has_value && kind != Kind::toggle ? *word++ : "";
    if (name == "compute_type" && value.starts_with("c_")) refuse_value(name, value, "spelt without c_");
    if (kind != Kind::size || io::value_in(arguments, name).empty()) arguments.emplace_back(name, value);
  }
  return arguments;
}

std::vector<YamlEntry> read_yaml(const std::string& path) {
  std::vector<YamlEntry> entries;
  try {
    io::parse_yaml(yaml_text(path), [&](const io::YamlNode& entry, bool is_item) {
      if (!is_item && entry.text.empty()) return;
      const std::string where = fmt::format("{}:{}", path, entry.line);
      if (!is_item || entry.kind != io::YamlNode::Kind::mapping)
        refuse("{}: {} is not part of a list of '- {{ key: value, ... }}'", where, excerpt(entry.text));
      if (entries.size() == kMostEntries)
        refuse("{}: there are more than the limit of {} entries", where, kMostEntries);
      entries.push_back({where, arguments_of(entry)});
    });
  } catch (const io::YamlError& error) {
    refuse("{}:{}: {}", path, error.line(), error.what());
  }
  if (entries.empty()) refuse("{} holds no problem", path);
  return entries;
}

Replay replay_of(const Arguments& arguments, bool tuning) {
  const Fields given = io::fields_of(arguments);
  Fields fields;
  for (const std::string_view size : {"sizem", "sizen", "sizek"}) fields.add(size, "128");
  for (const std::string_view type : {"a_type", "b_type", "c_type", "d_type"})
    fields.add(type, given.text({"precision"}, "f16_r"));
  for (const auto& [name, value] : given.all()) fields.add(name, value);
  refuse_unsupported(fields);

  Replay replay{.call = call_of(fields),
                .split_k = static_cast<int>(integer(fields, "splitk", 0, 0, 255)),
                .group = static_cast<int>(integer(fields, "wgm", 0, 0, 255)),
                .skip_ratio = fields.number({"skip_slow_solution_ratio"}, 0),
                // Applications log --iters 0.
                .iterations = std::max<std::int64_t>(1, integer(fields, "iters", tuning ? 1000 : 10, 0)),
                .cold_iterations = integer(fields, "cold_iters", tuning ? 1000 : 2, 0),
                .rotating_mib = integer(fields, "rotating", tuning ? 512 : 0, 0),
                .verify = fields.is_on({"verify"}),
                .flush = tuning || fields.is_on({"flush"}),
                .gpu_timer = fields.is_on({"use_gpu_timer"}),
                .kernel_info = fields.is_on({"print_kernel_info"}),
                .function_name = fields.is_on({"log_function_name"}),
                .tuning = tuning};
  replay.scalars = {replay.call.alpha, replay.call.beta,
                    static_cast<float>(fields.number({"activation_arg1"}, 0)),
                    static_cast<float>(fields.number({"activation_arg2"}, HUGE_VAL))};
  if (fields.has({"workspace"})) replay.workspace_bytes = integer(fields, "workspace", 0, 0, INT64_MAX);
  if (!(replay.skip_ratio >= 0 && replay.skip_ratio <= 1))
    refuse_value("skip_slow_solution_ratio", fields.text({"skip_slow_solution_ratio"}), "from 0 to 1");
  const std::string_view api = fields.text({"api_method"}, "c");
  if (!is_one_of(api, {"c", "mix", "cpp", "0", "1", "2"}))
    refuse("Invalid api method: {} must be c, mix or cpp", excerpt(api));
  if (replay.split_k + replay.group > 0 && api == "c")
    refuse("--splitk and --wgm need --api_method mix or cpp");
  if (replay.call.blas.swizzled_a && !replay.call.is_tn()) refuse("--swizzleA needs --transA T --transB N");

  const Problem problem = replay.call.problem();
  try {
    validate(problem);
  } catch (const InputError& error) {
    throw Unsupported(fmt::format(
        "the problem is not supported. In row-major terms, where a is B and b is A: {}", error.what()));
  }
  replay.in_place = fields.is_on({"c_equal_d"}) && problem.epilogue.reads_c;
  if (replay.in_place && problem.c != problem.d) refuse("--c_equal_d needs C and D of one type and layout");
  choose_solutions(fields, replay);
  return replay;
}

std::vector<Replay> read_replays(const std::string& path, const Arguments& flags, bool tuning, bool& failed) {
  std::vector<Replay> replays;
  for (auto& [where, arguments] : read_yaml(path)) {
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    try {
      replays.push_back(replay_of(arguments, tuning));
    } catch (const Unsupported& error) {
      fmt::print(stderr, "error: {}: {}\n", where, error.what());
      failed = true;
    } catch (const InputError& error) {
      refuse("{}: {}", where, error.what());
    }
  }
  return replays;
}

std::string help_text() {
  std::string text =
      "Times a matrix product on gemmsmith's back ends, with the flags and the output of hipblaslt-bench.\n"
      "With HIPBLASLT_TUNING_FILE set, it appends the fastest solution there, for GEMMSMITH_TABLE.\n\n";
  for (const Flags& flags : kFlags) {
    text += ' ';
    for (std::string_view names = flags.names; !names.empty();)
      text += fmt::format(" --{}", take_word(names));
    text += fmt::format("\n        {}\n", flags.help);
  }
  return text;
}

}  // namespace gemmsmith::hipblaslt
