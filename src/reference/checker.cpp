#include "reference/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

namespace gemmsmith::reference {
namespace {

constexpr std::int64_t kLeastStripes = 8;
constexpr std::size_t kMostSuspects = 64;

std::vector<std::int64_t> pick(std::int64_t extent, std::int64_t stripes) {
  std::vector<std::int64_t> picks;
  if (stripes >= extent) {
    picks.resize(extent);
    std::iota(picks.begin(), picks.end(), 0);
    return picks;
  }
  picks = {0, extent - 1};
  for (const std::int64_t tile : {8, 64, 128, 256}) {
    const std::int64_t last_border = (extent - 1) / tile * tile;
    if (tile < extent) picks.insert(picks.end(), {tile - 1, tile, last_border - 1, last_border});
  }
  std::minstd_rand random(extent);
  for (std::int64_t stripe = 0; stripe < stripes; ++stripe) {
    const std::int64_t first = stripe * extent / stripes;
    picks.push_back(first + static_cast<std::int64_t>(random()) % ((stripe + 1) * extent / stripes - first));
  }
  std::sort(picks.begin(), picks.end());
  picks.erase(std::unique(picks.begin(), picks.end()), picks.end());
  return picks;
}

std::uint64_t poison_code(DType type) {
  return std::to_integer<std::uint64_t>(poison_of(type)) * 0x0101010101010101 >> (64 - bits_of(type));
}

template <typename Word>
std::int64_t count_words(const std::byte* data, std::int64_t length, std::uint64_t code) {
  std::int64_t count = 0;
#pragma omp simd reduction(+ : count)
  for (std::int64_t i = 0; i < length; ++i) {
    Word word{};
    std::memcpy(&word, data + i * std::int64_t{sizeof word}, sizeof word);
    count += word == static_cast<Word>(code) ? 1 : 0;
  }
  return count;
}

std::int64_t count_poison(DType type, const std::byte* data, std::int64_t length) {
  switch (bits_of(type)) {
    case 8: return count_words<std::uint8_t>(data, length, poison_code(type));
    case 16: return count_words<std::uint16_t>(data, length, poison_code(type));
    case 32: return count_words<std::uint32_t>(data, length, poison_code(type));
    default: return count_words<std::uint64_t>(data, length, poison_code(type));
  }
}

}  // namespace

Grid sample(const Problem& problem, std::int64_t work) {
  if (problem.empty()) return {};
  const std::int64_t m = problem.m;
  const std::int64_t n = problem.output_columns();
  // The epilogue of one element costs about as much as 128 products, and decoding a column as two rows.
  const std::int64_t affordable = work / ((problem.k + 128) * (problem.gated() ? 2 : 1));
  Grid grid{.batches = pick(problem.batch, std::max(kLeastStripes, affordable / (m + 2) / n))};
  const std::int64_t elements = affordable / std::ssize(grid.batches);
  const double share =
      std::sqrt(static_cast<double>(elements) / static_cast<double>(m) / static_cast<double>(n));
  const auto rows = static_cast<std::int64_t>(std::min(share, 1.0) * static_cast<double>(m));
  grid.rows = pick(m, std::max({kLeastStripes, rows, elements / n - 2}));
  grid.columns = pick(n, std::max(kLeastStripes, elements / (std::ssize(grid.rows) + 2)));
  return grid;
}

Checker::Checker(const Problem& problem, const Inputs& inputs, DeviceKind device, std::int64_t work)
    : problem_(problem),
      inputs_(inputs),
      device_(device),
      layout_(layout_of(problem, Operand::d)),
      grid_(sample(problem, work)),
      expected_(expect(grid_)) {}

std::vector<Checker::Expected> Checker::expect(const Grid& grid) const {
  const std::vector<Bounded> exact = evaluate(problem_, inputs_, device_, grid);
  // Kernels may flush FP32's subnormal numbers to zero.
  const double underflow = layout_.type == DType::f64 ? 0 : 0x1p-126;
  std::vector<Expected> expected(exact.size());
#pragma omp parallel for num_threads(threads_for(std::ssize(exact) * 64))
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const double bound = exact[i].bound + underflow;
    expected[i] = {exact[i], round_to(layout_.type, exact[i].value - bound),
                   round_to(layout_.type, exact[i].value + bound)};
  }
  return expected;
}

std::optional<std::string> Checker::find_fault(const std::byte* d) const {
  if (problem_.empty()) return std::nullopt;
  if (auto fault = compare(d, grid_, expected_)) return fault;
  if (auto fault = find_unwritten(d)) return fault;
  return find_written_padding(d);
}

