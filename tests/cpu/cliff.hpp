// Operands beyond which any access faults.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <list>
#include <utility>

#include "conformance/cases.hpp"
#include "core/operands.hpp"
#include "gemmsmith/pack.hpp"
#include "gemmsmith/stages/common/portable.hpp"
#include "reference/encoding.hpp"

namespace gemmsmith::cpu {

/// Zeros that end where a page without access begins.
class Cliff {
 public:
  explicit Cliff(std::size_t bytes)
      : page_(sysconf(_SC_PAGESIZE)), size_(stages::round_up(bytes, page_) + page_) {
    mapping_ = static_cast<std::byte*>(
        mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EXPECT_EQ(mprotect(mapping_ + size_ - page_, page_, PROT_NONE), 0);
    data_ = mapping_ + size_ - page_ - bytes;
  }
  Cliff(const Cliff&) = delete;
  Cliff& operator=(const Cliff&) = delete;
  ~Cliff() { munmap(mapping_, size_); }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::size_t page_;
  std::size_t size_;
  std::byte* mapping_;
  std::byte* data_;
};

/// A product of zeros, each of whose operands ends at a cliff.
struct AtCliffs {
  Problem problem;
  Operands operands;
  std::list<Cliff> memory;

  AtCliffs(conformance::Shape shape, Precision precision, Order order)
      : problem(make_problem(shape.m, shape.n, shape.k, precision,
                             order == Order::packed ? Order::col_major : order)) {
    if (order == Order::row_major) problem.a.order = Order::col_major;
    for (Matrix* matrix : {&problem.a, &problem.b, &problem.d})
      matrix->alignment = static_cast<int>(bytes_of(matrix->type, 1));
    problem = with_dense_strides(problem);
    const auto place = [&](Operand operand) {
      return memory.emplace_back(extent_of(problem, operand).bytes()).data();
    };
    operands = {.a = place(Operand::a),
                .b = place(Operand::b),
                .d = place(Operand::d),
                .a_scales = place(Operand::a_scales),
                .b_scales = place(Operand::b_scales)};
    if (order != Order::packed) return;
    const Device& host = find_device("cpu");
    std::byte* packed = memory.emplace_back(packed_bytes(problem, host)).data();
    pack(problem, std::exchange(operands.b, packed), packed, host);
    problem = with_packed_weights(problem);
  }

  void poison_output() const { std::memset(operands.d, 0xFF, extent_of(problem, Operand::d).bytes()); }
  [[nodiscard]] std::uint64_t last_output() const {
    return reference::load_code(problem.d.type, static_cast<std::byte*>(operands.d),
                                problem.m * problem.n - 1);
  }
};

}  // namespace gemmsmith::cpu
