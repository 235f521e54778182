// Long chains of launches without a wait, each of which reads what the last one wrote. The other factor is a
// cyclic shift, so the result is known to the bit, and a single stale read leaves a wrong shift to the end.
#include <algorithm>
#include <array>
#include <random>

#include "conformance/conformance.hpp"
#include "gemmsmith/buffer.hpp"

namespace gemmsmith::conformance {
namespace {

/// The codes are those of bf16, or of f32 with the same values.
template <typename Code>
class Chain {
  using Codes = std::vector<Code>;
  static constexpr int kZeroBits = 8 * sizeof(Code) - 16;

 public:
  Chain(measure::Testbed& testbed, std::int64_t rows, std::int64_t width)
      : testbed_(&testbed), width_(width), start_(rows * width) {
    constexpr std::uint16_t kOne = 0x3F80;
    std::mt19937 random(1);
    for (Code& code : start_) code = ((random() & 0x807F) | (kOne + (random() % 16 << 7))) << kZeroBits;
    Codes shift(width * width);
    for (std::int64_t i = 0; i < width; ++i) shift[i * width + (i + 1) % width] = kOne << kZeroBits;
    for (const Codes* codes : {&start_, &start_, &shift})
      buffers_.emplace_back(testbed.device(), sizeof(Code) * codes->size())
          .copy_from(codes->data(), sizeof(Code) * codes->size());
  }

  /// The plans take turns. `launches` is even.
  std::string find_fault(const std::vector<Plan>& plans, int launches, bool as_weights) {
    std::size_t bytes = 0;
    for (const Plan& plan : plans) bytes = std::max(bytes, plan.workspace_bytes());
    void* const workspace = testbed_->poisoned_workspace(bytes);
    // A recording launches as fast as the device can follow.
    constexpr int kRecorded = 100;
    const auto recording = testbed_->platform().record([&](Stream stream) {
      for (int i = 0; i < kRecorded; ++i) step(plans, i, as_weights, workspace, stream);
    });
    testbed_->platform().synchronize();
    buffers_[0].copy_from(start_.data(), sizeof(Code) * start_.size());
    const int replays = launches / 2 / kRecorded;
    for (int i = 0; i < replays; ++i) recording->replay();
    for (int i = replays * kRecorded; i < launches; ++i) step(plans, i, as_weights, workspace, nullptr);
    testbed_->platform().synchronize();

    Codes found(start_.size());
    buffers_[0].copy_to(found.data(), sizeof(Code) * found.size());
    // As weights, each step also transposes, so that two shift the rows and the columns once.
    const std::int64_t down = as_weights ? launches / 2 : 0;
    const std::int64_t right = as_weights ? launches / 2 : launches;
    const std::int64_t rows = std::ssize(found) / width_;
    for (std::int64_t i = 0; i < std::ssize(found); ++i) {
      if (found[i] != start_[(i / width_ + down) % rows * width_ + (i + right) % width_])
        return "element " + std::to_string(i) + " is wrong at the end of the chain";
    }
    return testbed_->find_workspace_fault(bytes).value_or("");
  }

 private:
  void step(const std::vector<Plan>& plans, int index, bool as_weights, void* workspace,
            Stream stream) const {
    Operands operands{
        .a = buffers_[index % 2].data(), .b = buffers_[2].data(), .d = buffers_[1 - index % 2].data()};
    if (as_weights) std::swap(operands.a, operands.b);
    plans[index % plans.size()].launch(operands, {}, workspace, stream);
  }

  measure::Testbed* testbed_;
  std::int64_t width_;
  Codes start_;
  std::vector<Buffer> buffers_;  ///< Two that take turns as input and output, and the shift.
};

TEST_P(Conformance, ALongChainOfLaunchesGivesExactBits) {
  const std::int64_t width = on_gpu() ? 1024 : 48;
  for (const std::int64_t rows : {std::int64_t{4}, std::int64_t{40}, width}) {
    for (const bool as_weights : {false, true}) {
      if (as_weights && rows != width) continue;
      Case test = dense_case({rows, width, width}, Precision::bf16);
      test.problem.constant_weights = !as_weights;
      std::vector<Plan> plans;
      for (const Solution& solution : choose(test, 20)) plans.push_back(plan_for(test, solution));
      attempt(test, as_weights ? "as weights" : "as activations", [&] {
        return Chain<std::uint16_t>(testbed(), rows, width)
            .find_fault(plans, on_gpu() ? 10'000 : 250, as_weights);
      });
    }
  }
}

TEST_P(Conformance, ALongChainOfRoutersGivesExactBits) {
  if (!on_gpu()) GTEST_SKIP() << "only a GPU's launches overlap";
  for (const Shape shape : {Shape{1, 1024, 1024}, {13, 1024, 1024}, {256, 256, 256}}) {
    const bool as_weights = shape.m == shape.n;
    Case test = dense_case(shape, Precision::f32);
    test.problem.constant_weights = !as_weights;
    std::vector<Plan> plans;
    for (const Solution& solution : choose(test, 20)) plans.push_back(plan_for(test, solution));
    attempt(test, as_weights ? "as weights" : "as activations", [&] {
      return Chain<std::uint32_t>(testbed(), shape.m, shape.n).find_fault(plans, 10'000, as_weights);
    });
  }
}

}  // namespace
}  // namespace gemmsmith::conformance
