#include "backends/cuda/prepass/conversion.hpp"

namespace gemmsmith::cuda {
namespace {

Conversion cut_into_tiles(Method method, const Source& from, const Lines& to, void* out, int count) {
  const bool square = method >= Method::transposed_8;
  const int tile_lines = square ? square_side(from.bits) : kConversionThreads / kLanes * kLinesPerWarp;
  const int tile_length = square ? tile_lines : kLanes * count;
  const auto padded_length = stages::round_up<std::int64_t>(
      to.length, to.layout == Layout::packed ? panel_elements(to.type) : count);
  return {.method = method,
          .from = from,
          .to = to,
          .out = static_cast<std::uint8_t*>(out),
          .count = count,
          .padded_length = padded_length,
          .tiles_along = stages::ceil_div<std::int64_t>(padded_length, tile_length),
          .tiles_across = stages::ceil_div<std::int64_t>(to.count, tile_lines)};
}

Source transposed(const Source& source) { return make_source(source.lines.transposed(), source.data); }

/// Neighbouring threads write neighbouring depths, so a target that runs the other way is turned round.
bool turns_round(const Source& from, const Lines& to) {
  return to.layout == Layout::line_major && from.lines.layout != Layout::packed;
}

Method transposing(int bits) {
  switch (bits) {
    case 8: return Method::transposed_8;
    case 16: return Method::transposed_16;
    case 32: return Method::transposed_32;
    default: return Method::transposed_64;
  }
}

Method widening(const Source& from) {
  const Lines& lines = from.lines;
  if (from.runs_along_k && lines.type == DType::e4m3) return Method::widened_e4m3;
  if (from.runs_along_k && lines.type == DType::i8) return Method::widened_i8;
  if (lines.type != DType::e2m1 || from.scales.data == nullptr) return Method::widened;
  if (lines.layout == Layout::packed) return Method::widened_packed_e2m1;
  const bool in_words = lines.length % 8 == 0 && lines.strides_divide_by(32) &&
                        reinterpret_cast<std::uintptr_t>(from.data) % 4 == 0;
  return in_words ? Method::widened_plain_e2m1 : Method::widened;
}

bool is_shuffled(const Lines& lines) {
  return lines.layout == Layout::packed && !panel_keeps_order(lines.type);
}

}  // namespace

bool can_convert(const Lines& from, const Lines& to) {
  if (to.batches < from.batches) return false;
  if (from.type == to.type) return !is_shuffled(to) || from.runs_along_k();
  const bool widens = bits_of(from.type) <= 8 && is_16bit(to.type);
  return widens && to.layout != Layout::line_major && to.strides_divide_by(kChunkBits);
}

Conversion plan_element_copy(const Source& from, const Lines& to, void* out) {
  if (turns_round(from, to)) return plan_element_copy(transposed(from), to.transposed(), out);
  return cut_into_tiles(Method::elements, from, to, out, from.bits < 8 ? 2 : 1);
}

Conversion plan_conversion(const Source& from, const Lines& to, void* out) {
  if (turns_round(from, to)) return plan_conversion(transposed(from), to.transposed(), out);
  const int count = kChunkBits / bits_of(to.type);
  if (from.lines.type != to.type) return cut_into_tiles(widening(from), from, to, out, count);
  if (is_shuffled(to)) return cut_into_tiles(Method::packed_nibbles, from, to, out, count);
  if (to.runs_along_k() && to.strides_divide_by(kChunkBits)) {
    if (from.runs_along_k) return cut_into_tiles(Method::chunks, from, to, out, count);
    if (from.lines.layout == Layout::line_major) {
      return cut_into_tiles(transposing(from.bits), transposed(from), to, out, count);
    }
  }
  return plan_element_copy(from, to, out);
}

}  // namespace gemmsmith::cuda
