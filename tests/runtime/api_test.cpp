// The public calls as a program makes them. The kernels' arithmetic is the conformance tests' matter.
#include <cfloat>
#include <cmath>
#include <thread>

#include "gemmsmith/gemmsmith.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using test::refuses;

class Api : public test::OnDevice {
 protected:
  static constexpr int kM = 5, kN = 70, kK = 40;
  static constexpr float kUnwritten = -12345;

  /// Small integers, so that every order of summation is exact.
  static std::vector<float> integers(int count) {
    std::vector<float> values(count);
    for (int index = 0; index < count; ++index) values[index] = static_cast<float>(index * index % 13 - 6);
    return values;
  }

  /// Of A from element `offset` of `a` on.
  [[nodiscard]] std::vector<float> product(int offset = 0) const {
    std::vector<float> sums(kM * kN);
    for (int index = 0; index < kM * kN; ++index) {
      for (int k = 0; k < kK; ++k) sums[index] += a[offset + index / kN * kK + k] * b[index % kN * kK + k];
    }
    return sums;
  }

  static Buffer output(int count = kM * kN) { return upload(std::vector(count, kUnwritten)); }

  Problem problem = make_problem(kM, kN, kK, Precision::f32);
  std::vector<float> a = integers(kM * kK + 1);
  std::vector<float> b = integers(kN * kK);
};

TEST_P(Api, MatmulTakesPointersOfAnyAlignmentFromManyThreads) {
  const Buffer on_a = upload(a), on_b = upload(b);
  std::vector<std::jthread> threads;
  for (const int offset : {0, 1, 0, 1}) {
    threads.emplace_back([&, offset] {
      const Buffer d = output();
      matmul(problem, {static_cast<const float*>(on_a.data()) + offset, on_b.data(), d.data()}, {}, device());
      EXPECT_EQ(download<float>(d), product(offset));
    });
  }
}

TEST_P(Api, AnInputCannotBeTheOutput) {
  const Buffer memory = output(kN * kN), on_b = upload(b);
  EXPECT_TRUE(refuses([&] { matmul(problem, {memory.data(), on_b.data(), memory.data()}, {}, device()); },
                      "operands.d is operands.a"));
}

TEST_P(Api, PackedWeightsGiveTheSameProductAndUnpackAgain) {
  const Buffer on_a = upload(a), on_b = upload(b), d = output(), plain = output(kN * kK);
  const Buffer packed(device(), packed_bytes(problem, device()));
  pack(problem, on_b.data(), packed.data(), device());
  const Plan plan(with_packed_weights(problem), device());
  const Buffer workspace(device(), plan.workspace_bytes());
  plan.launch({on_a.data(), packed.data(), d.data()}, {}, workspace.data());
  EXPECT_EQ(download<float>(d), product());
  unpack(problem, packed.data(), plain.data(), device());
  EXPECT_EQ(download<float>(plain), b);
  EXPECT_TRUE(refuses([&] { packed_bytes(plan.problem(), device()); }, "must describe the plain weights"));
  EXPECT_TRUE(refuses([&] { pack(problem, on_b.data(), on_b.data(), device()); }, "must not overlap"));
}

TEST_P(Api, AnEmptyProblemNeedsNoOperands) {
  const Plan plan(make_problem(0, kN, kK, Precision::bf16), device());
  EXPECT_EQ(plan.workspace_bytes(), 0U);
  EXPECT_NO_THROW(plan.launch({}));
}

TEST_P(Api, ALaunchNamesTheBadArgumentAndWritesNothing) {
  problem.epilogue = {.has_bias = true, .activation = Activation::clamp};
  const Plan plan(problem, device());
  const Buffer in = upload(b), d = output(), workspace(device(), plan.workspace_bytes());
  const auto fails = [&](const Operands& operands, const Scalars& scalars, std::string_view message) {
    return refuses([&] { plan.launch(operands, scalars, workspace.data()); }, message);
  };
  const auto* data = static_cast<const float*>(in.data());
  const Operands good{.a = data, .b = data, .d = d.data(), .bias = data};
  EXPECT_TRUE(fails({data, data, d.data()}, {}, "operands.bias is null, but the problem uses it"));
  EXPECT_TRUE(fails({data, data + 1, d.data()}, {}, "but must be a multiple of 16 bytes"));
  EXPECT_TRUE(fails(good, {.beta = 1}, "scalars.beta is 1, but must be 0 unless epilogue.reads_c"));
  EXPECT_TRUE(fails(good, {.clamp_min = 2, .clamp_max = 1}, "must not exceed clamp_max (1)"));
  EXPECT_EQ(download<float>(d), std::vector(kM * kN, kUnwritten));
}

TEST_P(Api, SiluAndMulKeepsToItsStrides) {
  constexpr int kColumns = 17, kOutLd = 19;
  const Buffer in = upload(a), out = output(kM * kOutLd);
  silu_and_mul(DType::f32, kM, kColumns, in.data(), kK, out.data(), kOutLd, device());
  const std::vector<float> results = download<float>(out);
  for (int index = 0; index < kM * kOutLd; ++index) {
    const int row = index / kOutLd, column = index % kOutLd;
    const double gate = a[row * kK + column];
    const double expected =
        column < kColumns ? gate / (1 + std::exp(-gate)) * a[row * kK + kColumns + column] : kUnwritten;
    // A GPU's exponential is good to 2 + 1.2 |x| last places; the division and the products add a few.
    EXPECT_NEAR(results[index], expected, 16 * FLT_EPSILON * std::abs(expected)) << index;
  }
  EXPECT_TRUE(refuses([&] { silu_and_mul(DType::f32, 1, 9, in.data(), 17, out.data(), 9, device()); },
                      "in_ld is 17"));
  EXPECT_TRUE(
      refuses([&] { silu_and_mul(DType::i8, 1, 1, in.data(), 2, out.data(), 1, device()); }, "type is i8"));
}

TEST_P(Api, BuffersAreZeroedAlignedAndBounded) {
  Buffer buffer(device(), 12);
  EXPECT_EQ(download<float>(buffer), std::vector<float>(3));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 256, 0U);
  EXPECT_TRUE(refuses([&] { buffer.copy_from(a.data(), 13); }, "the buffer holds only 12"));
}

TEST_P(Api, DevicesAreFoundByTheirIds) {
  EXPECT_TRUE(find_device(id_of(device())) == device());
  EXPECT_TRUE(find_device() == devices().front());
  EXPECT_TRUE(refuses([] { find_device("tpu"); }, "unknown device 'tpu'"));
  EXPECT_TRUE(refuses([] { find_device("cuda:4096"); }, "there is no"));
}

INSTANTIATE_TEST_SUITE_P(, Api, test::kDevices, test::device_label);

}  // namespace
}  // namespace gemmsmith
