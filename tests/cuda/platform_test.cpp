// What the CUDA platform does around a product.
#include <algorithm>
#include <cmath>

#include "cuda/gpu_platform.hpp"
#include "reference/encoding.hpp"

namespace gemmsmith::cuda {
namespace {

TEST_F(GpuPlatform, UnpackingRestoresTheWeightsAndLeavesTheirPadding) {
  for (const Precision precision :
       {Precision::f64, Precision::f32, Precision::bf16, Precision::int8, Precision::mxfp4}) {
    for (const Order order : {Order::col_major, Order::row_major}) {
      if (precision == Precision::mxfp4 && order == Order::row_major) continue;
      Problem problem = make_problem(1, 133, 270, precision, order);
      problem.batch = 2;
      problem.b.ld += 6;
      problem.b.batch_stride = problem.b.ld * 271;
      problem.b.alignment = 8;
      problem.d.batch_stride = problem.n;
      const measure::Fixture fixture(*testbed, problem);
      const std::size_t bytes = reference::layout_of(problem, Operand::b).bytes();
      const Buffer packed(device(), packed_bytes(problem, device()));
      const measure::GuardedBuffer restored(platform(), bytes, reference::poison_of(problem.b.type), 8);
      pack(problem, fixture.operands().b, packed.data(), device());
      unpack(problem, packed.data(), restored.data(), device());

      std::vector<std::byte> original(bytes);
      platform().copy(original.data(), fixture.operands().b, bytes);
      EXPECT_TRUE(std::ranges::equal(original, std::span(testbed->download(restored), bytes)))
          << to_string(problem);
      EXPECT_TRUE(restored.guards_are_intact());
    }
  }
}

TEST_F(GpuPlatform, SiluAndMulRoundsOnceOnBothItsPaths) {
  constexpr std::int64_t kRows = 3;
  for (const DType type : {DType::f32, DType::f16, DType::bf16}) {
    for (const std::int64_t columns : {2056, 301}) {
      const auto in = testbed->input(
          {.layout = {.type = type, .lines = kRows, .length = 2 * columns, .ld = 2 * columns}});
      const std::int64_t ld = columns + 8;
      const measure::GuardedBuffer out(platform(), bytes_of(type, kRows * ld), reference::poison_of(type));
      silu_and_mul(type, kRows, columns, in->buffer.data(), 2 * columns, out.data(), ld, device());
      const std::byte* const results = testbed->download(out);
      const auto at = [type](const std::byte* data, std::int64_t index) {
        return reference::decode(type, reference::load_code(type, data, index));
      };
      for (std::int64_t i = 0; i < kRows * ld; ++i) {
        if (i % ld >= columns) {
          ASSERT_TRUE(std::isnan(at(results, i))) << "padding was written";
          continue;
        }
        const std::int64_t index = i / ld * 2 * columns + i % ld;
        const double gate = at(in->image.bytes.data(), index);
        const double exact = gate / (1 + std::exp(-gate)) * at(in->image.bytes.data(), index + columns);
        // The exponential is good to 2 + 1.2 |x| last places; the sum, the division and the products add
        // four.
        const double error = (6 + 1.2 * std::abs(gate)) * 0x1p-23 * std::abs(exact);
        ASSERT_GE(at(results, i), reference::round_to(type, exact - error)) << name_of(type) << ' ' << i;
        ASSERT_LE(at(results, i), reference::round_to(type, exact + error)) << name_of(type) << ' ' << i;
      }
      EXPECT_TRUE(out.guards_are_intact());
    }
  }
}

TEST_F(GpuPlatform, RunningOutOfMemoryIsNamedAndLeavesTheDeviceUsable) {
  const std::size_t too_much = 2 * device().memory_bytes;
  EXPECT_TRUE(test::refuses<Error>([&] { Buffer(device(), too_much); }, "out of memory"));
  EXPECT_TRUE(test::refuses<Error>([&] { platform().borrow(nullptr, too_much); }, "out of memory"));
  measure::Fixture product = restaged_product(520);
  product.reset_output();
  multiply(product, nullptr);
  synchronize(device());
  EXPECT_EQ(product.judge().reason, "");
}

TEST_F(GpuPlatform, AFailedRecordingLeavesTheDeviceUsable) {
  EXPECT_THROW(platform().record([](Stream) { throw Unsupported("no"); }), Unsupported);
  measure::Fixture product = restaged_product(520);
  product.reset_output();
  EXPECT_GT(platform().record([&](Stream stream) { multiply(product, native(stream)); })->replay(), 0);
  EXPECT_EQ(product.judge().reason, "");
}

}  // namespace
}  // namespace gemmsmith::cuda
