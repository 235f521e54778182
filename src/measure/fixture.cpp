#include "measure/fixture.hpp"

#include <algorithm>
#include <cmath>

#include "core/prologue.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::measure {
namespace {

/// A launch reads only some groups' weights, and each routing reads others.
constexpr std::size_t kCopiesOfGroups = 4;

bool is_one_of(Operand operand, std::initializer_list<Operand> choices) {
  return std::ranges::find(choices, operand) != choices.end();
}

/// A layer has no alpha, so this power of two in its weights brings sums of this length near 1.
double shrinkage_for(std::int64_t length, Values values) {
  const auto terms = static_cast<double>(std::max<std::int64_t>(length, 1));
  return std::exp2(-std::round(std::log2(terms) / (values == Values::same_sign ? 1 : 2)));
}

/// The standard deviation of stored values: quantised ones use their type's range.
double deviation_of(DType type) {
  if (type == DType::e2m1) return 2;
  if (type == DType::u4) return 4;
  return bits_of(type) == 8 ? 32 : 1;
}

/// Scales bring the real values back to a deviation near 1.
double real_deviation_of(DType type, const Scales& scales) {
  return scales.kind == Scaling::none ? deviation_of(type) : 1;
}

/// Four bits can hold neither an outlier nor a NaN, so MXFP4 and INT4 weights have them in their scales.
Values weight_scale_values(const Problem& problem, Values values) {
  if (problem.b_scales.kind != Scaling::mx && problem.b.type != DType::u4) return Values::scales;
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
  if (problem.routed()) return 1;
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
  add_weights(Operand::b);
  if (problem.routed()) add_weights(Operand::down);
  for (const OperandInfo& info : kOperands) {
    const Operand operand = info.operand;
    if (!info.is_used(problem) || is_one_of(operand, {Operand::b, Operand::down, Operand::d, Operand::groups,
                                                      Operand::router_weights, Operand::expert_map}))
      continue;
    // Only what belongs to the weights must leave the cache.
    const std::size_t its_copies =
        is_one_of(operand, {Operand::b_scales, Operand::down_scales, Operand::b_zero_points,
                            Operand::down_zero_points, Operand::gain})
            ? weights().copies()
        : info.matrix != nullptr ? d_.copies()
                                 : 1;
    add_input(operand, offset_for(info.matrix != nullptr ? info.matrix_in(problem).alignment : 16),
              its_copies);
  }
  if (!problem.grouped()) return;
  routes_.emplace(testbed.platform(), problem, options.for_timing ? kTimedRoutings : 1,
                  options.for_timing ? 0 : 1);
  routes_->draw(options.routing, options.seed);
}

std::size_t Fixture::copies() const { return std::max(weights().copies(), routes_ ? routes_->copies() : 1); }

void Fixture::reroute(Routing routing, std::uint64_t seed) {
  if (!routes_) return;
  checker_.reset();
  routes_->draw(routing, seed);
}

Distribution Fixture::distribution_of(Operand operand) const {
  const double tokens = deviation_of(after_prologue(problem_).a.type);
  const double weights = deviation_of(problem_.b.type);
  const double addends = addend_deviation_of(problem_, scalars_);
  const bool of_down = operand == Operand::down || operand == Operand::down_scales;
  const double shrunk =
      !problem_.routed() ? 1
                         : shrinkage_for(of_down ? problem_.hidden_columns() : problem_.k, options_.values);
  switch (operand) {
    case Operand::a: return {options_.values, deviation_of(problem_.a.type), operand};
    case Operand::b:
    case Operand::down:
      return {options_.values, problem_.b_scales.kind == Scaling::none ? weights * shrunk : weights, operand};
    case Operand::c: return {scalars_.beta == 0 ? Values::poison : Values::normal, addends, operand};
    case Operand::d:
    case Operand::groups:
    case Operand::router_weights:
    case Operand::expert_map: break;
    case Operand::bias:
    case Operand::down_bias: return {Values::normal, addends, operand};
    case Operand::gain: return {Values::normal, 1, operand};
    case Operand::a_scales:
    case Operand::static_scale:
    case Operand::hidden_scale: return {Values::scales, 1 / tokens, operand};
    case Operand::b_scales:
    case Operand::down_scales:
      return {weight_scale_values(problem_, options_.values), shrunk / weights, operand};
    // Their high bits are random too, and must not count.
    case Operand::b_zero_points:
    case Operand::down_zero_points: return {Values::normal, 32, operand};
    case Operand::a_global_scale:
    case Operand::down_global_scale:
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

std::size_t Fixture::copies_of(Operand operand, std::size_t bytes) const {
  if (operand == Operand::down) return weights().copies();
  if (options_.copies > 0) return options_.copies;
  if (!options_.for_timing) return 1;
  return problem_.grouped() ? testbed_->cold_copies(bytes, kCopiesOfGroups) : testbed_->cold_copies(bytes);
}

void Fixture::add_weights(Operand operand) {
  if (problem_.b.order != Order::packed) {
    add_input(operand, offset_for(info_of(operand).matrix_in(problem_).alignment),
              copies_of(operand, reference::layout_of(problem_, operand).bytes()));
    return;
  }
  add_input(operand, 0, 1);
  Platform& platform = testbed_->platform();
  Problem plain = reference::with_plain_weights(problem_);
  if (plain.routed()) plain = operand == Operand::b ? up_product(plain) : down_product(plain);
  const std::size_t bytes = platform.packed_bytes(plain);
  GuardedBuffer packed(platform, bytes, reference::poison_of(plain.b.type), 0, copies_of(operand, bytes));
  if (bytes > 0) platform.pack(plain, inputs_.at(operand)->buffer.data(), packed.data(), nullptr);
  if (!packed.guards_are_intact()) throw Error("pack wrote outside the packed weights");
  packed.replicate();
  packed_.emplace(operand, std::move(packed));
}

Operands Fixture::operands(std::size_t copy) const {
  Operands operands;
  for (const auto& [operand, input] : inputs_)
    info_of(operand).set_pointer(operands, input->buffer.data(copy));
  for (const auto& [operand, packed] : packed_) info_of(operand).set_pointer(operands, packed.data(copy));
  if (routes_) routes_->add_to(operands, copy);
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
  reference::Inputs inputs{.a = array(Operand::a),
                           .b = array(Operand::b),
                           .c = array(Operand::c),
                           .bias = array(Operand::bias),
                           .a_scales = array(Operand::a_scales),
                           .b_scales = array(Operand::b_scales),
                           .gain = array(Operand::gain),
                           .down = array(Operand::down),
                           .down_scales = array(Operand::down_scales),
                           .down_bias = array(Operand::down_bias),
                           .b_zero_points = array(Operand::b_zero_points),
                           .down_zero_points = array(Operand::down_zero_points),
                           .b_global_scale = array(Operand::b_global_scale),
                           .down_global_scale = array(Operand::down_global_scale),
                           .a_global_scale = single_scale(Operand::a_global_scale),
                           .d_scale = single_scale(Operand::d_scale),
                           .static_scale = single_scale(Operand::static_scale),
                           .hidden_scale = single_scale(Operand::hidden_scale),
                           .scalars = scalars_};
  if (routes_) routes_->add_to(inputs);
  return inputs;
}

std::size_t Fixture::weight_bytes() const {
  const double groups = load().groups;
  double bytes = 0;
  for (const Operand operand : {Operand::b, Operand::b_scales, Operand::b_zero_points, Operand::down,
                                Operand::down_scales, Operand::down_zero_points}) {
    const reference::Layout layout = reference::layout_of(reference::with_plain_weights(problem_), operand);
    bytes += std::min(groups, static_cast<double>(layout.batches)) *
             static_cast<double>(bytes_of(layout.type, layout.lines * layout.length));
  }
  return static_cast<std::size_t>(bytes);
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
