#include "bench/layer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <map>

#include "bench/bench.hpp"
#include "gemmsmith/pack.hpp"
#include "measure/timer.hpp"
#include "workload/band.hpp"

namespace gemmsmith::bench {
namespace {

constexpr std::array kForms = {"plain", "packed"};

/// One form of the weights, ready to be timed.
struct Run {
  std::string form;
  LayerStack stack;
  std::vector<Plan> plans{};
  std::unique_ptr<Recording> recording{};
  std::vector<double> samples_us{};
};

const io::Cell& cell_of(const io::Record& record, std::string_view name) {
  return std::ranges::find(record, name, &io::Record::value_type::first)->second;
}

}  // namespace

std::array<Problem, 4> layer_problems(const LayerSizes& sizes, std::int64_t tokens, Precision precision,
                                      bool packed) {
  const auto call = [&](std::int64_t n, std::int64_t k, bool normalizes,
                        Activation activation = Activation::none) {
    Problem problem = make_problem(tokens, n, k, precision);
    if (problem.a_scales.kind != Scaling::none) problem = with_quantizing_prologue(problem, problem.d.type);
    problem.prologue.normalizes = normalizes;
    if (normalizes) problem.prologue.gain_type = problem.a.type;
    problem.epilogue = {.reads_c = !normalizes, .activation = activation};
    problem.constant_weights = packed;
    problem = with_dense_strides(problem);
    return packed ? with_packed_weights(problem) : problem;
  };
  return {call(sizes.hidden, sizes.attention, false),
          call(2 * sizes.mlp, sizes.hidden, true, Activation::swiglu), call(sizes.hidden, sizes.mlp, false),
          call(sizes.qkv, sizes.hidden, true)};
}

LayerStack::LayerStack(measure::Testbed& testbed, const std::array<Problem, 4>& problems)
    : testbed_(testbed) {
  fixtures_.reserve(problems.size());
  for (const Problem& problem : problems) {
    // Without the factor, f16 would overflow along the chain.
    const Scalars scalars{.alpha = problem.d.type == DType::f16 ? 1 / measure::sum_deviation_of(problem) : 1,
                          .beta = problem.epilogue.reads_c ? 1.0 : 0.0};
    fixtures_.emplace_back(
        testbed, problem, measure::FixtureOptions{.scalars = scalars, .for_timing = true, .copies = kLayers});
  }
}

std::vector<std::string> LayerStack::check(std::span<const Plan> plans) {
  std::vector<std::string> faults;
  for (std::size_t i = 0; i < fixtures_.size(); ++i) {
    const measure::Verdict verdict = fixtures_[i].check(plans[i]);
    if (!verdict.passed)
      faults.push_back(fmt::format("{} on {}: {}", plans[i].solution().name(), to_string(plans[i].problem()),
                                   verdict.reason));
  }
  return faults;
}

std::unique_ptr<Recording> LayerStack::record(std::span<const Plan> plans,
                                              std::optional<std::size_t> left_out) {
  const std::size_t bytes = std::ranges::max(plans, {}, &Plan::workspace_bytes).workspace_bytes();
  void* const workspace = testbed_.workspace(bytes);
  return testbed_.platform().record([this, plans, left_out, workspace](Stream stream) {
    for (std::size_t call = 0; call < kLayers * plans.size(); ++call) {
      const std::size_t i = call % plans.size();
      if (i == left_out) continue;
      const Operands weights = fixtures_[i].operands(call / plans.size());
      Operands operands = fixtures_[i].operands();
      operands.b = weights.b;
      operands.b_scales = weights.b_scales;
      operands.gain = weights.gain;
      if (i > 0) operands.a = fixtures_[i - 1].operands().d;
      if (i == 2) operands.c = fixtures_[0].operands().d;
      plans[i].launch(operands, fixtures_[i].scalars(), workspace, stream);
    }
  });
}

double LayerStack::limit_us() const {
  double us = 0;
  for (const measure::Fixture& fixture : fixtures_) us += bench::limit_us(testbed_.device(), fixture);
  return us;
}

LayerResult bench_layer(measure::Testbed& testbed, const LayerSizes& sizes, std::int64_t tokens,
                        Precision precision, int rounds) {
  const Table no_rows;
  LayerResult result{
      {{"model", std::string(sizes.model)}, {"dtype", std::string(name_of(precision))}, {"m", tokens}}, {}};
  std::list<Run> runs;
  for (const std::string form : kForms) {
    const std::array<Problem, 4> problems = layer_problems(sizes, tokens, precision, form == "packed");
    Run& run = runs.emplace_back(Run{form, {testbed, problems}});
    for (const Problem& problem : problems)
      run.plans.emplace_back(problem, testbed.device(), PlanOptions{.table = &no_rows, .vendor = false});
    std::ranges::move(run.stack.check(run.plans), std::back_inserter(result.faults));
  }
  // The checks have grown the workspace to its last size, so it moves no more.
  for (Run& run : runs) (run.recording = run.stack.record(run.plans))->replay();
  for (int round = 0; round < rounds; ++round) {
    for (Run& run : runs) run.samples_us.push_back(run.recording->replay() / LayerStack::kLayers);
  }
  const double limit_us = runs.front().stack.limit_us();
  result.record.emplace_back("limit_us", limit_us);
  for (const Run& run : runs) {
    const measure::Timing timing = measure::summarize(run.samples_us);
    std::string solutions;
    for (const Plan& plan : run.plans) solutions += (solutions.empty() ? "" : " ") + plan.solution().name();
    result.record = io::joined(result.record, {{run.form + "_us", timing.us},
                                               {run.form + "_of_limit", limit_us / timing.us},
                                               {run.form + "_spread", timing.spread},
                                               {run.form + "_solutions", solutions}});
  }
  return result;
}

io::Sheet summarize_layers(const io::Sheet& layers) {
  std::map<std::int64_t, std::vector<const io::Record*>> groups;
  for (const io::Record& layer : layers) {
    const auto m = std::get<std::int64_t>(cell_of(layer, "m"));
    groups[workload::band_of(m) == workload::Band::decode ? 0 : m].push_back(&layer);
  }
  io::Sheet means;
  for (const auto& [m, members] : groups) {
    io::Record& mean = means.emplace_back(io::Record{{"m", m == 0 ? "decode" : std::to_string(m)}});
    for (const std::string form : kForms) {
      double logarithms = 0;
      for (const io::Record* member : members)
        logarithms += std::log(std::get<double>(cell_of(*member, form + "_of_limit")));
      mean.emplace_back(form + "_of_limit", std::exp(logarithms / static_cast<double>(members.size())));
    }
  }
  return means;
}

}  // namespace gemmsmith::bench
