// What holds between launches: batch invariance, stream order, shared workspaces and threads.
#include <algorithm>
#include <future>

#include "conformance/conformance.hpp"
#include "conformance/weight_suites.hpp"
#include "gemmsmith/buffer.hpp"

namespace gemmsmith::conformance {
namespace {

/// Launches that follow each other without a wait, on one workspace.
class Sequence {
 public:
  explicit Sequence(measure::Testbed& testbed) : testbed_(&testbed) {}

  void add(measure::Fixture& fixture, const Plan& plan, const Operands& operands) {
    steps_.push_back({&fixture, plan, operands});
    workspace_bytes_ = std::max(workspace_bytes_, plan.workspace_bytes());
  }

  /// The ways to launch that give other bits than waiting after each step, in words.
  std::string find_fault() {
    const std::string expected = outputs_of([&] { launch(nullptr, true); });
    const auto back_to_back = [&](Stream stream) { launch(stream, false); };
    if (outputs_of([&] { back_to_back(nullptr); }) != expected)
      return "launches without waits gave other bits";
    const auto recording = testbed_->platform().record(back_to_back);
    for (int replay = 0; replay < 3; ++replay) {
      if (outputs_of([&] { recording->replay(); }) != expected) return "a recording gave other bits";
    }
    return testbed_->find_workspace_fault(workspace_bytes_).value_or("");
  }

 private:
  struct Step {
    measure::Fixture* fixture;
    Plan plan;
    Operands operands;
  };

  void launch(Stream stream, bool wait) const {
    for (const Step& step : steps_) {
      step.plan.launch(step.operands, step.fixture->scalars(), workspace_, stream);
      if (wait) testbed_->platform().synchronize();
    }
  }

  /// A step that starts too early reads poison.
  std::string outputs_of(const std::function<void()>& launches) {
    workspace_ = testbed_->poisoned_workspace(workspace_bytes_);
    for (const Step& step : steps_) step.fixture->reset_output();
    launches();
    testbed_->platform().synchronize();
    std::string outputs;
    for (const Step& step : steps_) outputs += step.fixture->output();
    return outputs;
  }

