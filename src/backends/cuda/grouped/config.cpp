#include "backends/cuda/grouped/config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "backends/cuda/common/device.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

struct Setting {
  std::string name;
  std::variant<int*, bool*> value;

  [[nodiscard]] int number() const {
    return std::visit([](const auto* field) { return int{*field}; }, value);
  }
  [[nodiscard]] bool is_switch() const { return std::holds_alternative<bool*>(value); }
};

std::vector<Setting> settings_of(Config& config) {
  std::vector<Setting> all;
  const auto add = [&](const std::string& prefix, stages::Tuning& tuning) {
    all.insert(all.end(), {{prefix + "stages", &tuning.stages},
                           {prefix + "panels", &tuning.panels},
                           {prefix + "clusterm", &tuning.cluster_m},
                           {prefix + "splitk", &tuning.split_k},
                           {prefix + "residents", &tuning.residents},
                           {prefix + "lead", &tuning.lead},
                           {prefix + "evict", &tuning.evict_first}});
  };
  add("", config.first.tuning);
  if (!config.down) return all;
  add("down", config.down->tuning);
  all.insert(
      all.end(),
      {{"prefetch", &config.prefetch_mb}, {"copy", &config.copies_tokens}, {"unsorted", &config.unsorted}});
  return all;
}

std::string shape_of(const Tile& tile) { return fmt::format("{}x{}w{}", tile.m, tile.n, tile.warpgroups); }

std::string kernel_name(const Config& config) {
  const Tile& tile = config.first.tile();
  if (!config.down) return fmt::format("grouped_{}{}", tile.loop().name, shape_of(tile));
  return fmt::format("experts_{}{}_{}", tile.loop().name, shape_of(tile), shape_of(config.down->tile()));
}

std::optional<Config> find_kernel(const std::string& name) {
  if (!name.starts_with("grouped_") && !name.starts_with("experts_")) return std::nullopt;
  for (std::size_t first = 0; first < kTiles.size(); ++first) {
    Config config{{first}};
    if (kernel_name(config) == name) return config;
    for (std::size_t down = 0; down < kTiles.size(); ++down) {
      config.down = {down};
      if (kTiles[down].math == kTiles[first].math && kernel_name(config) == name) return config;
    }
  }
  return std::nullopt;
}

}  // namespace

Solution to_solution(const Config& config) {
  Config actual = config;
  Config usual{.first = {}, .down = ProductConfig{}};
  const std::vector<Setting> settings = settings_of(actual);
  const std::vector<Setting> defaults = settings_of(usual);
  Solution solution{kBackendName, kernel_name(config)};
  for (std::size_t i = 0; i < settings.size(); ++i) {
    const Setting& setting = settings[i];
    if (setting.number() == defaults[i].number()) continue;
    solution.knobs.push_back(
        {setting.name, setting.is_switch() ? std::nullopt : std::optional(setting.number())});
  }
  return solution;
}

std::optional<Config> to_config(const Solution& solution) {
  std::optional<Config> config = find_kernel(solution.kernel);
  if (!config) return std::nullopt;
  const std::vector<Setting> settings = settings_of(*config);
  for (const Knob& knob : solution.knobs) {
    const auto setting = std::ranges::find(settings, knob.name, &Setting::name);
    if (setting == settings.end() || setting->is_switch() == knob.value.has_value())
      throw Unsupported(fmt::format("it has no {} '{}'", knob.value ? "numbered knob" : "switch", knob.name));
    std::visit([&](auto* field) { *field = knob.value.value_or(1); }, setting->value);
  }
  return config;
}

}  // namespace gemmsmith::cuda::grouped
