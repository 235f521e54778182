#include "backends/cpu/subnormals.hpp"

#include <cmath>
#include <vector>

namespace gemmsmith::cpu::squares {
namespace {

/// The codes of one line. The magnitudes of bf16 are in the order of their codes.
struct Line {
  const std::uint16_t* codes = nullptr;
  std::int64_t stride = 0;
  std::int16_t largest = 0;
  std::int16_t subnormals = 0;  ///< Not 0 if it has one.
};

double value_of(std::uint16_t code) { return std::bit_cast<float>(std::uint32_t{code} << 16); }
std::int16_t magnitude_of(std::uint16_t code) { return static_cast<std::int16_t>(code & 0x7FFF); }
std::int16_t if_subnormal(std::int16_t magnitude) { return magnitude < 0x80 ? magnitude : std::int16_t{0}; }

void survey_along(Line& line, std::int64_t depth) {
  std::int16_t largest = 0;
  std::int16_t subnormals = 0;
#pragma omp simd reduction(max : largest) reduction(| : subnormals)
  for (std::int64_t k = 0; k < depth; ++k) {
    const std::int16_t magnitude = magnitude_of(line.codes[k]);
    largest = magnitude > largest ? magnitude : largest;
    subnormals |= if_subnormal(magnitude);
  }
  line.largest = largest;
  line.subnormals = subnormals;
}

/// Takes at most kGroup lines, which lie side by side.
void survey_across(std::span<Line> lines, std::int64_t depth) {
  std::array<std::int16_t, kGroup> largest{};
  std::array<std::int16_t, kGroup> subnormals{};
  for (std::int64_t k = 0; k < depth; ++k) {
    const std::uint16_t* run = lines[0].codes + k * lines[0].stride;
#pragma omp simd
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const std::int16_t magnitude = magnitude_of(run[i]);
      largest[i] = magnitude > largest[i] ? magnitude : largest[i];
      subnormals[i] |= if_subnormal(magnitude);
    }
  }
  for (std::size_t i = 0; i < lines.size(); ++i) {
    lines[i].largest = largest[i];
    lines[i].subnormals = subnormals[i];
  }
}

std::vector<Line> survey(const Input& input, Range range, std::int64_t depth) {
  std::vector<Line> lines;
  for (std::int64_t index = range.first; index < range.end(); ++index) {
    const Block block = input.block({index, 1}, {0, depth});
    lines.push_back(
        {reinterpret_cast<const std::uint16_t*>(block.data), input.along_k() ? 1 : block.stride / 2});
  }
  if (input.along_k()) {
    for (Line& line : lines) survey_along(line, depth);
  } else {
    for_pieces({0, range.count}, kGroup, [&](Range group) {
      survey_across(std::span(lines).subspan(group.first, group.count), depth);
    });
  }
  return lines;
}

float dot(const Line& a, const Line& b, std::int64_t depth) {
  double sum = 0;
  for (std::int64_t k = 0; k < depth; ++k)
    sum += value_of(a.codes[k * a.stride]) * value_of(b.codes[k * b.stride]);
  return static_cast<float>(sum);
}

}  // namespace

void restore_subnormals(const Input& a, const Input& b, Range rows, Range columns, std::int64_t depth,
                        const Words& sums) {
  const std::vector<Line> tokens = survey(a, rows, depth);
  const std::vector<Line> weights = survey(b, columns, depth);
  // A lost product is below 2^-126 times its other factor, and a sum's last place is at least 2^-24 of it.
  const double least_safe_sum = static_cast<double>(depth) * 0x1p-101;
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const Line& token = tokens[row];
    for (std::int64_t column = 0; column < columns.count; ++column) {
      const Line& line = weights[column];
      const int factor =
          std::max(token.subnormals != 0 ? line.largest : 0, line.subnormals != 0 ? token.largest : 0);
      float& sum = sums.row<float>(row)[column];
      // NaN is never safe, since it may be a subnormal times infinity.
      const bool is_safe = factor == 0 || std::abs(sum) >= least_safe_sum * value_of(factor);
      if (!is_safe) sum = dot(token, line, depth);
    }
  }
}

}  // namespace gemmsmith::cpu::squares
