// A device as a data file: its figures, and where each of them comes from.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/device.hpp"
#include "model/hopper/figures.hpp"
#include "model/tiles/cost.hpp"

namespace gemmsmith::model {

enum class Origin : std::uint8_t {
  published,  ///< From the maker's specifications, or worked out from them.
  reported,   ///< By the hardware itself.
  measured,
  fitted,  ///< So that predictions match measured times.
  assumed,
};

/// These are the built-in H100 profile's.
const hopper::FigureSets& default_hopper_figures();

struct Profile {
  Device device;
  TileFigures tiles;
  hopper::FigureSets hopper = default_hopper_figures();
  std::map<std::string, Origin> origins;  ///< By figure. One that is left out keeps its default.
  std::string notes;
};

/// The figures of a Device that calibration may change.
inline constexpr std::array kRates = {&Device::memory_gbps, &Device::clock_ghz,    &Device::tflops_f64,
                                      &Device::tflops_f32,  &Device::tflops_16bit, &Device::tflops_8bit};

/// "h100", "mi300x" and so on: the files of data/profiles, which are built into the library.
std::vector<std::string_view> profile_ids();

/// Takes one of `profile_ids`, or the path of a file that ends in ".json". Throws InputError with the cause.
Profile load_profile(std::string_view id);
bool names_profile(std::string_view id);

/// A device of this machine. An NVIDIA GPU's figures are reported; other devices' rates are assumed from
/// their architecture.
Profile profile_of(const Device& device);

/// An AMD card that was described from its specifications stands for a tuned library there, whose times are
/// published. One that reported its own figures stands for our kernels.
bool predicts_tuned_library(const Profile& profile);

/// `file` is for messages.
Profile parse_profile(std::string_view text, std::string_view file);
std::string to_json(const Profile& profile);

}  // namespace gemmsmith::model
