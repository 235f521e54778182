#include "model/hopper/config.hpp"

#include <algorithm>
#include <string>
#include <string_view>

#include "gemmsmith/error.hpp"

namespace gemmsmith::model::hopper {
namespace {

template <typename Value>
struct NamedKnob {
  std::string_view name;
  Value Tuning::* field;
};

constexpr auto kNumbers = std::to_array<NamedKnob<int>>({{"stages", &Tuning::stages},
                                                         {"panels", &Tuning::panels},
                                                         {"clusterm", &Tuning::cluster_m},
                                                         {"clustern", &Tuning::cluster_n},
                                                         {"clusterk", &Tuning::cluster_k},
                                                         {"splitk", &Tuning::split_k},
                                                         {"streamk", &Tuning::stream_k},
                                                         {"residents", &Tuning::residents},
                                                         {"group", &Tuning::group},
                                                         {"prefetch", &Tuning::prefetch},
                                                         {"lead", &Tuning::lead}});
constexpr auto kSwitches = std::to_array<NamedKnob<bool>>({{"alongm", &Tuning::along_m},

                                                           {"evict", &Tuning::evict_first},
                                                           {"serial", &Tuning::serial}});
constexpr std::string_view kRowMajorScales = "aqrm";

std::string kernel_name(const Tile& tile) {
  return std::string(tile.swapped ? "streaming_" : "tiled_") + tile.loop().name + std::to_string(tile.m) +
         'x' + std::to_string(tile.n) + 'w' + std::to_string(tile.warpgroups);
}

const auto& kernel_names() {
  static const auto names = [] {
    std::array<std::string, kTiles.size()> all;
    std::ranges::transform(kTiles, all.begin(), kernel_name);
    return all;
  }();
  return names;
}

void apply(const Knob& knob, Config& config) {
  const auto* number = std::ranges::find(kNumbers, knob.name, &NamedKnob<int>::name);
  const auto* flag = std::ranges::find(kSwitches, knob.name, &NamedKnob<bool>::name);
  if (number != kNumbers.end() && knob.value) {
    config.tuning.*number->field = *knob.value;
  } else if (flag != kSwitches.end() && !knob.value) {
    config.tuning.*flag->field = true;
  } else if (knob.name == kRowMajorScales && !knob.value) {
    config.row_major_scales = true;
  } else {
    throw Unsupported("it has no " + std::string(knob.value ? "numbered knob '" : "switch '") + knob.name +
                      "'");
  }
}

}  // namespace

Solution to_solution(const Config& config) {
  constexpr Tuning kDefaults;
  Solution solution{"cuda", kernel_names().at(config.instance)};
  solution.knobs.reserve(kNumbers.size());
  for (const auto& [name, field] : kNumbers) {
    if (config.tuning.*field != kDefaults.*field)
      solution.knobs.push_back({std::string(name), config.tuning.*field});
  }
  for (const auto& [name, field] : kSwitches) {
    if (config.tuning.*field) solution.knobs.push_back({std::string(name)});
  }
  if (config.row_major_scales) solution.knobs.push_back({std::string(kRowMajorScales)});
  return solution;
}

std::optional<Config> to_config(const Solution& solution) {
  const auto* found = std::ranges::find(kernel_names(), solution.kernel);
  if (found == kernel_names().end()) return std::nullopt;
  Config config{.instance = static_cast<std::size_t>(found - kernel_names().begin())};
  for (const Knob& knob : solution.knobs) apply(knob, config);
  return config;
}

}  // namespace gemmsmith::model::hopper
