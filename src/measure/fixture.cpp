#include "measure/fixture.hpp"

#include <algorithm>
#include <cmath>

#include "core/prologue.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::measure {
namespace {

/// The standard deviation of stored values: quantised ones use their type's range.
double deviation_of(DType type) {
  if (type == DType::e2m1) return 2;
  return bits_of(type) == 8 ? 32 : 1;
}

/// Scales bring the real values back to a deviation near 1.
double real_deviation_of(DType type, const Scales& scales) {
  return scales.kind == Scaling::none ? deviation_of(type) : 1;
}

/// Four bits can hold neither an outlier nor a NaN, so MXFP4 weights have them in their scales.
Values weight_scale_values(const Problem& problem, Values values) {
  if (problem.b_scales.kind != Scaling::mx) return Values::scales;
  if (values == Values::outliers) return Values::outlying_scales;
  return values == Values::non_finite ? Values::non_finite_scales : Values::scales;
}

/// A power of two near the size of the products, so that neither they nor the bias and C hide the others.
double addend_deviation_of(const Problem& problem, const Scalars& scalars) {
  const double deviation = std::abs(scalars.alpha) * sum_deviation_of(problem);
  return std::ldexp(1.0, std::ilogb(std::clamp(deviation, 1.0, 4096.0)));
}

}  // namespace

double sum_deviation_of(const Problem& problem) {
  return std::sqrt(static_cast<double>(problem.k)) * real_deviation_of(problem.a.type, problem.a_scales) *
         real_deviation_of(problem.b.type, problem.b_scales);
}

Fixture::Fixture(Testbed& testbed, const Problem& problem, const FixtureOptions& options)
    : testbed_(&testbed),
      problem_(problem),
      options_(options),
      scalars_(options.scalars.value_or(Scalars{.beta = problem.epilogue.reads_c ? 1.0 : 0.0})),
      d_(testbed.platform(), reference::layout_of(problem, Operand::d).bytes(),
         reference::poison_of(problem.d.type), offset_for(problem.d.alignment),
         std::max<std::size_t>(options.copies, 1)) {
  add_weights();
  for (const OperandInfo& info : kOperands) {
    const Operand operand = info.operand;
    if (operand == Operand::b || operand == Operand::d || !info.is_used(problem)) continue;
    // Only what belongs to the weights must leave the cache.
    const std::size_t its_copies = operand == Operand::b_scales || operand == Operand::gain ? copies()
                                   : info.matrix != nullptr                                 ? d_.copies()
                                                                                            : 1;
    add_input(operand, offset_for(info.matrix != nullptr ? info.matrix_in(problem).alignment : 16),
              its_copies);
  }
}

Distribution Fixture::distribution_of(Operand operand) const {
  const double tokens = deviation_of(after_prologue(problem_).a.type);
  const double weights = deviation_of(problem_.b.type);
  const double addends = addend_deviation_of(problem_, scalars_);
  switch (operand) {
    case Operand::a: return {options_.values, deviation_of(problem_.a.type), operand};
    case Operand::b: return {options_.values, weights, operand};
    case Operand::c: return {scalars_.beta == 0 ? Values::poison : Values::normal, addends, operand};
    case Operand::groups:
    case Operand::router_weights:
    case Operand::expert_map:
    case Operand::down:
    case Operand::down_scales:
    case Operand::down_bias:
    case Operand::hidden_scale:
    case Operand::d: break;
    case Operand::bias: return {Values::normal, addends, operand};
    case Operand::gain: return {Values::normal, 1, operand};
    case Operand::a_scales:
    case Operand::static_scale: return {Values::scales, 1 / tokens, operand};
    case Operand::b_scales: return {weight_scale_values(problem_, options_.values), 1 / weights, operand};
    case Operand::a_global_scale:
    case Operand::b_global_scale:
    case Operand::d_scale: return {Values::scales, 1, operand};
  }
  return {Values::poison, 1, operand};
}

std::size_t Fixture::offset_for(int alignment) const {
  return options_.for_timing && alignment == 16 ? 0 : alignment;
}

void Fixture::add_input(Operand operand, std::size_t offset, std::size_t copies) {
  const reference::Layout layout = reference::layout_of(reference::with_plain_weights(problem_), operand);
  inputs_[operand] = testbed_->input({layout, distribution_of(operand), options_.seed, offset, copies});
}

