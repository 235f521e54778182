#include "gemmsmith/matmul.hpp"

#include "core/refuse.hpp"
#include "runtime/operand_check.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/platforms.hpp"

namespace gemmsmith {
namespace {

constexpr std::size_t kCachedPlans = 8192;

}  // namespace

void matmul(const Problem& problem, const Operands& operands, const Scalars& scalars, const Device& device,
            Stream stream) {
  // Never destroyed, since other threads may launch while the process exits.
  static auto* const cache = new PlanCache(kCachedPlans);
  launch(cache->get(with_alignments_of(problem, operands), device), operands, scalars, stream);
}

void launch(const Plan& plan, const Operands& operands, const Scalars& scalars, Stream stream) {
  plan.launch_on_scratch(operands, scalars, nullptr, stream);
}

void silu_and_mul(DType type, std::int64_t rows, std::int64_t columns, const void* in, std::int64_t in_ld,
                  void* out, std::int64_t out_ld, const Device& device, Stream stream) {
  if (!is_f32_or_16bit(type)) refuse("type is {}, but must be f32, f16 or bf16", name_of(type));
  if (rows < 0 || columns < 0)
    refuse("rows is {} and columns is {}, but neither may be negative", rows, columns);
  if (in_ld < 0 || in_ld / 2 < columns)
    refuse("in_ld is {}, but must be at least twice columns ({})", in_ld, columns);
  if (out_ld < columns) refuse("out_ld is {}, but must be at least columns ({})", out_ld, columns);
  if (rows == 0 || columns == 0) return;
  check_pointer("in", in, bytes_of(type, 1));
  check_pointer("out", out, bytes_of(type, 1));
  platform_of(device).silu_and_mul(type, rows, columns, in, in_ld, out, out_ld, stream);
}

}  // namespace gemmsmith
