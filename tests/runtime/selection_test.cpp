#include "runtime/selection.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>

#include "runtime/plan_cache.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using test::refuses;

/// Lists the kernels that it is given, and binds only those.
class ListedBackend final : public Backend {
 public:
  ListedBackend(std::string name, std::vector<std::string> kernels)
      : name_(std::move(name)), kernels_(std::move(kernels)) {}

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] bool is_vendor() const override { return name_ == "vendor"; }
  [[nodiscard]] Features features() const override {
    return is_vendor() ? kDenseProduct.without(Feature::output_scale) : kDenseProduct;
  }

  [[nodiscard]] std::vector<Candidate> candidates(const Problem& /*problem*/,
                                                  const Device& /*device*/) const override {
    std::vector<Candidate> all;
    for (const std::string& kernel : kernels_) all.push_back({{name_, kernel}, 1, kernel == "streamk"});
    return all;
  }

  [[nodiscard]] bool keeps_up(const Problem& problem, const Solution& /*best*/,
                              const Device& /*device*/) const override {
    return is_16bit(problem.a.type);
  }

  [[nodiscard]] std::optional<Solution> default_choice(const Problem& problem) const override {
    return problem.gated() ? std::nullopt : std::optional(Solution{name_, kernels_.front()});
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& /*problem*/, const Solution& solution,
                                                     const Device& /*device*/) const override {
    if (std::ranges::count(kernels_, solution.kernel) == 0) throw Unsupported("no such kernel");
    return nullptr;
  }

 private:
  std::string name_;
  std::vector<std::string> kernels_;
};

class Selecting : public testing::Test {
 protected:
  void tune(const std::string& solution, const std::string& device = "card") {
    table.add({device, table_key(problem), 8, 4, 16, solution});
  }

  /// As "source solution: why the table was passed over".
  [[nodiscard]] std::string choice(PlanOptions options = {}) const {
    options.table = &table;
    const Selection chosen = select_solution(backends, problem, {.name = "card"}, options);
    return std::string(name_of(chosen.source)) + " " + chosen.solution.name() +
           (chosen.passed_over.empty() ? "" : ": " + chosen.passed_over);
  }

  ListedBackend own{"own", {"first", "second", "streamk"}};
  ListedBackend vendor{"vendor", {"theirs"}};
  std::array<const Backend*, 2> backends = {&own, &vendor};
  Problem problem = make_problem(8, 64, 32, Precision::bf16);
  Table table;
};

TEST_F(Selecting, AForcedSolutionComesBeforeTheTableAndTheTableBeforeTheModel) {
  EXPECT_EQ(choice(), "model own.first");
  tune("own.second");
  EXPECT_EQ(choice(), "table own.second");
  EXPECT_EQ(choice({.solution = Solution{"vendor", "theirs"}}), "forced vendor.theirs");
}

TEST_F(Selecting, TheVendorRunsWhereOurKernelIsNotKnownToKeepUp) {
  problem = make_problem(8, 64, 32, Precision::f32);
  EXPECT_EQ(choice(), "model vendor.theirs");
  EXPECT_EQ(choice({.vendor = false}), "model own.first");
  EXPECT_EQ(choice({.stream_k = true}), "model own.streamk");
  problem.numerics.batch_invariant = true;
  EXPECT_EQ(choice(), "model own.first");
  problem.numerics = {};
  tune("own.second");
  EXPECT_EQ(choice(), "table own.second");
  problem.epilogue.activation = Activation::swiglu;
  EXPECT_EQ(choice(), "model own.first") << "the vendor has nothing for it";
}

TEST_F(Selecting, ABackEndIsOfferedNoFeatureThatItDoesNotDeclare) {
  problem = make_problem(8, 64, 32, Precision::f32);
  problem.epilogue.scales_d = true;
  EXPECT_EQ(choice(), "model own.first");
  EXPECT_EQ(list_candidates(backends, problem, {}, {}).size(), 3U);
  EXPECT_TRUE(refuses<Unsupported>([&] { (void)choice({.solution = Solution{"vendor", "theirs"}}); },
                                   "it does not support a scaled output"));
  tune("vendor.theirs");
  EXPECT_THAT(choice(), testing::StartsWith("model own.first: the row's solution"));
}

