#include "measure/test_data.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

namespace gemmsmith::measure {
namespace {

// Lines are made of pieces that start at random places in a pool. Both lengths count elements.
constexpr std::int64_t kPoolLength = 16384;
constexpr std::int64_t kPieceLength = 502;

constexpr std::int64_t kImageBytes = 4 << 20;
constexpr std::int64_t kLeastImageLines = 67;

std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  state = (state ^ value) * 0x9E3779B97F4A7C15 + 1;
  state = (state ^ (state >> 32)) * 0xD6E8FEB86659FD93;
  return state ^ (state >> 32);
}

double draw(Values values, std::mt19937_64& random) {
  if (values == Values::scales || values == Values::outlying_scales || values == Values::non_finite_scales) {
    const double scale = std::exp2(std::uniform_real_distribution<double>(-1, 1)(random));
    return values == Values::outlying_scales && random() % 1024 == 0 ? scale * 64 : scale;
  }
  const double normal = std::normal_distribution<double>()(random);
  if (values == Values::outliers) return random() % 256 == 0 ? normal * 8 : normal / 8;
  return values == Values::same_sign ? std::abs(normal) : normal;
}

/// The lines that an image holds, of all batches together.
std::int64_t image_lines(const reference::Layout& layout, Values values) {
  const bool whole_bytes = layout.ld * bits_of(layout.type) % 8 == 0;
  const bool one_run = layout.batches == 1 || layout.batch_stride == layout.lines * layout.ld;
  const std::int64_t all = layout.batches * layout.lines;
  if (layout.bytes() <= kImageBytes || !one_run || layout.lines == 1 || !whole_bytes ||
      values == Values::non_finite || values == Values::non_finite_scales)
    return all;
  std::int64_t lines =
      std::max({kLeastImageLines, layout.batches, kImageBytes / bytes_of(layout.type, layout.ld)}) | 1;
  // No two matrices of a batch may start on the same line.
  while (layout.batches > 1 && std::gcd(lines, layout.lines) != 1) lines += 2;
  return std::min(all, lines);
}

void plant_non_finite(const reference::Layout& layout, Values values, std::byte* data) {
  if (values != Values::non_finite && values != Values::non_finite_scales) return;
  const DType type = layout.type;
  if (values == Values::non_finite)
    reference::store_code(type, data, 0, type == DType::e5m2 ? 0x7C : reference::encode(type, HUGE_VAL));
  reference::store_code(type, data, layout.extent() - 1,
                        reference::encode(type, std::numeric_limits<double>::quiet_NaN()));
}

}  // namespace

const std::vector<std::byte>& ImageMaker::pool(DType type, const Distribution& distribution) {
  std::vector<std::byte>& codes = pools_[{type, distribution}];
  if (!codes.empty()) return codes;
  codes.resize(bytes_of(type, kPoolLength));
  std::mt19937_64 random(static_cast<std::uint64_t>(distribution.operand));
  for (std::int64_t i = 0; i < kPoolLength; ++i) {
    const double value = distribution.magnitude * draw(distribution.values, random);
    reference::store_code(type, codes.data(), i, reference::encode(type, value));
  }
  return codes;
}

Image ImageMaker::make(const reference::Layout& layout, const Distribution& distribution,
                       std::uint64_t seed) {
  Image image;
  if (layout.extent() == 0) return image;
  const DType type = layout.type;
  const std::int64_t lines = image_lines(layout, distribution.values);
  if (lines < layout.batches * layout.lines) image.period = lines * layout.ld;
  image.bytes.assign(bytes_of(type, std::min(layout.extent(), image.period)), reference::poison_of(type));
  if (distribution.values == Values::poison) return image;

  const std::vector<std::byte>& codes = pool(type, distribution);
  const std::uint64_t operand_seed = mix(seed, static_cast<std::uint64_t>(distribution.operand) << 56);
  for (std::int64_t batch = 0; batch < layout.batches; ++batch) {
    for (std::int64_t line = 0; line < std::min(layout.lines, lines - batch * layout.lines); ++line) {
      const std::uint64_t line_seed = mix(mix(operand_seed, batch), line);
      for (std::int64_t first = 0; first < layout.length; first += kPieceLength) {
        const auto from = static_cast<std::int64_t>(mix(line_seed, first) % (kPoolLength - kPieceLength));
        const std::int64_t to = layout.start(batch, line) + first;
        std::memcpy(&image.bytes[to * bits_of(type) / 8], &codes[from * bits_of(type) / 8],
                    bytes_of(type, std::min(kPieceLength, layout.length - first)));
      }
    }
  }
  plant_non_finite(layout, distribution.values, image.bytes.data());
  return image;
}

}  // namespace gemmsmith::measure
