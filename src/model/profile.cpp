#include "model/profile.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>
#include <variant>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"

namespace gemmsmith::model {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "gemmsmith-profile";
constexpr int kVersion = 1;
constexpr std::size_t kMaxBytes = 1 << 20;
constexpr int kMaxDepth = 16;
/// In the order of `Origin`.
constexpr std::array kOrigins = {"published", "reported", "measured", "fitted", "assumed"};

struct BuiltIn {
  std::string_view id;
  std::string_view text;
};

constexpr BuiltIn kBuiltIn[] = {
#include "built_in_profiles.inc"
};

struct Figure {
  std::string name;
  std::variant<int*, std::int64_t*, double*> value;
  bool required = false;
  double most = 1e6;
};

std::vector<Figure> figures_of(Profile& profile) {
  constexpr double kMostBytes = 1e15;
  Device& device = profile.device;
  TileFigures& tiles = profile.tiles;
  std::vector<Figure> figures = {
      {"compute_units", &device.compute_units, true, 65536},
      {"chiplets", &device.chiplets},
      {"clock_ghz", &device.clock_ghz, true},
      {"l1_bytes", &device.l1_bytes, true, 1e9},
      {"l2_bytes", &device.l2_bytes, true, kMostBytes},
      {"l3_bytes", &device.l3_bytes, false, kMostBytes},
      {"memory_bytes", &device.memory_bytes, false, kMostBytes},
      {"memory_gbps", &device.memory_gbps, true},
      {"tflops_f64", &device.tflops_f64, true},
      {"tflops_f32", &device.tflops_f32, true},
      {"tflops_16bit", &device.tflops_16bit, true},
      {"tflops_8bit", &device.tflops_8bit, true},
      {"matrix_share", &tiles.matrix_share, false, 1},
      {"memory_share", &tiles.memory_share, false, 1},
      {"launch_us", &tiles.launch_us},
      {"step_us", &tiles.step_us},
      {"split_us", &tiles.split_us},
      {"load_bytes_per_clock", &tiles.load_bytes_per_clock},
      {"store_bytes_per_clock", &tiles.store_bytes_per_clock},
  };
  for (const auto& [name, value] : named(profile.hopper)) figures.push_back({name, value});
  return figures;
}

std::string in_lower_case(std::string_view text) {
  std::string lowered;
  for (const unsigned char letter : text) lowered += static_cast<char>(std::tolower(letter));
  return lowered;
}

double number_in(const Figure& figure) {
  return std::visit([](const auto* value) { return static_cast<double>(*value); }, figure.value);
}

Json parse_json(std::string_view text) {
  if (strip_blanks(text).empty()) refuse("is empty");
  if (utf8_prefix_size(text) < text.size()) refuse("{}", kNotUtf8);
  try {
    return Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      if (depth > kMaxDepth) refuse("is nested deeper than the limit of {} levels", kMaxDepth);
      return true;
    });
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) refuse("ends early; is it truncated?");
    refuse("line {}: not valid JSON", 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n'));
  } catch (const Json::out_of_range&) {
    refuse("holds a number that is too large");
  }
}

std::string text_at(const Json& root, const char* key) {
  if (!root.contains(key) || !root[key].is_string()) refuse(R"("{}" must be a string)", key);
  return root[key].get<std::string>();
}

void read_figure(Profile& profile, const std::vector<Figure>& figures, const std::string& name,
                 const Json& given, Origin origin) {
  constexpr double kLeast = 1e-6;
  const auto figure = std::ranges::find(figures, name, &Figure::name);
  if (figure == figures.end()) refuse("{} is not a figure of a profile", excerpt(name));
  if (!profile.origins.emplace(name, origin).second) refuse(R"("{}" is given twice)", name);
  const bool whole = !std::holds_alternative<double*>(figure->value);
  const double number = given.is_number() ? given.get<double>() : 0;
  if (number < kLeast || number > figure->most || (whole && number != std::floor(number))) {
    refuse(R"("{}" is {}, but must be a {}number above 0 and at most {})", name, excerpt(given.dump()),
           whole ? "whole " : "", figure->most);
  }
  std::visit([&]<typename Value>(Value* value) { *value = static_cast<Value>(number); }, figure->value);
}

