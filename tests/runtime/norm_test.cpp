#include "gemmsmith/norm.hpp"

#include <array>
#include <cmath>
#include <random>

#include "gemmsmith/gemmsmith.h"
#include "reference/encoding.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using Bytes = std::vector<std::byte>;
using test::refuses;

constexpr std::int64_t kGuardBytes = 64;
constexpr std::array kTypes = {DType::bf16, DType::f16, DType::f32};
/// They lie on both sides of each limit of a GPU's quick kernel.
constexpr std::array kLengths = {8, 77, 1000, 4096, 8200, 16384, 16392, 32768, 32776};

double element(DType type, const Bytes& bytes, std::int64_t index) {
  return reference::decode(type, reference::load_code(type, bytes.data(), index));
}

Bytes poison(std::int64_t bytes) { return Bytes(bytes + kGuardBytes, std::byte{0xFF}); }

class Norm : public test::OnDevice {
 protected:
  Bytes draw(DType type, std::int64_t count) {
    std::normal_distribution<double> normal;
    Bytes bytes(bytes_of(type, count));
    for (std::int64_t i = 0; i < count; ++i)
      reference::store_code(type, bytes.data(), i, reference::encode(type, 3 * normal(random_)));
    return bytes;
  }

  static Bytes normalized(const RmsNorm& norm) {
    const Buffer out = upload(poison(bytes_of(norm.type, norm.rows * norm.columns)));
    rms_norm(norm, {out.data()}, device());
    return download<std::byte>(out);
  }

 private:
  std::mt19937 random_{5};  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose
};

TEST_P(Norm, EveryElementLiesWithinItsBoundAndNothingElseIsWritten) {
  int round = 0;
  for (const DType type : kTypes) {
    for (const std::int64_t k : kLengths) {
      constexpr std::int64_t kRows = 3;
      const bool adds = ++round % 2 == 0;
      const DType gain_type = round % 4 < 2 ? type : kTypes.at(round % 3);
      const std::int64_t ld = k + std::array{0, 8, 0, 0, 3}.at(round % 5);
      const Bytes x = draw(type, kRows * ld), residual = draw(type, kRows * k), gain = draw(gain_type, k);
      const std::array in = {upload(x), upload(residual), upload(gain)};
      const RmsNorm norm{.rows = kRows,
                         .columns = k,
                         .type = type,
                         .x = in[0].data(),
                         .x_ld = ld,
                         .gain = in[2].data(),
                         .gain_type = gain_type,
                         .eps = 0.5F,
                         .gain_offset = static_cast<float>(round % 3 == 0),
                         .residual = adds ? in[1].data() : nullptr,
                         .sum = in[1].data()};
      const Bytes y = normalized(norm), sums = download<std::byte>(in[1]);
      SCOPED_TRACE(testing::Message() << name_of(type) << " k=" << k << " ld=" << ld);
      EXPECT_TRUE(Bytes(y.end() - kGuardBytes, y.end()) == poison(0));
      for (std::int64_t row = 0; row < kRows; ++row) {
        std::vector<double> values(k);
        double squares = 0;
        for (std::int64_t i = 0; i < k; ++i) {
          const double more = element(type, residual, row * k + i);
          values[i] = reference::round_to(
              type, static_cast<float>(element(type, x, row * ld + i) + (adds ? more : 0)));
          squares += values[i] * values[i];
          ASSERT_EQ(element(type, sums, row * k + i), adds ? values[i] : more);
        }
        const double error = (20 + static_cast<double>(k) / 512) * 0x1p-24;
        for (std::int64_t i = 0; i < k; ++i) {
          const double exact = values[i] / std::sqrt(squares / static_cast<double>(k) + norm.eps) *
                               (element(gain_type, gain, i) + norm.gain_offset);
          const double found = element(type, y, row * k + i);
          ASSERT_GE(found, reference::round_to(type, exact - error * std::abs(exact))) << row << ", " << i;
          ASSERT_LE(found, reference::round_to(type, exact + error * std::abs(exact))) << row << ", " << i;
        }
      }
    }
  }
}

TEST_P(Norm, ARowsBitsDependOnNeitherTheOtherRowsNorTheirStride) {
  for (const DType type : {DType::bf16, DType::f32}) {
    constexpr std::int64_t kRows = 100;
    constexpr std::int64_t kLength = 12288;
    const Buffer x = upload(draw(type, kRows * (kLength + 8))), gain = upload(draw(type, kLength));
    const auto first_row = [&](std::int64_t rows, std::int64_t ld) {
      Bytes y = normalized(
          {.rows = rows, .columns = kLength, .type = type, .x = x.data(), .x_ld = ld, .gain = gain.data()});
      y.resize(bytes_of(type, kLength));
      return y;
    };
    EXPECT_TRUE(first_row(kRows, kLength) == first_row(1, kLength));
    EXPECT_TRUE(first_row(2, kLength + 1) == first_row(1, kLength));
  }
}