TEST_F(Selecting, ARowForTheProductAloneAlsoServesItBehindAPrologue) {
  tune("own.second");
  problem.prologue.normalizes = true;
  EXPECT_EQ(consult(table, problem, "card").row->solution, "own.second");
  tune("own.first");
  EXPECT_EQ(consult(table, problem, "card").row->solution, "own.first");
}

TEST_F(Selecting, AForcedSolutionRunsOrFails) {
  EXPECT_TRUE(
      refuses<Unsupported>([&] { (void)choice({.solution = Solution{"own", "gone"}}); }, "no such kernel"));
  EXPECT_TRUE(
      refuses<Unsupported>([&] { (void)choice({.solution = Solution{"hip", "x"}}); }, "no back end 'hip'"));
}

TEST_F(Selecting, ARowThatDoesNotApplyIsExplainedAndCounted) {
  const TableCounts before = table_counts();
  tune("own.second", "other card");
  EXPECT_EQ(choice(), "model own.first: the problem was tuned on 'other card', not on 'card'");
  tune("own.gone");
  EXPECT_EQ(choice(), "model own.first: the row's solution 'own.gone' does not apply: no such kernel");
  problem.m = 17;
  EXPECT_EQ(choice(), "model own.first: no row for this problem covers m=17");
  problem.epilogue.has_bias = true;
  EXPECT_EQ(choice(), "model own.first");
  const TableCounts after = table_counts();
  EXPECT_EQ(after.passed_over - before.passed_over, 3);
  EXPECT_EQ(after.misses - before.misses, 1);
  EXPECT_EQ(after.hits, before.hits);
}

TEST_F(Selecting, TheVendorIsLeftOutOnRequestAndForBatchInvariance) {
  tune("vendor.theirs");
  EXPECT_EQ(choice({.vendor = true}), "table vendor.theirs");
  EXPECT_TRUE(choice({.vendor = false}).ends_with("the vendor's kernels are turned off"));
  EXPECT_EQ(list_candidates(backends, problem, {}, {.vendor = true}).back().solution.name(), "vendor.theirs");
  problem.numerics.batch_invariant = true;
  EXPECT_EQ(list_candidates(backends, problem, {}, {.vendor = true}).back().solution.backend, "own");
}

TEST_F(Selecting, StreamKCanBeForcedOnAndOffEvenAgainstTheTable) {
  EXPECT_EQ(choice({.stream_k = true}), "model own.streamk");
  tune("own.streamk");
  EXPECT_EQ(choice({.stream_k = true}), "table own.streamk");
  EXPECT_EQ(choice({.stream_k = false}),
            "model own.first: the row's solution 'own.streamk' does not apply: Stream-K is forced off");
}

Problem small_problem(std::int64_t m) { return make_problem(m, 16, 16, Precision::f32); }

/// Copies of a Plan share their state.
bool same(const Plan& one, const Plan& other) { return &one.problem() == &other.problem(); }

TEST(PlanCache, KeepsWhatIsInUseAndStaysWithinItsCapacity) {
  const Device& cpu = find_device("cpu");
  PlanCache cache(8);
  const Plan hot = cache.get(small_problem(1), cpu);
  const Plan cold = cache.get(small_problem(2), cpu);
  for (std::int64_t m = 3; m < 40; ++m) {
    EXPECT_EQ(cache.get(small_problem(m), cpu).problem().m, m);
    EXPECT_TRUE(same(cache.get(small_problem(1), cpu), hot));
    EXPECT_LE(cache.size(), 8U);
  }
  EXPECT_FALSE(same(cache.get(small_problem(2), cpu), cold));
}

TEST(PlanCache, TellsApartProblemsOfTheSameSizes) {
  PlanCache cache(8);
  Problem other = small_problem(1);
  other.epilogue.activation = Activation::relu;
  for (const Problem& problem : {small_problem(1), other, small_problem(1)}) {
    EXPECT_TRUE(cache.get(problem, find_device("cpu")).problem() == problem);
  }
}

}  // namespace
}  // namespace gemmsmith
