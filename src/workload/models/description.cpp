#include "workload/models/description.hpp"

#include <algorithm>
#include <set>

#include "core/refuse.hpp"
#include "io/fields.hpp"
#include "io/json.hpp"
#include "io/program.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

constexpr double kPatienceSeconds = 600;
/// Python would search the working folder first, which may be a model's, and hold its code.
constexpr const char* kScript =
    "import sys; sys.path = [p for p in sys.path if p]; from gemmsmith.describe import main; main()";

using Members = std::vector<std::pair<std::string, std::string>>;

io::Fields fields_of(const Members& members) {
  io::Fields fields;
  for (const auto& [name, value] : members) fields.add(name, value);
  return fields;
}

std::int64_t size_in(const io::Fields& fields, std::string_view name,
                     std::optional<std::int64_t> fallback = std::nullopt) {
  const std::int64_t value = fields.size({name}, fallback);
  if (fields.has({name}) && (value < 1 || value > kLargestLayerSize))
    refuse("{} is {}, but must lie between 1 and 2^24", name, value);
  return value;
}

std::optional<Storage> storage_in(const io::Fields& fields) {
  if (!fields.has({"precision"})) return std::nullopt;
  Storage storage{.precision = parse_precision(fields.text({"precision"})),
                  .zero_points = fields.is_on({"zero_points"}),
                  .act_order = fields.is_on({"act_order"}),
                  .two_digits = fields.is_on({"two_digits"})};
  if (fields.has({"scaling"})) storage.scaling = parse_scaling(fields.text({"scaling"}));
  if (fields.has({"scale_type"})) storage.scale_type = parse_scale_type(fields.text({"scale_type"}));
  return storage;
}

Layer layer_in(const std::string& name, const io::Fields& fields) {
  const auto* const kind = std::ranges::find(kLayerKinds, fields.text({"kind"}));
  if (kind == kLayerKinds.end())
    refuse("kind is {}, which is no kind of layer", excerpt(fields.text({"kind"})));
  const std::string_view split = fields.text({"split"});
  if (!is_one_of(split, {"", "outputs", "inputs"}))
    refuse("split is {}, but must be outputs or inputs", excerpt(split));
  const Split side = same_letters(split, "inputs") ? Split::inputs : Split::outputs;
  Layer layer{.name = name,
              .kind = static_cast<LayerKind>(kind - kLayerKinds.begin()),
              .n = size_in(fields, "n"),
              .k = size_in(fields, "k"),
              .split = split.empty() ? Split::none : side,
              .bias = fields.is_on({"bias"}),
              .heads = size_in(fields, "heads", 0),
              .fused = fields.is_on({"fused"}),
              .norm_readers = size_in(fields, "norm_readers", 0),
              .swiglu = fields.is_on({"swiglu"}),
              .residual = fields.is_on({"residual"}),
              .foreign = fields.is_on({"foreign"}),
              .tied = fields.is_on({"tied"}),
              .f32 = fields.is_on({"f32"}),
              .transposed = fields.is_on({"transposed"}),
              .calls = size_in(fields, "calls", 1),
              .rows = size_in(fields, "rows", 1),
              .batch = size_in(fields, "batch", 1),
              .storage = storage_in(fields)};
  if (layer.kind != LayerKind::experts) return layer;
  layer.routed = {size_in(fields, "experts"), size_in(fields, "top"),
                  parse_expert_activation(fields.text({"activation"}, "swiglu")),
                  fields.is_on({"interleaved"}), fields.is_on({"weight_on_input"})};
  return layer;
}

}  // namespace

Model parse_description(std::string_view json) {
  const Members members = io::flatten_json(json);
  const io::Fields file = fields_of(members);
  if (file.size({"version"}) != 1)
    refuse("version is {}, but this gemmsmith reads 1", file.size({"version"}));
  Model model{.precision = parse_precision(file.text({"dtype"}, "bf16")),
              .notes = io::items_of(file.text({"notes"}))};
  if (model.precision > Precision::bf16)
    refuse("dtype is {}, but must be unquantised", name_of(model.precision));
  std::set<std::string> names;
  for (const io::JsonMember& part : io::parse_members(json)) {
    if (part.name != "layers") continue;
    for (const io::JsonMember& layer : part.members) {
      try {
        if (!names.insert(layer.name).second) refuse("it is given twice");
        const Members entries = io::flatten_json(layer.text);
        model.layers.push_back(layer_in(layer.name, fields_of(entries)));
      } catch (const InputError& error) {
        refuse("layer {}: {}", excerpt(layer.name), error.what());
      }
    }
  }
  if (model.layers.empty()) refuse("it has no layers");
  return model;
}

Model describe_in_python(const std::string& python, const std::vector<std::string>& arguments) {
  const std::optional<std::string> path = io::find_program(python);
  if (!path) refuse("there is no program {}; GEMMSMITH_PYTHON names another", excerpt(python));
  io::Program program{.words = {*path, "-c", kScript}, .patience_seconds = kPatienceSeconds};
  program.words.insert(program.words.end(), arguments.begin(), arguments.end());
  const io::ProgramResult result = io::run(program);
  if (result.failure.empty()) return parse_description(result.output);
  const std::string_view errors = strip_blanks(result.errors);
  const std::string_view cause = errors.substr(errors.rfind('\n') + 1);
  if (contains(cause, "No module named")) {
    refuse("{} needs gemmsmith, torch and transformers ({}); GEMMSMITH_PYTHON names another Python", *path,
           cause);
  }
  refuse("{}", cause.empty() ? result.failure : cause);
}

}  // namespace gemmsmith::workload