TEST_P(Norm, QuantisesAsQuantizeWouldAfterIt) {
  for (const auto& [rows, k] : {std::pair{1, 4096}, {5, 264}, {3, 77}, {9, 12288}}) {
    const Bytes residual = draw(DType::bf16, std::int64_t{rows} * k);
    const Buffer x = upload(draw(DType::bf16, std::int64_t{rows} * k)), gain = upload(draw(DType::bf16, k));
    for (const Scheme& scheme : kSchemes) {
      for (const bool is_static : {false, true}) {
        const Scaling scaling = scheme.tokens.scaling;
        if (scaling == Scaling::none || (is_static && !spans_tensor(scaling))) continue;
        const auto run = [&](bool fused) {
          const Buffer sum = upload(residual), codes = upload(poison(std::int64_t{rows} * k));
          const Buffer scales = upload(std::vector(rows * k / 16 + 16, 0.03F)),
                       global = upload(std::vector{0.03F});
          const Quantized out{codes.data(), scales.data(), static_cast<float*>(global.data()), is_static};
          RmsNorm norm{.rows = rows,
                       .columns = k,
                       .x = x.data(),
                       .gain = gain.data(),
                       .residual = sum.data(),
                       .sum = sum.data()};
          if (fused) {
            norm.quantize_to = scheme.tokens;
            rms_norm(norm, out, device());
          } else {
            const Buffer y = upload(normalized(norm));
            quantize(make_problem(rows, 1, k, scheme.precision), Input::a, y.data(),
                     {.type = DType::bf16, .ld = k}, out, device());
            synchronize(device());
          }
          return std::array{download<std::byte>(codes), download<std::byte>(scales),
                            download<std::byte>(global), download<std::byte>(sum)};
        };
        EXPECT_TRUE(run(true) == run(false)) << scheme.name << ' ' << rows << 'x' << k << ' ' << is_static;
      }
    }
  }
}

TEST_P(Norm, RunsThroughC) {
  const Buffer x = upload(std::vector{1.0F, 5.0F}), gain = upload(std::vector{6.0F, -4.0F}), y(device(), 8);
  const gemmsmith_norm norm{.rows = 1,
                            .columns = 2,
                            .type = GEMMSMITH_F32,
                            .gain_type = GEMMSMITH_F32,
                            .eps = 3,
                            .gain_offset = 1,
                            .x = x.data(),
                            .x_ld = 2,
                            .gain = gain.data(),
                            .data = y.data()};
  const gemmsmith_device* same = nullptr;
  ASSERT_EQ(gemmsmith_find_device(id_of(device()).c_str(), &same), GEMMSMITH_OK);
  ASSERT_EQ(gemmsmith_rms_norm(&norm, same, nullptr), GEMMSMITH_OK) << gemmsmith_last_error();
  EXPECT_EQ(download<float>(y), (std::vector{1.75F, -3.75F}));
}

TEST_P(Norm, NamesTheBadArgument) {
  const Buffer in(device(), 256), out(device(), 256);
  const auto fails = [&](const auto& change, std::string_view message) {
    RmsNorm norm{.rows = 2, .columns = 16, .x = in.data(), .gain = in.data()};
    change(norm);
    return refuses([&] { rms_norm(norm, {out.data(), out.data()}, device()); }, message);
  };
  EXPECT_TRUE(fails([](RmsNorm& norm) { norm.type = DType::i8; }, "type is i8"));
  EXPECT_TRUE(fails([](RmsNorm& norm) { norm.x_ld = 15; }, "x_ld is 15"));
  EXPECT_TRUE(fails([](RmsNorm& norm) { norm.eps = NAN; }, "eps is nan"));
  EXPECT_TRUE(fails([](RmsNorm& norm) { norm.gain = nullptr; }, "gain is null"));
  EXPECT_TRUE(fails([](RmsNorm& norm) { norm.residual = norm.x; }, "sum is null"));
  EXPECT_TRUE(fails([&](RmsNorm& norm) { norm.x = out.data(); }, "must overlap none"));
  EXPECT_TRUE(
      fails([](RmsNorm& norm) { norm.quantize_to = {DType::e2m1, Scaling::nv}; }, "global_scale is null"));
}

INSTANTIATE_TEST_SUITE_P(, Norm, test::kDevices, test::device_label);

}  // namespace
}  // namespace gemmsmith