void Fixture::add_weights() {
  const auto copies_of = [&](std::size_t bytes) {
    if (options_.copies > 0) return options_.copies;
    return options_.for_timing ? testbed_->cold_copies(bytes) : 1;
  };
  if (problem_.b.order != Order::packed) {
    add_input(Operand::b, offset_for(problem_.b.alignment),
              copies_of(reference::layout_of(problem_, Operand::b).bytes()));
    return;
  }
  add_input(Operand::b, 0, 1);
  Platform& platform = testbed_->platform();
  const Problem plain = reference::with_plain_weights(problem_);
  const std::size_t bytes = platform.packed_bytes(plain);
  packed_.emplace(platform, bytes, reference::poison_of(plain.b.type), 0, copies_of(bytes));
  if (bytes > 0) platform.pack(plain, inputs_.at(Operand::b)->buffer.data(), packed_->data(), nullptr);
  if (!packed_->guards_are_intact()) throw Error("pack wrote outside the packed weights");
  packed_->replicate();
}

Operands Fixture::operands(std::size_t copy) const {
  Operands operands;
  for (const auto& [operand, input] : inputs_)
    info_of(operand).set_pointer(operands, input->buffer.data(copy));
  operands.b = weights().data(copy);
  operands.d = d_.data(copy);
  if (options_.in_place) operands.c = operands.d;
  return operands;
}

reference::Inputs Fixture::host_inputs() const {
  const auto array = [&](Operand operand) {
    const auto input = inputs_.find(operand);
    return input == inputs_.end() ? reference::Array{} : input->second->image.array();
  };
  const auto single_scale = [&](Operand operand) {
    const std::byte* const scale = array(operand).data;
    return scale != nullptr ? reference::decode(DType::f32, reference::load_code(DType::f32, scale, 0)) : 1;
  };
  return {.a = array(Operand::a),
          .b = array(Operand::b),
          .c = array(Operand::c),
          .bias = array(Operand::bias),
          .a_scales = array(Operand::a_scales),
          .b_scales = array(Operand::b_scales),
          .gain = array(Operand::gain),
          .a_global_scale = single_scale(Operand::a_global_scale),
          .b_global_scale = single_scale(Operand::b_global_scale),
          .d_scale = single_scale(Operand::d_scale),
          .static_scale = single_scale(Operand::static_scale),
          .scalars = scalars_};
}

std::size_t Fixture::weight_bytes() const {
  std::size_t bytes = 0;
  for (const Operand operand : {Operand::b, Operand::b_scales}) {
    const reference::Layout layout = reference::layout_of(reference::with_plain_weights(problem_), operand);
    bytes += bytes_of(layout.type, layout.batches * layout.lines * layout.length);
  }
  return bytes;
}

void Fixture::reset_output() {
  d_.poison();
  if (options_.in_place && d_.bytes() > 0)
    testbed_->platform().copy(d_.data(), inputs_.at(Operand::c)->buffer.data(), d_.bytes());
}

void Fixture::run(const Plan& plan) {
  reset_output();
  plan.launch(operands(), scalars_, testbed_->poisoned_workspace(plan.workspace_bytes()));
  testbed_->platform().synchronize();
  if (const auto fault = testbed_->find_workspace_fault(plan.workspace_bytes())) throw Error(*fault);
}

const reference::Checker& Fixture::checker() {
  if (!checker_) {
    // The host of a GPU has cores to spare.
    const std::int64_t usual_work = testbed_->is_gpu() ? 1 << 27 : 1 << 25;
    checker_.emplace(problem_, host_inputs(), testbed_->device().kind,
                     options_.oracle_work > 0 ? options_.oracle_work : usual_work);
  }
  return *checker_;
}

Verdict Fixture::judge() {
  if (const auto fault = checker().find_fault(testbed_->download(d_))) return {false, *fault};
  if (!d_.guards_are_intact()) return {false, "memory before or after D was written"};
  return {true, ""};
}

Verdict Fixture::check(const Plan& plan) {
  try {
    run(plan);
    return judge();
  } catch (const Error& error) {
    return {false, error.what()};
  }
}

std::string Fixture::output() { return {reinterpret_cast<const char*>(testbed_->download(d_)), d_.bytes()}; }

}  // namespace gemmsmith::measure