  measure::Testbed* testbed_;
  std::vector<Step> steps_;
  std::size_t workspace_bytes_ = 0;
  void* workspace_ = nullptr;
};

TEST_P(Conformance, BatchInvariantRowsDependOnNeitherMNorTheKernel) {
  const Shape shape{on_gpu() ? 300 : 70, 208, 2176};
  std::vector<Case> tests;
  for (const Precision precision : kPrecisions) tests.push_back(dense_case(shape, precision));
  const Problem plain = make_problem(shape.m, shape.n, on_gpu() ? shape.k : 256, Precision::bf16);
  std::vector<Problem> forms = in_weight_only_forms(plain);
  forms.emplace_back(make_problem(plain.m, plain.n, plain.k, Precision::mxfp4_weight)).a.type = DType::f16;
  for (const Problem& problem : forms)
    tests.emplace_back(dense_case(problem)).options.values = measure::Values::outliers;
  for (Case& test : tests) {
    test.problem.numerics.batch_invariant = true;
    // A narrower type would round most differences away.
    if (test.problem.d.type != DType::f64) test.problem.d.type = DType::f32;
    // A row of A is the same whatever M is, so a shorter output is the start of a longer one.
    std::string longest;
    for (const std::int64_t m : std::array<std::int64_t, 4>{shape.m, 33, 8, 1}) {
      test.problem.m = m;
      test.problem = with_dense_strides(test.problem);
      measure::Fixture fixture = fixture_for(test);
      for (const Solution& solution : choose(test, 3)) {
        attempt(test, solution.name(), [&]() -> std::string {
          const measure::Verdict verdict = fixture.check(plan_for(test, solution));
          if (!verdict.passed) return verdict.reason;
          if (longest.empty()) longest = fixture.output();
          return longest.starts_with(fixture.output())
                     ? ""
                     : "rows differ from the model's choice at the largest M";
        });
      }
    }
  }
}

TEST_P(Conformance, LaunchesReadThePreviousOutputAsWeightsAndAsActivations) {
  const std::int64_t width = on_gpu() ? 1024 : 128;
  for (const Precision precision : {Precision::bf16, Precision::fp8_tensor}) {
    for (const std::int64_t m : {4, 160}) {
      // The first product writes weights, the second reads them, and the third reads the second's output.
      std::vector<Case> tests;
      for (const Shape shape : {Shape{width, width, 2 * width}, {m, width, width}, {m, width, width}}) {
        Problem problem = make_problem(shape.m, shape.n, shape.k, precision);
        problem.d.type = problem.a.type;
        tests.push_back(dense_case(problem));
        if (is_fp8(problem.d.type)) tests.back().options.scalars->alpha *= 16;
      }
      tests[2].problem.constant_weights = true;
      std::array fixtures{fixture_for(tests[0]), fixture_for(tests[1]), fixture_for(tests[2])};
      std::array operands{fixtures[0].operands(), fixtures[1].operands(), fixtures[2].operands()};
      operands[1].b = operands[0].d;
      operands[2].a = operands[1].d;

      const int more = on_gpu() ? 4 : 1;
      const std::array choices{choose(tests[0], more), choose(tests[1], more), choose(tests[2], more)};
      for (std::size_t i = 0; i < std::max(choices[1].size(), choices[2].size()); ++i) {
        Sequence chain(testbed());
        std::string names;
        for (std::size_t step = 0; step < tests.size(); ++step) {
          const Solution& solution = choices[step][i % choices[step].size()];
          chain.add(fixtures[step], plan_for(tests[step], solution), operands[step]);
          names += (step == 0 ? "" : ", then ") + solution.name();
        }
        attempt(tests[1], names, [&] { return chain.find_fault(); });
      }
    }
  }
}

TEST_P(Conformance, DifferentPlansShareOneWorkspace) {
  std::vector<Case> tests;
  for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::int8}) {
    for (const Shape shape : {Shape{3, 272, 4096}, {on_gpu() ? 264 : 40, 400, 2048}})
      tests.push_back(dense_case(shape, precision));
  }
  std::vector<measure::Fixture> fixtures;
  std::vector<std::vector<Plan>> plans(tests.size());
  for (std::size_t i = 0; i < tests.size(); ++i) {
    fixtures.push_back(fixture_for(tests[i]));
    for (const Solution& solution : choose(tests[i], 12)) plans[i].push_back(plan_for(tests[i], solution));
    std::ranges::partition(plans[i], [](const Plan& plan) { return plan.workspace_bytes() > 0; });
  }
  for (std::size_t round = 0; round < (on_gpu() ? 12U : 2U); ++round) {
    Sequence sequence(testbed());
    std::string names;
    for (std::size_t i = 0; i < tests.size(); ++i) {
      const Plan& plan = plans[i][round % plans[i].size()];
      sequence.add(fixtures[i], plan, fixtures[i].operands());
      names += (i == 0 ? "" : ", then ") + plan.solution().name();
    }
    attempt(tests[0], names, [&] { return sequence.find_fault(); });
    for (std::size_t i = 0; i < tests.size(); ++i)
      attempt(tests[i], names, [&] { return fixtures[i].judge().reason; });
  }
}

// The launches compete for the compute units, so none may count on having them all. The threads end while
// their streams have work, which the driver alone would not survive.
TEST_P(Conformance, OnePlanRunsOnSeveralThreadsAndStreamsAtOnce) {
  const auto stream_of_this_thread = reinterpret_cast<Stream>(0x2);  // cudaStreamPerThread
  const std::vector<Shape> shapes = on_gpu() ? std::vector<Shape>{{4, 2320, 8192}, {520, 4400, 2048}}
                                             : std::vector<Shape>{{4, 80, 4096}, {70, 144, 256}};
  for (const Shape shape : shapes) {
    std::vector<measure::Fixture> fixtures;
    Case test = dense_case(shape, Precision::bf16);
    for (test.options.seed = 0; test.options.seed < 3; ++test.options.seed)
      fixtures.push_back(fixture_for(test));
    for (const Solution& solution : choose(test, 2)) {
      attempt(test, solution.name(), [&] {
        const Plan plan = plan_for(test, solution);
        std::vector<Buffer> workspaces;
        for (measure::Fixture& fixture : fixtures) {
          fixture.reset_output();
          workspaces.emplace_back(testbed().device(), plan.workspace_bytes());
        }
        std::vector<std::future<void>> threads;
        for (std::size_t i = 0; i < fixtures.size(); ++i) {
          threads.push_back(std::async(std::launch::async, [&, i] {
            for (int launch = 0; launch < (on_gpu() ? 20 : 2); ++launch)
              plan.launch(fixtures[i].operands(), fixtures[i].scalars(), workspaces[i].data(),
                          stream_of_this_thread);
          }));
        }
        for (std::future<void>& thread : threads) thread.get();
        testbed().platform().synchronize();
        std::string faults;
        for (measure::Fixture& fixture : fixtures) faults += fixture.judge().reason;
        return faults;
      });
    }
  }
}

}  // namespace
}  // namespace gemmsmith::conformance
