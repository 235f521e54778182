#include "workload/model_reader.hpp"

#include <algorithm>
#include <filesystem>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/json.hpp"
#include "io/text.hpp"
#include "workload/models/calls.hpp"
#include "workload/models/defaults.hpp"
#include "workload/models/description.hpp"
#include "workload/models/families.hpp"
#include "workload/models/products.hpp"

namespace gemmsmith::workload {
namespace {

namespace fs = std::filesystem;

Model through_transformers(std::vector<std::string> arguments, const ReadOptions& options) {
  if (options.deployment.storage) arguments.emplace_back("--unquantized");
  return describe_in_python(options.python, arguments);
}

/// Python gets the text that we read, which may have come from a pipe or from gzip.
Model through_transformers(std::string_view json, const fs::path& path, const ReadOptions& options) {
  if (options.python.empty()) refuse("no Python is named");
  std::vector<std::string> arguments{write_memory_file(json)};
  if (path.filename() == "config.json")
    arguments.push_back("--home=" + fs::absolute(path).parent_path().string());
  return through_transformers(arguments, options);
}

/// What our own reader gets wrong if it takes the config for a causal language model's. Empty if nothing.
std::string beyond_a_language_model(const io::Fields& config) {
  const auto is_of_a_tower = [](const io::Fields::Field& field) {
    return field.name.starts_with("vision_config.") || field.name.starts_with("audio_config.");
  };
  if (std::ranges::any_of(config.all(), is_of_a_tower))
    return "the vision and audio towers are not counted, since they are read through transformers";
  const std::vector<std::string> classes = io::items_of(config.text({"architectures"}));
  if (classes.empty() || contains(classes.front(), "ForCausalLM")) return "";
  return fmt::format("a head over the vocabulary is assumed, since the class {} is read through transformers",
                     excerpt(classes.front()));
}

Model model_in(std::string_view json, const fs::path& path, const ReadOptions& options) {
  std::vector<std::string> nulls;
  const auto members = io::flatten_json(json, &nulls);
  io::Fields config;
  for (const auto& [name, value] : members) config.add(name, value);
  if (config.text({"format"}) == kModelFormat) return parse_description(json);
  // A multimodal model keeps its language model's sizes one level down.
  constexpr std::string_view kNested = "text_config.";
  bool is_nested = false;
  for (const auto& [name, value] : members) {
    if (!name.starts_with(kNested)) continue;
    config.add(std::string_view(name).substr(kNested.size()), value);
    is_nested = true;
  }
  if (!config.has({"hidden_size", "model_type"}))
    refuse("it is JSON without a hidden_size or a model_type, so not a model's config.json");
  add_family_defaults(config, nulls);

  std::optional<Model> known;
  std::string need = beyond_a_language_model(config);
  try {
    known = model_of_known_family(config, path, !options.deployment.storage);
    if (need.empty()) return *known;
  } catch (const Unsupported& error) {
    need = error.what();
  } catch (const InputError& error) {
    // transformers used to leave out of a text_config whatever equals the family's default.
    if (!is_nested) throw;
    need = fmt::format("{}, so the text_config is read through transformers", error.what());
  }
  try {
    return through_transformers(json, path, options);
  } catch (const InputError& error) {
    if (!known) refuse("{}: {}", need, error.what());
    known->notes.push_back(fmt::format("{}: {}", need, error.what()));
    return *known;
  }
}

void count_calls(Model model, Scan& scan) {
  const Deployment& deployment = scan.options.deployment;
  if (deployment.expert_parallel > 1 &&
      std::ranges::count(model.layers, LayerKind::experts, &Layer::kind) == 0)
    refuse("--ep is {}, but the model has no experts", deployment.expert_parallel);
  scan.reading = {.formats = {"model config"}};
  scan.line = {.number = 1};
  for (const std::string& note : model.notes) scan.note(note);
  if (const std::string note = note_on_whole_layers(model, deployment); !note.empty()) scan.note(note);
  for (const std::int64_t tokens : scan.options.tokens) {
    Workload pass;
    for (const LayerCall& call : calls_of(model, deployment, tokens)) {
      if (call.left_out.empty()) {
        pass.add(call.problem, call.count);
      } else {
        scan.list_unsupported(std::string(call.left_out), call.count);
      }
    }
    for (const Workload::Entry& entry : pass.entries())
      scan.tally(scan.interpret([&] { return Call{entry.problem, entry.count, true}; }));
  }
  scan.reading.models.push_back(std::move(model));
}

}  // namespace

bool is_hub_name(const std::string& input) {
  const auto is_plain = [](char c) { return is_digit(c) || (lower(c) >= 'a' && lower(c) <= 'z'); };
  const auto is_allowed = [&](char c) { return is_plain(c) || contains("-_./", {&c, 1}); };
  const fs::path path(input);
  std::error_code ignored;
  return std::ranges::count(input, '/') == 1 && is_plain(input.front()) && is_plain(input.back()) &&
         std::ranges::all_of(input, is_allowed) && !fs::exists(path.parent_path(), ignored) &&
         !is_one_of(path.extension().string(),
                    {".log", ".txt", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".gz"});
}

bool is_checkpoint(const std::string& input) {
  const auto has = [&](const char* name) { return holds_data(fs::path(input) / name); };
  const auto others = {"model.safetensors",     "model.safetensors.index.json", "pytorch_model.bin",
                       "tokenizer_config.json", "generation_config.json",       "hf_quant_config.json"};
  return has("config.json") && std::ranges::any_of(others, has);
}

void add_mapped_weights(Workload& workload) {
  constexpr int kAlignmentInFiles = 8;
  for (std::size_t index = 0, count = workload.entries().size(); index < count; ++index) {
    Problem problem = workload.entries()[index].problem;
    // Only joined layers take a norm.
    if (problem.b.order == Order::packed || problem.prologue.normalizes) continue;
    problem.b.alignment = kAlignmentInFiles;
    if (problem.routed()) problem.experts.down.alignment = kAlignmentInFiles;
    workload.add(problem, 0);
  }
}

void read_model(std::string_view json, Scan& scan) {
  count_calls(model_in(json, scan.lines.name(), scan.options), scan);
}

void read_hub_model(Scan& scan) {
  const std::string& name = scan.lines.name();
  Model model;
  try {
    model = through_transformers({name}, scan.options);
  } catch (const InputError& error) {
    refuse("{} is no file, and as a model on the hub: {}", name, error.what());
  }
  count_calls(std::move(model), scan);
}

}  // namespace gemmsmith::workload
