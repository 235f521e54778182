#include "core/prologue.hpp"

#include <utility>

#include "core/extent.hpp"

namespace gemmsmith {

Problem after_prologue(Problem problem) {
  const Prologue prologue = std::exchange(problem.prologue, {});
  if (prologue.empty()) return problem;
  problem.a = {.type = prologue.quantizes() ? prologue.quantize_to.type : problem.a.type};
  const std::int64_t aligned = 128 / bits_of(problem.a.type);
  problem.a.ld = saturating_fma(1, problem.k, (aligned - problem.k % aligned) % aligned);
  problem.a_scales = {.kind = prologue.quantize_to.scaling};
  problem.a_scales = with_dense_strides(problem).a_scales;
  if (problem.a_scales.kind == Scaling::block) {
    // Kernels fetch the scales of one block of K for many tokens at once.
    problem.a_scales = {Scaling::block, Order::col_major, saturating_fma(1, problem.m, -problem.m & 31)};
  }
  return problem;
}

Problem with_quantizing_prologue(Problem problem, DType type) {
  problem.prologue.quantize_to = {problem.a.type, problem.a_scales.kind};
  problem.a = {.type = type, .ld = problem.k};
  problem.a_scales = {};
  return problem;
}

}  // namespace gemmsmith
