// The three ranges of M by which results are summarised.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gemmsmith::workload {

enum class Band : std::uint8_t { decode, middle, prefill };

inline constexpr std::array kBands{Band::decode, Band::middle, Band::prefill};

constexpr Band band_of(std::int64_t m) {
  if (m < 64) return Band::decode;
  return m < 1024 ? Band::middle : Band::prefill;
}

std::string_view name_of(Band band);
/// Throws InputError for an unknown name.
Band parse_band(std::string_view name);

}  // namespace gemmsmith::workload