std::vector<Checker::Pair> Checker::pairs(const std::byte* d) const {
  std::vector<Pair> all;
  for (const std::int64_t batch : grid_.batches) {
    for (const std::int64_t row : grid_.rows) {
      for (const std::int64_t column : grid_.columns) {
        all.push_back({decode(layout_.type, load_code(layout_.type, d, layout_.index(batch, row, column))),
                       round_to(layout_.type, expected_[all.size()].exact.value)});
      }
    }
  }
  return all;
}

std::optional<std::string> Checker::compare(const std::byte* d, const Grid& grid,
                                            const std::vector<Expected>& expected) const {
  const std::int64_t count = std::ssize(expected);
  const std::int64_t columns = std::ssize(grid.columns);
  const std::int64_t lines = std::ssize(grid.batches) * std::ssize(grid.rows);
  const auto batch_of = [&](std::int64_t line) { return grid.batches[line / std::ssize(grid.rows)]; };
  const auto row_of = [&](std::int64_t line) { return grid.rows[line % std::ssize(grid.rows)]; };

  std::int64_t first = count;
  std::int64_t wrong = 0;
#pragma omp parallel for reduction(min : first) reduction(+ : wrong) num_threads(threads_for(count * 16))
  for (std::int64_t line = 0; line < lines; ++line) {
    const std::int64_t start = layout_.start(batch_of(line), row_of(line));
    for (std::int64_t j = 0; j < columns; ++j) {
      const double found = decode(layout_.type, load_code(layout_.type, d, start + grid.columns[j]));
      const Expected& range = expected[line * columns + j];
      if (std::isnan(range.lowest) ? std::isnan(found) : range.lowest <= found && found <= range.highest)
        continue;
      first = std::min(first, line * columns + j);
      ++wrong;
    }
  }
  if (wrong == 0) return std::nullopt;

  const std::int64_t batch = batch_of(first / columns);
  const std::int64_t row = row_of(first / columns);
  const std::int64_t column = grid.columns[first % columns];
  const std::uint64_t code = load_code(layout_.type, d, layout_.index(batch, row, column));
  const std::string found = code == poison_code(layout_.type)
                                ? "still holds its poison"
                                : fmt::format("is {:.9g}", decode(layout_.type, code));
  return fmt::format(
      "D[batch {}, row {}, column {}] {}, expected {:.9g} within {:.3g} ({} of {} compared elements are "
      "wrong)",
      batch, row, column, found, expected[first].exact.value, expected[first].exact.bound, wrong, count);
}

// In narrow types a right answer can look like poison, so the oracle judges the row that holds most of it.
std::optional<std::string> Checker::find_unwritten(const std::byte* d) const {
  std::vector<std::int64_t> counts(layout_.batches * layout_.lines);
#pragma omp parallel for num_threads(threads_for(layout_.bytes()))
  for (std::int64_t line = 0; line < layout_.batches * layout_.lines; ++line) {
    const std::int64_t start = layout_.start(line / layout_.lines, line % layout_.lines);
    counts[line] = count_poison(layout_.type, d + bytes_of(layout_.type, start), layout_.length);
  }
  const std::int64_t worst = std::max_element(counts.begin(), counts.end()) - counts.begin();
  if (counts[worst] == 0) return std::nullopt;

  Grid suspects{.batches = {worst / layout_.lines}, .rows = {worst % layout_.lines}};
  const std::int64_t start = layout_.start(suspects.batches[0], suspects.rows[0]);
  for (std::int64_t column = 0; column < layout_.length && suspects.columns.size() < kMostSuspects;
       ++column) {
    if (load_code(layout_.type, d, start + column) == poison_code(layout_.type))
      suspects.columns.push_back(column);
  }
  return compare(d, suspects, expect(suspects));
}

std::optional<std::string> Checker::find_written_padding(const std::byte* d) const {
  if (layout_.extent() == layout_.batches * layout_.lines * layout_.length) return std::nullopt;
  // Batches may interleave, so the gaps are found between the rows in the order of their addresses.
  std::vector<std::int64_t> starts;
  for (std::int64_t batch = 0; batch < layout_.batches; ++batch) {
    for (std::int64_t row = 0; row < layout_.lines; ++row) starts.push_back(layout_.start(batch, row));
  }
  std::sort(starts.begin(), starts.end());
  for (std::size_t i = 1; i < starts.size(); ++i) {
    const std::int64_t gap = starts[i - 1] + layout_.length;
    if (count_poison(layout_.type, d + bytes_of(layout_.type, gap), starts[i] - gap) < starts[i] - gap)
      return fmt::format("the padding of D was written, between elements {} and {}", gap, starts[i]);
  }
  return std::nullopt;
}

}  // namespace gemmsmith::reference
