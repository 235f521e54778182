// The pre-passes and packing, byte for byte: emulated as ".../Cpu", and on the GPU.
#include <fmt/core.h>

#include <array>
#include <cmath>
#include <random>
#include <set>

#include "backends/cuda/prepass/kernels.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "cuda/emulation.hpp"
#include "gemmsmith/pack.hpp"
#include "measure/guarded_buffer.hpp"
#include "reference/encoding.hpp"
#include "runtime/platforms.hpp"
#include "support.hpp"

namespace gemmsmith::cuda {
namespace {

using Bytes = std::vector<std::byte>;
using stages::round_up;

constexpr std::byte kUnwritten{0xA5};

std::int64_t panel_of(DType type) { return type == DType::e2m1 ? 128 : 1024 / bits_of(type); }

/// The layouts once more, from their descriptions.
std::int64_t position(const Lines& lines, std::int64_t batch, std::int64_t line, std::int64_t depth) {
  const std::int64_t origin = batch * lines.batch_stride;
  if (lines.layout == Layout::packed) {
    const std::int64_t panel = panel_of(lines.type);
    const std::int64_t k = depth % panel;
    const std::int64_t place = 32 * (k % 8 / 2) + 8 * (k / 32) + 2 * (k % 32 / 8) + k % 2;
    return origin + (depth / panel * lines.count + line) * panel + (lines.type == DType::e2m1 ? place : k);
  }
  return origin + (lines.layout == Layout::k_major ? line * lines.ld + depth : depth * lines.ld + line);
}

/// The bits that each of a packed word's eight e2m1 occupies, from the lowest to the sign.
constexpr std::array<std::array<int, 4>, 8> kPackedBits = {{{6, 7, 8, 15},
                                                            {22, 23, 24, 31},
                                                            {9, 10, 11, 18},
                                                            {25, 26, 27, 2},
                                                            {12, 13, 14, 21},
                                                            {28, 29, 30, 5},
                                                            {3, 4, 0, 1},
                                                            {19, 20, 16, 17}}};

bool is_scattered(const Lines& lines) { return lines.layout == Layout::packed && lines.type == DType::e2m1; }

std::uint64_t load_code(const Lines& lines, const Bytes& bytes, std::int64_t index) {
  if (!is_scattered(lines)) return reference::load_code(lines.type, bytes.data(), index);
  const std::uint64_t word = reference::load_code(DType::i32, bytes.data(), index / 8);
  std::uint64_t code = 0;
  for (int bit = 0; bit < 4; ++bit) code |= (word >> kPackedBits.at(index % 8).at(bit) & 1) << bit;
  return code;
}

void store_code(const Lines& lines, Bytes& bytes, std::int64_t index, std::uint64_t code) {
  if (!is_scattered(lines)) return reference::store_code(lines.type, bytes.data(), index, code);
  std::uint64_t word = reference::load_code(DType::i32, bytes.data(), index / 8);
  for (int bit = 0; bit < 4; ++bit) {
    const int place = kPackedBits.at(index % 8).at(bit);
    word = (word & ~(std::uint64_t{1} << place)) | (code >> bit & 1) << place;
  }
  reference::store_code(DType::i32, bytes.data(), index / 8, word);
}

std::string describe(const Lines& lines) {
  return fmt::format("{} x [{}, {}] of {}, layout {}, ld {}", lines.batches, lines.count, lines.length,
                     name_of(lines.type), static_cast<int>(lines.layout), lines.ld);
}

/// Plain rows are padded to a multiple of `unit`, and then by `padding` more.
Lines make_lines(DType type, Layout layout, Lines shape, std::int64_t unit, std::int64_t padding = 0) {
  shape.type = type;
  shape.layout = layout;
  const bool along_k = layout != Layout::line_major;
  shape.ld = layout == Layout::packed ? 0 : round_up(along_k ? shape.length : shape.count, unit) + padding;
  shape.batch_stride = layout == Layout::packed ? packed_elements(type, shape.count, shape.length)
                                                : shape.ld * (along_k ? shape.count : shape.length);
  return shape;
}

class Converting : public test::OnDevice {
 protected:
  /// Random bytes on the host and on the device.
  struct Input {
    Bytes bytes;
    measure::GuardedBuffer buffer;
  };

  std::int64_t up_to(std::int64_t largest) { return 1 + static_cast<std::int64_t>(random_() % largest); }
  Lines any_shape() { return {.count = up_to(140), .length = up_to(300), .batches = up_to(2)}; }

  Input make_input(std::int64_t size, std::size_t offset) {
    Input input{Bytes(size), {platform_of(device()), static_cast<std::size_t>(size), kUnwritten, offset}};
    for (std::byte& byte : input.bytes) byte = static_cast<std::byte>(random_());
    input.buffer.upload(input.bytes);
    return input;
  }

