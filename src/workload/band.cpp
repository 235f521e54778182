#include "workload/band.hpp"

#include "core/refuse.hpp"

namespace gemmsmith::workload {

std::string_view name_of(Band band) {
  constexpr std::array kNames{"decode", "middle", "prefill"};
  return kNames.at(static_cast<std::size_t>(band));
}

Band parse_band(std::string_view name) {
  for (const Band band : kBands) {
    if (name == name_of(band)) return band;
  }
  refuse("there is no band {}; the bands are: decode, middle, prefill", excerpt(name));
}

}  // namespace gemmsmith::workload
