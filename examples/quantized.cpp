// An FP8 blockscale layer as a server runs it: the weights are quantised and packed once, and each step
// quantises its tokens and launches a Plan.
#include <cmath>
#include <cstdio>
#include <gemmsmith/gemmsmith.hpp>
#include <random>
#include <vector>

namespace gs = gemmsmith;

namespace {

constexpr int kTokens = 16, kOutputs = 512, kInputs = 1024, kBlock = 128;

std::vector<float> random_values(std::size_t count) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

gs::Buffer upload(const gs::Device& device, const std::vector<float>& values) {
  gs::Buffer buffer(device, values.size() * sizeof(float));
  buffer.copy_from(values.data(), buffer.size());
  return buffer;
}

double relative_error(const std::vector<float>& x, const std::vector<float>& weight,
                      const std::vector<float>& y) {
  double error = 0, norm = 0;
  for (int index = 0; index < kTokens * kOutputs; ++index) {
    double sum = 0;
    for (int k = 0; k < kInputs; ++k)
      sum += x[index / kOutputs * kInputs + k] * weight[index % kOutputs * kInputs + k];
    error += (y[index] - sum) * (y[index] - sum);
    norm += sum * sum;
  }
  return std::sqrt(error / norm);
}

}  // namespace

int main() try {
  const gs::Device& device = gs::find_device();
  const std::vector<float> x = random_values(kTokens * kInputs), weight = random_values(kOutputs * kInputs);
  const gs::Buffer x_f32 = upload(device, x), weight_f32 = upload(device, weight);
  gs::Problem problem = gs::make_problem(kTokens, kOutputs, kInputs, gs::Precision::fp8_block);
  problem.d.type = gs::DType::f32;

  // Once, when the model loads.
  const gs::Buffer weight_fp8(device, kOutputs * kInputs), packed(device, gs::packed_bytes(problem, device));
  const gs::Buffer weight_scales(device, sizeof(float) * (kOutputs / kBlock) * (kInputs / kBlock));
  gs::quantize(problem, gs::Input::b, weight_f32.data(), {gs::DType::f32, gs::Order::col_major, kInputs},
               {weight_fp8.data(), weight_scales.data()}, device);
  gs::pack(problem, weight_fp8.data(), packed.data(), device);
  const gs::Plan plan(gs::with_packed_weights(problem), device);
  const gs::Buffer workspace(device, plan.workspace_bytes()), y(device, sizeof(float) * kTokens * kOutputs);
  const gs::Buffer x_fp8(device, kTokens * kInputs),
      x_scales(device, sizeof(float) * kTokens * (kInputs / kBlock));

  // Every step. Neither call allocates or waits, so both can be captured in a graph.
  gs::quantize(problem, gs::Input::a, x_f32.data(), {gs::DType::f32, gs::Order::row_major, kInputs},
               {x_fp8.data(), x_scales.data()}, device);
  plan.launch({.a = x_fp8.data(),
               .b = packed.data(),
               .d = y.data(),
               .a_scales = x_scales.data(),
               .b_scales = weight_scales.data()},
              {}, workspace.data());

  std::vector<float> result(kTokens * kOutputs);
  y.copy_to(result.data(), y.size());
  const double error = relative_error(x, weight, result);
  std::printf("%s ran %s, %.1f%% away from the product in f32\n", device.name.c_str(),
              plan.solution().name().c_str(), 100 * error);
  // Rounding to e4m3 moves each of the two inputs by at most 2^-4 of itself, and mostly by far less.
  return error < 0x1p-4 ? 0 : 1;
} catch (const gs::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