  /// `size` bytes as the conversion that `plan` makes for them leaves them.
  template <typename MakePlan>
  Bytes output_of(std::int64_t size, MakePlan plan) {
    Platform& platform = platform_of(device());
    const measure::GuardedBuffer out(platform, size, kUnwritten);
    const Conversion conversion = plan(out.data());
    methods.insert(conversion.method);
    if (GetParam() == DeviceKind::cpu) {
      emulate(conversion);
    } else {
      convert(conversion, nullptr);
    }
    Bytes bytes(size);
    platform.copy(bytes.data(), out.data(), size);
    EXPECT_TRUE(out.guards_are_intact());
    return bytes;
  }

  /// Holds `code_at(batch, line, depth)`, with zeros up to a multiple of `count` along the rows of storage.
  template <typename CodeAt>
  static Bytes image_of(const Lines& to, std::int64_t count, CodeAt code_at) {
    const bool along_k = to.layout != Layout::line_major;
    Bytes bytes(bytes_of(to.type, to.batches * to.batch_stride), kUnwritten);
    for (std::int64_t batch = 0; batch < to.batches; ++batch) {
      for (std::int64_t line = 0; line < round_up(to.count, along_k ? 1 : count); ++line) {
        for (std::int64_t depth = 0; depth < round_up(to.length, along_k ? count : 1); ++depth) {
          store_code(to, bytes, position(to, batch, line, depth),
                     line < to.count && depth < to.length ? code_at(batch, line, depth) : 0);
        }
      }
    }
    return bytes;
  }

  void check_copy(const Lines& from, const Lines& to, decltype(plan_conversion) plan, std::int64_t count) {
    const std::int64_t alignment = from.layout == Layout::packed ? kChunkBytes : bytes_of(from.type, 1);
    const Input input = make_input(from.bytes(), alignment * up_to(16));
    const Bytes expected = image_of(
        to, count, [&](auto... place) { return load_code(from, input.bytes, position(from, place...)); });
    const Source source = make_source(from, input.buffer.data());
    EXPECT_TRUE(output_of(std::ssize(expected), [&](void* out) { return plan(source, to, out); }) == expected)
        << describe(from) << " to " << describe(to);
  }

  std::set<Method> methods;

