#include "compat/hipblaslt/output.hpp"

#include <cmath>

#include "core/refuse.hpp"
#include "io/text.hpp"

namespace gemmsmith::hipblaslt {
namespace {

/// Both 0 and negative numbers are real indices.
constexpr std::int64_t kNoIndex = INT64_MIN;

Block block_of(std::string_view header, std::string_view values) {
  if (std::ranges::count(header, ',') != std::ranges::count(values, ',')) return {};
  Block block{.columns = columns_of(header, values), .index = kNoIndex};
  block.us = to_real(io::value_in(block.columns, "us")).value_or(0);
  // ROCm 6.4 misspells it.
  for (const std::string_view name : {"solution_index", "soulution_index"})
    block.index = to_integer<std::int64_t>(io::value_in(block.columns, name)).value_or(block.index);
  return block;
}

void read_labelled(std::string_view line, Output& output) {
  const std::string_view label = strip_blanks(take_until(line, ':'));
  const std::string_view value = strip_blanks(line);
  if (label == "hipBLASLt version") output.version = to_integer<int>(value).value_or(0);
  if (label == "hipBLASLt git version") output.revision = value;
  if (label == "Device ID 0") {
    output.device = strip_blanks(value.substr(0, value.rfind(' ')));
    output.arch = value.substr(value.rfind(' ') + 1);
  }
  if (output.blocks.empty()) return;
  Block& block = output.blocks.back();
  if (same_letters(label, "--Solution index"))
    block.index = to_integer<std::int64_t>(value).value_or(kNoIndex);
  if (same_letters(label, "--Solution name")) block.solution_name = value;
  if (same_letters(label, "--kernel name")) block.kernel_name = value;
}

}  // namespace

io::Columns columns_of(std::string_view header, std::string_view values) {
  const auto names = std::ranges::count(header, ',') + 1;
  const auto cells = std::ranges::count(values, ',') + 1;
  // In our own rows the device comes last, and its name may hold commas.
  if (cells < names || (cells > names && !header.ends_with(",device")))
    refuse("the row has {} values, but {} are expected", cells, names);
  io::Columns columns;
  while (std::ssize(columns) < names) {
    const std::string_view name = strip_blanks(take_until(header, ','));
    columns.emplace_back(name, strip_blanks(header.empty() ? values : take_until(values, ',')));
  }
  return columns;
}

Output parse_output(std::string_view text) {
  Output output;
  // The last line of a bench that was killed may lack digits.
  text = text.substr(0, text.rfind('\n') + 1);
  while (!text.empty()) {
    std::string_view line = strip_blanks(take_until(text, '\n'));
    if (line.starts_with("Winner:") && !output.blocks.empty()) break;
    if (line.starts_with('[') && contains(line, "transA,")) {
      take_until(line, ']');
      output.blocks.push_back(block_of(line.substr(line.starts_with(':') ? 1 : 0), take_until(text, '\n')));
    } else {
      read_labelled(line, output);
    }
  }
  std::erase_if(output.blocks, [](const Block& block) {
    return block.index == kNoIndex || !std::isfinite(block.us) || block.us <= 0;
  });
  return output;
}

}  // namespace gemmsmith::hipblaslt
