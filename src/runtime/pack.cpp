#include "gemmsmith/pack.hpp"

#include "core/refuse.hpp"
#include "runtime/operand_check.hpp"
#include "runtime/platforms.hpp"

namespace gemmsmith {
namespace {

void validate_plain(const Problem& problem) {
  if (problem.routed())
    refuse("a layer of experts has two sets of weights: pack its up_product and its down_product");
  validate(problem);
  if (problem.b.order == Order::packed) {
    refuse("b.order is packed, but must describe the plain weights here: row_major or col_major");
  }
}

/// Returns whether there are any weights.
bool check_weights(const Problem& problem, const void* plain, const void* packed) {
  validate_plain(problem);
  if (problem.n == 0 || problem.k == 0 || problem.batch == 0) return false;
  check_pointer("plain", plain, problem.b.alignment);
  check_pointer("packed", packed, 16);
  if (plain == packed) refuse("plain and packed are the same pointer, but must not overlap");
  return true;
}

}  // namespace

Problem with_packed_weights(Problem problem) {
  const auto mark = [&](Matrix& weights) {
    const bool one_each = problem.batch > 1 && weights.batch_stride != 0;
    weights = {.type = weights.type, .order = Order::packed, .batch_stride = one_each ? 1 : 0};
  };
  mark(problem.b);
  if (problem.routed()) mark(problem.experts.down);
  return problem;
}

std::size_t packed_bytes(const Problem& problem, const Device& device) {
  validate_plain(problem);
  return platform_of(device).packed_bytes(problem);
}

void pack(const Problem& problem, const void* plain, void* packed, const Device& device, Stream stream) {
  if (check_weights(problem, plain, packed)) platform_of(device).pack(problem, plain, packed, stream);
}

void unpack(const Problem& problem, const void* packed, void* plain, const Device& device, Stream stream) {
  if (check_weights(problem, plain, packed)) platform_of(device).unpack(problem, packed, plain, stream);
}

}  // namespace gemmsmith
