#include "reference/checker.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "reference/groups.hpp"

namespace gemmsmith::reference {
namespace {

constexpr std::size_t kMostSuspects = 64;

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

Checker::Checker(const Problem& problem, const Inputs& inputs, DeviceKind device, std::int64_t work)
    : problem_(problem),
      inputs_(inputs),
      device_(device),
      layout_(layout_of(problem, Operand::d)),
      groups_(problem.grouped() && !problem.routed() ? groups_of(problem, inputs)
                                                     : std::vector<std::int32_t>()),
      grid_(sample(problem, work, groups_)),
      expected_(expect(grid_)) {}

bool Checker::is_written(std::int64_t batch, std::int64_t row) const {
  return groups_.empty() || groups_[batch * problem_.m + row] != kNoGroup;
}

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
  if (auto fault = find_written_row(d)) return fault;
  if (auto fault = find_stray_nan(d)) return fault;
  return find_written_padding(d);
}

std::vector<Checker::Pair> Checker::pairs(const std::byte* d) const {
  std::vector<Pair> all;
  const Expected* line = expected_.data();
  for (const std::int64_t batch : grid_.batches) {
    for (const std::int64_t row : grid_.rows) {
      for (std::size_t j = 0; j < grid_.columns.size() && is_written(batch, row); ++j) {
        all.push_back(
            {decode(layout_.type, load_code(layout_.type, d, layout_.index(batch, row, grid_.columns[j]))),
             round_to(layout_.type, line[j].exact.value)});
      }
      line += grid_.columns.size();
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
    if (!is_written(batch_of(line), row_of(line))) continue;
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
    if (!is_written(line / layout_.lines, line % layout_.lines)) continue;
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

std::optional<std::string> Checker::find_written_row(const std::byte* d) const {
  for (std::int64_t line = 0; line < std::ssize(groups_); ++line) {
    if (groups_[line] != kNoGroup) continue;
    const std::int64_t batch = line / layout_.lines;
    const std::int64_t row = line % layout_.lines;
    if (count_poison(layout_.type, d + bytes_of(layout_.type, layout_.start(batch, row)), layout_.length) <
        layout_.length)
      return fmt::format("D[batch {}, row {}] is in no group, but was written", batch, row);
  }
  return std::nullopt;
}

// Few of a large layer's tokens are sampled, and a slot that was left out brings the workspace's poison to
// just one. So the oracle also judges the first, the last and the middle one of those that hold NaN.
std::optional<std::string> Checker::find_stray_nan(const std::byte* d) const {
  if (!problem_.routed()) return std::nullopt;
  std::vector<std::int64_t> rows(layout_.lines);
#pragma omp parallel num_threads(threads_for(layout_.bytes()))
  {
    std::vector<double> values(layout_.length);
#pragma omp for
    for (std::int64_t row = 0; row < layout_.lines; ++row) {
      decode(layout_.type, {d}, layout_.start(0, row), 1, values);
      rows[row] = std::ranges::any_of(values, [](double value) { return std::isnan(value); }) ? row : -1;
    }
  }
  std::erase(rows, -1);
  if (rows.empty()) return std::nullopt;
  const Grid suspects{{0}, {rows.front(), rows[rows.size() / 2], rows.back()}, grid_.columns};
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
