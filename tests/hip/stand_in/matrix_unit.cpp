#include "hip/stand_in/matrix_unit.hpp"

#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "fibers.hpp"
#include "reference/encoding.hpp"

namespace gemmsmith::hip::stand_in {
namespace {

constexpr int kSide = 16;
constexpr int kMostLanes = 64;
constexpr int kLongestK = 128;

struct Registers {
  const void* a;
  const void* b;
  void* sums;
};

/// The lanes wait at a barrier while these are in use.
std::array<Registers, kMostLanes> lanes;

/// With the oracle's decoder. Products of i8 and their sums over one instruction are exact in f32.
const std::vector<float>& values_of(DType type) {
  static std::array<std::vector<float>, static_cast<int>(DType::e8m0)> tables;
  std::vector<float>& values = tables.at(static_cast<int>(type));
  while (values.size() < std::size_t{1} << bits_of(type))
    values.push_back(static_cast<float>(reference::decode(type, values.size())));
  return values;
}

using Row = std::array<float, kSide>;

template <typename Code>
void gather(const Instruction& instruction, const void* Registers::* operand, Row* by_depth) {
  const float* const values = values_of(instruction.type).data();
  const int groups = instruction.wave / kSide;
  for (int first = 0; first < instruction.k; first += instruction.run) {
    const int group = first / instruction.run % groups;
    const int element = first / (instruction.run * groups) * instruction.run;
    for (int line = 0; line < kSide; ++line) {
      const Code* const codes = static_cast<const Code*>(lanes[kSide * group + line].*operand) + element;
      for (int k = 0; k < instruction.run; ++k) by_depth[first + k][line] = values[codes[k]];
    }
  }
}

void multiply(const Instruction& instruction) {
  std::array<Row, kLongestK> a;
  std::array<Row, kLongestK> b;
  const auto read = is_16bit(instruction.type) ? gather<std::uint16_t> : gather<std::uint8_t>;
  read(instruction, confuses_lanes ? &Registers::b : &Registers::a, a.data());
  read(instruction, confuses_lanes ? &Registers::a : &Registers::b, b.data());

  const int per_lane = kSide * kSide / instruction.wave;
  for (int j = 0; j < kSide; ++j) {
    Row column{};
    for (int k = 0; k < instruction.k; ++k) {
#pragma omp simd
      for (int i = 0; i < kSide; ++i) column[i] += a[k][i] * b[k][j];
    }
    for (int group = 0; group < instruction.wave / kSide; ++group) {
      void* const sums = lanes[kSide * group + j].sums;
      const float* const products = &column[group * per_lane];
      if (instruction.type == DType::i8) {
        for (int i = 0; i < per_lane; ++i)
          static_cast<std::uint32_t*>(sums)[i] += static_cast<std::int32_t>(products[i]);
      } else {
        for (int i = 0; i < per_lane; ++i) static_cast<float*>(sums)[i] += products[i];
      }
    }
  }
}

}  // namespace

void execute(const Instruction& instruction, const void* a, const void* b, void* sums) {
  const int lane = static_cast<int>(fibers::thread.x) & (instruction.wave - 1);
  lanes[lane] = {a, b, sums};
  if (lane == instruction.wave - 1) multiply(instruction);
  fibers::wave_barrier();
}

}  // namespace gemmsmith::hip::stand_in
