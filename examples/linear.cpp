// A linear layer with bias and ReLU in one call, on the GPU if there is one. To tune it:
//
//   GEMMSMITH_LOG=calls.log example-linear
//   gemmsmith tune calls.log -o out
//   GEMMSMITH_TABLE=out/table.json example-linear
#include <algorithm>
#include <cstdio>
#include <gemmsmith/gemmsmith.hpp>
#include <vector>

namespace gs = gemmsmith;

namespace {

gs::Buffer filled(const gs::Device& device, std::size_t count, float value) {
  gs::Buffer buffer(device, count * sizeof(float));
  buffer.copy_from(std::vector(count, value).data(), buffer.size());
  return buffer;
}

}  // namespace

int main() try {
  constexpr int kTokens = 8, kOutputs = 1024, kInputs = 512;
  const gs::Device& device = gs::find_device();
  const gs::Buffer x = filled(device, kTokens * kInputs, 0.5);
  const gs::Buffer weight = filled(device, kOutputs * kInputs, 0.25);
  const gs::Buffer bias = filled(device, kOutputs, 1);
  const gs::Buffer y = filled(device, kTokens * kOutputs, 0);

  gs::Problem problem = gs::make_problem(kTokens, kOutputs, kInputs, gs::Precision::f32);
  problem.epilogue = {.has_bias = true, .activation = gs::Activation::relu};
  gs::matmul(problem, {.a = x.data(), .b = weight.data(), .d = y.data(), .bias = bias.data()}, {}, device);

  std::vector<float> result(kTokens * kOutputs);
  y.copy_to(result.data(), y.size());
  const auto right = std::ranges::count(result, 0.5F * 0.25F * kInputs + 1);
  std::printf("%s: %td of %zu results are right\n", device.name.c_str(), right, result.size());
  return right == std::ssize(result) ? 0 : 1;
} catch (const gs::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
