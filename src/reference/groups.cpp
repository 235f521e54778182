#include "reference/groups.hpp"

#include <algorithm>

namespace gemmsmith::reference {
namespace {

std::int64_t integer_at(const Array& array, std::int64_t index, bool wide = false) {
  const std::uint64_t code = load_code(wide ? DType::f64 : DType::i32, array.data, index);
  return wide ? static_cast<std::int64_t>(code) : static_cast<std::int32_t>(code);
}

std::int32_t group_of_id(const Problem& problem, const Inputs& inputs, std::int64_t id) {
  if (problem.routed() && problem.experts.mapped_ids != 0)
    id = id >= 0 && id < problem.experts.mapped_ids ? integer_at(inputs.expert_map, id) : kNoGroup;
  return id >= 0 && id < problem.batch ? static_cast<std::int32_t>(id) : kNoGroup;
}

}  // namespace

std::vector<std::int32_t> groups_of(const Problem& problem, const Inputs& inputs) {
  const std::int64_t m = problem.m;
  std::vector<std::int32_t> groups(m * (problem.routed() ? problem.experts.top : problem.token_batch()),
                                   kNoGroup);
  if (problem.routed() || problem.grouping == Grouping::row_ids) {
    const bool wide = problem.routed() && problem.experts.wide_ids;
    for (std::int64_t i = 0; i < std::ssize(groups); ++i)
      groups[i] = group_of_id(problem, inputs, integer_at(inputs.groups, i, wide));
    return groups;
  }
  std::int64_t end = 0;
  for (std::int32_t group = 0; group < problem.batch; ++group) {
    const std::int64_t given = std::clamp<std::int64_t>(integer_at(inputs.groups, group), 0, m);
    const bool counted = problem.grouping == Grouping::counts;
    const std::int64_t first = counted ? group * m : end;
    end = counted ? first + given : std::max(first, given);
    std::fill(groups.begin() + first, groups.begin() + end, group);
  }
  return groups;
}

}  // namespace gemmsmith::reference