 private:
  std::mt19937 random_{static_cast<unsigned>(GTEST_FLAG_GET(random_seed))};
};

TEST_P(Converting, RestagesPacksAndUnpacksEveryWidthAndLayout) {
  for (const DType type : {DType::e2m1, DType::i8, DType::bf16, DType::f32, DType::f64}) {
    const std::int64_t byte = type == DType::e2m1 ? 2 : 1;
    const std::int64_t chunk = kChunkBits / bits_of(type);
    for (const Layout layout : {Layout::k_major, Layout::line_major}) {
      if (type == DType::e2m1 && layout == Layout::line_major) continue;
      const Lines plain = make_lines(type, layout, any_shape(), byte, byte * up_to(3));
      const Lines packed = make_lines(type, Layout::packed, plain, 1);
      check_copy(plain, packed, plan_conversion, panel_of(type));
      check_copy(packed, plain, plan_element_copy, byte);
      check_copy(plain, make_lines(type, Layout::k_major, plain, chunk, chunk), plan_conversion, chunk);
      if (type == DType::e2m1) continue;
      const Lines by_depth = make_lines(type, Layout::line_major, plain, chunk, chunk);
      check_copy(plain, by_depth, plan_conversion, chunk);
      check_copy(plain, by_depth, plan_element_copy, 1);
    }
  }
  EXPECT_EQ(methods.size(), kMethods - 5U);
}

TEST_P(Converting, WidensEveryCodeExactly) {
  struct Widening {
    DType from;
    DType to;
    Layout layout;
    Scaling scaling = Scaling::none;
    std::int64_t length = 264;
  };
  using enum DType;
  for (const Widening& test :
       std::initializer_list<Widening>{{e4m3, bf16, Layout::k_major},
                                       {e4m3, f16, Layout::packed, Scaling::none, 301},
                                       {i8, bf16, Layout::k_major, Scaling::none, 43},
                                       {e5m2, f16, Layout::line_major},
                                       {e4m3_fnuz, f16, Layout::packed},
                                       {e5m2_fnuz, f16, Layout::k_major},
                                       {e2m1, bf16, Layout::k_major, Scaling::mx},
                                       {e2m1, bf16, Layout::packed, Scaling::mx},
                                       {e2m1, bf16, Layout::k_major, Scaling::mx, 301},
                                       {e2m1, f16, Layout::packed, Scaling::nv},
                                       {e2m1, bf16, Layout::k_major, Scaling::nv, 43}}) {
    const Lines from =
        make_lines(test.from, test.layout, {.count = 67, .length = test.length, .batches = 2}, 2);
    const Lines to = make_lines(test.to, Layout::k_major, from, 8);
    const std::int64_t block = varies_along_k(test.scaling) ? scale_block_k(test.scaling) : from.length;
    const Lines scales =
        make_lines(scale_type(test.scaling), Layout::line_major,
                   {.count = from.count, .length = from.length / block + 1, .batches = 2}, 1);
    const Input codes = make_input(from.bytes(), 16);
    const Input scale_codes = make_input(scales.bytes(), 4);
    const auto value_at = [](const Input& input, const Lines& lines, auto... place) {
      return reference::decode(lines.type, load_code(lines, input.bytes, position(lines, place...)));
    };
    const Bytes expected = image_of(to, 8, [&](auto batch, auto line, auto depth) {
      const double scale =
          test.scaling == Scaling::none ? 1 : value_at(scale_codes, scales, batch, line, depth / block);
      return reference::encode(to.type, value_at(codes, from, batch, line, depth) * scale);
    });
    const Order order = from.layout == Layout::k_major ? Order::col_major : Order::row_major;
    const Problem problem{
        .n = from.count,
        .k = from.length,
        .batch = 2,
        .b = {from.type, from.layout == Layout::packed ? Order::packed : order, from.ld, from.batch_stride},
        .b_scales = {test.scaling, Order::col_major, scales.ld, scales.batch_stride}};
    const Source source =
        make_source(problem, {.b = codes.buffer.data(), .b_scales = scale_codes.buffer.data()}, Side::b);
    const Bytes found =
        output_of(std::ssize(expected), [&](void* out) { return plan_conversion(source, to, out); });

    for (std::int64_t i = 0; i < to.batches * to.batch_stride; ++i) {
      const double wanted = reference::decode(to.type, reference::load_code(to.type, expected.data(), i));
      const double got = reference::decode(to.type, reference::load_code(to.type, found.data(), i));
      // A scale that is NaN spoils the padding beside the elements that it spoils anyway.
      if (std::isnan(got) &&
          (std::isnan(wanted) || (test.scaling != Scaling::none && i % to.ld >= to.length)))
        continue;
      ASSERT_EQ(got, wanted) << describe(from) << ", element " << i;
    }
  }
  EXPECT_EQ(methods, (std::set{Method::widened, Method::widened_plain_e2m1, Method::widened_packed_e2m1,
                               Method::widened_e4m3, Method::widened_i8}));
}

INSTANTIATE_TEST_SUITE_P(, Converting, test::kDevices, test::device_label);

TEST(Staging, TransposesActivationScalesInOneSmallPass) {
  const Problem problem = make_problem(30, 256, 7168, Precision::fp8_block);
  Problem staged = problem;
  staged.a_scales = {Scaling::block, Order::col_major, 32};
  const Staging staging(problem, staged, 100000);
  ASSERT_EQ(staging.passes().size(), 1U);
  EXPECT_GE(staging.passes()[0].offset, 100000U);
  EXPECT_GE(staging.workspace_bytes(), staging.passes()[0].offset + 55 * 32 * 4 + 30 * 4);
  EXPECT_EQ(restaging_traffic(problem, staged), 2 * 30 * 56 * 4);
  Bytes workspace(staging.workspace_bytes());
  EXPECT_EQ(staging.conversion(staging.passes()[0], {}, workspace.data()).blocks(), 2);
}

TEST(Staging, PacksE2m1WeightsAndLeavesTheirScales) {
  Problem problem = make_problem(4, 40, 160, Precision::mxfp4_weight);
  problem.batch = 2;
  problem = with_dense_strides(problem);
  const Problem staged = with_staged_input(problem, Side::b, DType::e2m1, Order::packed);
  EXPECT_TRUE(staged == with_packed_weights(problem));
  const Staging staging(problem, staged, 0);
  ASSERT_EQ(staging.passes().size(), 1U);
  EXPECT_EQ(staging.workspace_bytes() - staging.passes()[0].offset, 2U * 2 * 40 * 64);
}

TEST(Staging, RefusesWhatItCannotConvert) {
  const Problem problem = make_problem(4, 8, 32, Precision::f32);
  const auto stage = [&](const Problem& staged) { return Staging(problem, staged, 0); };
  EXPECT_TRUE(stage(problem).passes().empty());
  EXPECT_TRUE(test::refuses<Unsupported>(
      [&] { stage(with_staged_input(problem, Side::a, DType::f16, Order::row_major)); },
      "this change of type"));
  Problem scaled = problem;
  scaled.b_scales.kind = Scaling::tensor;
  EXPECT_TRUE(test::refuses<Unsupported>([&] { stage(scaled); }, "only reorder scales"));
}

}  // namespace
}  // namespace gemmsmith::cuda
