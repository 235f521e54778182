#include "workload/grouped_call.hpp"

#include <algorithm>
#include <vector>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "io/text.hpp"
#include "workload/rocm_fields.hpp"

namespace gemmsmith::workload {
namespace {

std::vector<std::int64_t> sizes_of(const io::Fields& fields, std::string_view name) {
  std::vector<std::int64_t> sizes;
  for (const io::Fields::Field& field : fields.all()) {
    if (!same_letters(field.name, name)) continue;
    io::Fields alone;
    alone.add(field.name, field.value);
    sizes.push_back(alone.size({name}));
  }
  return sizes;
}

}  // namespace

Problem problem_of_grouped_call(const io::Fields& fields, Precision untyped) {
  io::Fields member = fields;
  member.add("grouped_gemm", "0");
  BlasCall call = call_of_rocm_fields(member, untyped);
  if (call.batch != 1) throw Unsupported("grouped GEMMs whose members are batches are not supported");
  for (const std::string_view name : {"m", "k", "lda"}) {
    const std::vector<std::int64_t> sizes = sizes_of(fields, name);
    if (std::ranges::adjacent_find(sizes, std::not_equal_to()) != sizes.end())
      throw Unsupported(fmt::format("grouped GEMMs whose members differ in {} are not supported", name));
  }

  const std::vector<std::int64_t> tokens = sizes_of(fields, "n");
  if (tokens.empty()) refuse("n is missing");
  call.n = 0;
  for (const std::int64_t count : tokens) call.n = saturating_fma(1, call.n, count);
  const Problem first = to_problem(call);
  Problem problem = first;
  problem.batch = std::ssize(tokens);
  problem.grouping = Grouping::offsets;
  problem = with_dense_strides(problem);
  problem.a = first.a;
  problem.d = first.d;
  problem.b.ld = first.b.ld;
  if (problem.b.order != Order::packed && problem.batch > 1)
    problem.b.batch_stride =
        saturating_fma(problem.b.order == Order::col_major ? problem.n : problem.k, problem.b.ld);
  return problem;
}

}  // namespace gemmsmith::workload
