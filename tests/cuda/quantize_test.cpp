// The quick quantiser divides and rounds in its own way, so it is held to the CPU's bytes on hard values.
#include <array>
#include <random>

#include "cuda/gpu_platform.hpp"
#include "reference/encoding.hpp"

namespace gemmsmith::cuda {
namespace {

using Bytes = std::vector<std::byte>;

enum class Draw : std::uint8_t { near_each_other, any_finite, any, zeros };

/// Each row has a size of its own, from subnormal to the largest, and few bits, which gives many ties.
Bytes draw(DType type, std::int64_t rows, std::int64_t k, Draw kind, std::mt19937& random) {
  Bytes bytes(bytes_of(type, rows * k));
  const int shift = bits_of(type) - 16;
  const std::uint32_t infinity = type == DType::f16 ? 0x7C00 : 0x7F80;
  for (std::int64_t row = 0; row < rows && kind != Draw::zeros; ++row) {
    const std::uint32_t top = 1 + random() % infinity;
    for (std::int64_t i = 0; i < k; ++i) {
      std::uint32_t code =
          kind == Draw::near_each_other ? top - 1 - random() % std::min(top, 2048U) : random() % infinity;
      if (kind == Draw::any && random() % (2 * k) == 0) code = infinity + random() % 2;
      code = (code | (random() % 2 << 15)) << shift | (row % 2 == 0 ? 0 : random() % (1U << shift));
      reference::store_code(type, bytes.data(), row * k + i, code);
    }
  }
  return bytes;
}

std::array<Bytes, 3> quantized(const Device& device, const Problem& problem, DType type, const Bytes& values,
                               float given) {
  std::array<Bytes, 3> results = {Bytes(problem.m * problem.k + 64),
                                  Bytes(problem.m * (problem.k / 16 + 4) + 64), Bytes(4)};
  Buffer in(device, values.size());
  std::array out = {Buffer(device, results[0].size()), Buffer(device, results[1].size()), Buffer(device, 4)};
  in.copy_from(values.data(), values.size());
  out.at(problem.a_scales.kind == Scaling::tensor ? 1 : 2).copy_from(&given, sizeof given);
  quantize(problem, Input::a, in.data(), {.type = type, .ld = problem.k},
           {out[0].data(), out[1].data(), static_cast<float*>(out[2].data()), given != 0}, device);
  for (std::size_t i = 0; i < out.size(); ++i) out.at(i).copy_to(results.at(i).data(), results.at(i).size());
  return results;
}

TEST_F(GpuPlatform, QuantisesDenseRowsToTheCpusBytes) {
  std::mt19937 random(6);  // NOLINT(cert-msc32-c,cert-msc51-cpp): repeatable on purpose
  using enum Scaling;
  const auto encodings = std::to_array<Encoding>({{DType::e4m3, tensor},
                                                  {DType::i8, tensor},
                                                  {DType::e4m3, rowwise},
                                                  {DType::e5m2, rowwise},
                                                  {DType::i8, rowwise},
                                                  {DType::e4m3, block},
                                                  {DType::e2m1, mx},
                                                  {DType::e2m1, nv}});
  for (const auto& [rows, k] : {std::pair{1, 16},
                                {1, 4096},
                                {1, 40960},
                                {16, 4096},
                                {40, 112},
                                {7, 12288},
                                {3, 28672},
                                {300, 4112}}) {
    for (const DType type : {DType::bf16, DType::f16, DType::f32}) {
      for (const Draw kind : {Draw::near_each_other, Draw::any_finite, Draw::any, Draw::zeros}) {
        const Bytes values = draw(type, rows, k, kind, random);
        for (const Encoding& encoding : encodings) {
          Problem problem = make_problem(rows, 1, k, Precision::bf16);
          problem.a.type = problem.b.type = encoding.type;
          problem.a_scales.kind = problem.b_scales.kind = encoding.scaling;
          problem = with_dense_strides(problem);
          for (const float given : {0.0F, 0.37F, 3e-33F}) {
            if (given != 0 && !spans_tensor(encoding.scaling)) continue;
            ASSERT_TRUE(quantized(device(), problem, type, values, given) ==
                        quantized(find_device("cpu"), problem, type, values, given))
                << to_string(problem) << " from " << name_of(type) << ", draw " << static_cast<int>(kind)
                << ", scale " << given;
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::cuda
