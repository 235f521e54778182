// The number formats, from their definitions. Slow, and independent of the kernels' conversions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "gemmsmith/dtype.hpp"

namespace gemmsmith::reference {

/// A u4 has the value that it has without a zero point, from -8 to 7.
double decode(DType type, std::uint64_t code);

/// The nearest value of the type, ties to even. Integers and types of 8 bits or fewer saturate, and the
/// others overflow to infinity. In a type without NaN, NaN becomes 0.
double round_to(DType type, double value);

/// The code of `round_to(type, value)`.
std::uint64_t encode(DType type, double value);

std::uint64_t load_code(DType type, const std::byte* data, std::int64_t index);
void store_code(DType type, std::byte* data, std::int64_t index, std::uint64_t code);

/// Elements in host memory that repeat after `period` of them, so that a small image stands for a huge
/// operand.
struct Array {
  const std::byte* data = nullptr;
  std::int64_t period = std::numeric_limits<std::int64_t>::max() / 2;
};

/// Decodes elements `first`, `first + stride` and so on.
void decode(DType type, const Array& array, std::int64_t first, std::int64_t stride,
            std::span<double> values);

/// The byte that fills memory which nothing may read or leave behind: a NaN in every type that has one.
std::byte poison_of(DType type);

}  // namespace gemmsmith::reference
