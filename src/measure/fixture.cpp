#include "measure/fixture.hpp"

#include <algorithm>
#include <cmath>

#include "gemmsmith/error.hpp"

namespace gemmsmith::measure {
namespace {

// Three floats, 16 bytes apart as the vendor's library wants them.
constexpr reference::Layout kSingleScales{.type = DType::f32, .lines = 3, .length = 1, .ld = 4};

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
      d_(testbed.platform(), reference::layout_of(problem, Role::d).bytes(),
         reference::poison_of(problem.d.type), offset_for(problem.d.alignment),
         std::max<std::size_t>(options.copies, 1)),
      single_scales_(testbed.input({kSingleScales, {Values::scales, 1, Role::d}})) {
  add_weights({options.values, deviation_of(problem.b.type)});
  add_input(Role::b_scales, {weight_scale_values(problem, options.values), 1 / deviation_of(problem.b.type)},
            offset_for(16), copies());
  add_input(Role::a, {options.values, deviation_of(problem.a.type)}, offset_for(problem.a.alignment));
  add_input(Role::a_scales, {Values::scales, 1 / deviation_of(problem.a.type)}, offset_for(16));
  const double addends = addend_deviation_of(problem, scalars_);
  add_input(Role::bias, {Values::normal, addends}, offset_for(16));
  add_input(Role::c, {scalars_.beta == 0 ? Values::poison : Values::normal, addends},
            offset_for(problem.c.alignment));
}

std::size_t Fixture::offset_for(int alignment) const {
  return options_.for_timing && alignment == 16 ? 0 : alignment;
}

void Fixture::add_input(Role role, Distribution distribution, std::size_t offset, std::size_t copies) {
  const reference::Layout layout = reference::layout_of(reference::with_plain_weights(problem_), role);
  if (layout == reference::Layout{} && role != Role::a && role != Role::b) return;
  distribution.role = role;
  if (role == Role::a || role == Role::c) copies = d_.copies();
  inputs_[role] = testbed_->input({layout, distribution, options_.seed, offset, copies});
}

void Fixture::add_weights(const Distribution& distribution) {
  const auto copies_of = [&](std::size_t bytes) {
    if (options_.copies > 0) return options_.copies;
    return options_.for_timing ? testbed_->cold_copies(bytes) : 1;
  };
  if (problem_.b.order != Order::packed) {
    add_input(Role::b, distribution, offset_for(problem_.b.alignment),
              copies_of(reference::layout_of(problem_, Role::b).bytes()));
    return;
  }
  add_input(Role::b, distribution, 0);
  Platform& platform = testbed_->platform();
  const Problem plain = reference::with_plain_weights(problem_);
  const std::size_t bytes = platform.packed_bytes(plain);
  packed_.emplace(platform, bytes, reference::poison_of(plain.b.type), 0, copies_of(bytes));
  if (bytes > 0) platform.pack(plain, inputs_.at(Role::b)->buffer.data(), packed_->data(), nullptr);
  if (!packed_->guards_are_intact()) throw Error("pack wrote outside the packed weights");
  packed_->replicate();
}

Operands Fixture::operands(std::size_t copy) const {
  const auto data = [&](Role role) -> const void* {
    const auto input = inputs_.find(role);
    return input == inputs_.end() ? nullptr : input->second->buffer.data(copy);
  };
  const auto single_scale = [&](bool used, int line) {
    const auto* scales = reinterpret_cast<const float*>(single_scales_->buffer.data());
    return used ? scales + kSingleScales.start(0, line) : nullptr;
  };
  return {.a = data(Role::a),
          .b = weights().data(copy),
          .d = d_.data(copy),
          .c = options_.in_place ? d_.data(copy) : data(Role::c),
          .bias = data(Role::bias),
          .a_scales = data(Role::a_scales),
          .b_scales = data(Role::b_scales),
          .a_global_scale = single_scale(problem_.a_scales.kind == Scaling::nv, 0),
          .b_global_scale = single_scale(problem_.b_scales.kind == Scaling::nv, 1),
          .d_scale = single_scale(problem_.epilogue.scales_d, 2)};
}

reference::Inputs Fixture::host_inputs() const {
  const auto array = [&](Role role) {
    const auto input = inputs_.find(role);
    return input == inputs_.end() ? reference::Array{} : input->second->image.array();
  };
  const auto single_scale = [&](int line) {
    const std::byte* scales = single_scales_->image.bytes.data();
    return reference::decode(DType::f32,
                             reference::load_code(DType::f32, scales, kSingleScales.start(0, line)));
  };
  return {.a = array(Role::a),
          .b = array(Role::b),
          .c = array(Role::c),
          .bias = array(Role::bias),
          .a_scales = array(Role::a_scales),
          .b_scales = array(Role::b_scales),
          .a_global_scale = single_scale(0),
          .b_global_scale = single_scale(1),
          .d_scale = single_scale(2),
          .scalars = scalars_};
}

std::size_t Fixture::weight_bytes() const {
  std::size_t bytes = 0;
  for (const Role role : {Role::b, Role::b_scales}) {
    const reference::Layout layout = reference::layout_of(reference::with_plain_weights(problem_), role);
    bytes += bytes_of(layout.type, layout.batches * layout.lines * layout.length);
  }
  return bytes;
}

void Fixture::reset_output() {
  d_.poison();
  if (options_.in_place && d_.bytes() > 0)
    testbed_->platform().copy(d_.data(), inputs_.at(Role::c)->buffer.data(), d_.bytes());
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
