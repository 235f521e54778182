#include "gemmsmith/scales.hpp"

#include <vector>

#include "core/operands.hpp"
#include "core/refuse.hpp"
#include "core/validate.hpp"

namespace gemmsmith {
namespace {

/// Nothing unless the shape is the expected one, with adjacent elements along one of its axes.
std::optional<Scales> match(Scales scales, bool weights, const Extent& expected, const ScaleShape& shape) {
  if (shape.type != expected.type) return std::nullopt;
  const bool same = shape.rows == expected.rows && shape.columns == expected.columns;
  // An axis of one element has no stride to speak of.
  const bool along_rows = shape.columns <= 1 || shape.column_stride == 1;
  const bool along_columns = shape.rows <= 1 || shape.row_stride == 1;
  scales.batch_stride = shape.batch_stride;
  if (!varies_along_k(scales.kind)) {
    // A row has one scale for each of B's columns. Beside A it would stand for scales along K.
    const bool turned = weights && shape.rows == 1 && shape.columns == expected.rows;
    return (same || turned) && along_rows && along_columns ? std::optional(scales) : std::nullopt;
  }
  if (!same || !(along_rows || along_columns)) return std::nullopt;
  scales.order = along_rows ? Order::row_major : Order::col_major;
  scales.ld = !along_rows ? shape.column_stride : shape.rows <= 1 ? shape.columns : shape.row_stride;
  return scales;
}

/// Every scaling that the tensor could stand for, the coarsest first. Small sizes make shapes coincide.
std::vector<Scales> readings(Problem problem, bool weights, const std::optional<ScaleShape>& shape) {
  const DType type = (weights ? problem.b : problem.a).type;
  Scales& wanted = weights ? problem.b_scales : problem.a_scales;
  wanted = {.has_zero_points = wanted.has_zero_points};
  if (weights && problem.widens_weights() && type != DType::e2m1 && shape && is_16bit(shape->type))
    wanted.type = shape->type == DType::f16 ? ScaleType::f16 : ScaleType::bf16;
  std::vector<Scales> found;
  std::string choices;
  for (const ScaleFormat& format : kScaleFormats) {
    const Scaling kind = format.kind;
    if (!takes_scaling(type, kind)) continue;
    choices += choices.empty() ? "" : ", or ";
    if (kind == Scaling::none) {
      if (!shape) return {wanted};
      choices += "no scales";
      continue;
    }
    wanted.kind = kind;
    const Extent expected = extent_of(problem, weights ? Operand::b_scales : Operand::a_scales);
    choices += fmt::format("{} [{}, {}] ({})", name_of(expected.type), expected.rows, expected.columns,
                           name_of(kind));
    if (const auto scales = shape ? match(wanted, weights, expected, *shape) : std::nullopt)
      found.push_back(*scales);
  }
  if (!found.empty()) return found;
  const std::string given =
      shape ? fmt::format("{} [{}, {}] with strides ({}, {})", name_of(shape->type), shape->rows,
                          shape->columns, shape->row_stride, shape->column_stride)
            : "missing";
  refuse("{}'s scales are {}, but {} [{}, {}] takes {}, with a stride of 1 along one axis",
         weights ? 'B' : 'A', given, name_of(type), weights ? problem.n : problem.m, problem.k, choices);
}

}  // namespace

Problem with_scales(Problem problem, const std::optional<ScaleShape>& a, const std::optional<ScaleShape>& b) {
  const std::vector<Scales> of_a = readings(problem, false, a);
  const std::vector<Scales> of_b = readings(problem, true, b);
  // Block scales come in pairs, so one input that has no other reading settles the other's too.
  const auto only_block = [](const std::vector<Scales>& all) { return all.front().kind == Scaling::block; };
  const bool blocks =
      only_block(of_a) || only_block(of_b) || problem.prologue.quantize_to.scaling == Scaling::block;
  problem.a_scales = blocks ? of_a.back() : of_a.front();
  problem.b_scales = blocks ? of_b.back() : of_b.front();
  validate(problem);
  return problem;
}

}  // namespace gemmsmith