Profile read_profile(const Json& root, const hopper::FigureSets& defaults) {
  if (!root.contains("format") || root["format"] != kFormat) {
    refuse(R"(is not a device profile: it lacks "format": "{}")", kFormat);
  }
  if (const Json version = root.value("version", Json()); version != kVersion) {
    refuse("has version {}, but this gemmsmith reads version {}", excerpt(version.dump()), kVersion);
  }
  Profile profile{.device = {.name = text_at(root, "name"), .arch = text_at(root, "arch")},
                  .hopper = defaults};
  const std::vector<Figure> figures = figures_of(profile);
  if (root.contains("notes")) profile.notes = text_at(root, "notes");
  if (profile.device.arch.starts_with("sm_")) profile.device.kind = DeviceKind::cuda;
  if (profile.device.arch.starts_with("gfx")) profile.device.kind = DeviceKind::hip;
  for (const auto& [key, group] : root.items()) {
    const auto* origin = std::ranges::find(kOrigins, key);
    if (origin == kOrigins.end() && !group.is_object()) continue;
    if (origin == kOrigins.end() || !group.is_object()) {
      refuse("{}: figures stand in objects named published, reported, measured, fitted or assumed",
             excerpt(key));
    }
    for (const auto& [name, given] : group.items()) {
      read_figure(profile, figures, name, given, static_cast<Origin>(origin - kOrigins.begin()));
    }
  }
  for (const Figure& figure : figures) {
    if (figure.required && !profile.origins.contains(figure.name)) refuse(R"("{}" is missing)", figure.name);
  }
  return profile;
}

}  // namespace

const hopper::FigureSets& default_hopper_figures() {
  static const hopper::FigureSets figures =
      read_profile(parse_json(std::ranges::find(kBuiltIn, "h100", &BuiltIn::id)->text), {}).hopper;
  return figures;
}

std::vector<std::string_view> profile_ids() {
  std::vector<std::string_view> ids;
  for (const BuiltIn& profile : kBuiltIn) ids.push_back(profile.id);
  return ids;
}

bool names_profile(std::string_view id) {
  const std::string lowered = in_lower_case(id);
  return lowered.ends_with(".json") || std::ranges::count(kBuiltIn, lowered, &BuiltIn::id) != 0;
}

Profile load_profile(std::string_view id) {
  const auto* built_in = std::ranges::find(kBuiltIn, in_lower_case(id), &BuiltIn::id);
  if (built_in != std::end(kBuiltIn)) return parse_profile(built_in->text, id);
  return parse_profile(read_file(id, kMaxBytes), id);
}

Profile profile_of(const Device& device) {
  Profile profile{.device = device};
  Profile blank;
  const auto figures = figures_of(profile);
  const auto defaults = figures_of(blank);
  for (std::size_t index = 0; index < figures.size(); ++index) {
    const Figure& figure = figures[index];
    if (!figure.required && number_in(figure) == number_in(defaults[index])) continue;
    const std::string_view name = figure.name;
    const bool is_rate = name.starts_with("tflops") || name == "memory_gbps";
    profile.origins[figure.name] =
        is_rate && device.kind != DeviceKind::cuda ? Origin::assumed : Origin::reported;
  }
  return profile;
}

bool predicts_tuned_library(const Profile& profile) {
  const auto units = profile.origins.find("compute_units");
  return profile.device.kind == DeviceKind::hip &&
         (units == profile.origins.end() || units->second != Origin::reported);
}

Profile parse_profile(std::string_view text, std::string_view file) {
  try {
    return read_profile(parse_json(text), default_hopper_figures());
  } catch (const InputError& error) {
    refuse("{}: {}", file, error.what());
  }
}

std::string to_json(const Profile& profile) {
  Json root = {{"format", kFormat},
               {"version", kVersion},
               {"name", profile.device.name},
               {"arch", profile.device.arch},
               {"notes", profile.notes}};
  Profile copy = profile;
  for (const Figure& figure : figures_of(copy)) {
    const auto origin = profile.origins.find(figure.name);
    if (origin == profile.origins.end()) continue;
    Json& entry = root[kOrigins.at(static_cast<std::size_t>(origin->second))][figure.name];
    std::visit([&](const auto* value) { entry = *value; }, figure.value);
  }
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gemmsmith::model
