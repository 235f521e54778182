// A kernel of your own: D = max(A * B, 0)^2, the activation of Nemotron's layers, fused into the product.
#include <cmath>
#include <cstdio>
#include <gemmsmith/gemmsmith.hpp>
#include <gemmsmith/stages/stages.cuh>
#include <random>
#include <vector>

namespace gs = gemmsmith;
namespace stages = gemmsmith::stages;

constexpr stages::Tile kTile = {stages::Math::half, 128, 256};

__global__ __launch_bounds__(kTile.threads(), kTile.blocks_per_sm()) void squared_relu(
    const __grid_constant__ stages::Params params) {
  const stages::Block<kTile> block(params);
  if (block.is_producer()) {
    stages::produce(block);
  } else {
    stages::become_consumer(block);
    stages::MainLoop<kTile> main_loop(block);
    stages::TileEpilogue<kTile> epilogue(block);
    for (stages::WorkQueue queue = block.queue(); !queue.empty();) {
      const stages::Job job = block.pop(queue);
      stages::Sums<kTile> sums;
      main_loop.run(job, sums);
      epilogue.run(job, sums, stages::reduce(block, job, sums),
                   [](float x, unsigned /*batch*/, unsigned /*token*/, unsigned /*line*/) {
                     return x < 0 ? 0 : x * x;
                   });
    }
  }
}

float time_us(const auto& launch) {
  cudaEvent_t start, end;
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  cudaEventRecord(start);
  for (int i = 0; i < 10; ++i) launch();
  cudaEventRecord(end);
  cudaEventSynchronize(end);
  float ms = 0;
  cudaEventElapsedTime(&ms, start, end);
  return ms * 100;
}

int main() try {
  constexpr int kSize = 4096;
  constexpr std::size_t kBytes = kSize * kSize * 2;
  const gs::Device& device = gs::find_device("cuda");
  const gs::Problem problem = gs::make_problem(kSize, kSize, kSize, gs::Precision::bf16);

  std::vector<std::uint16_t> ours(kSize * kSize), plain(kSize * kSize);
  std::mt19937 random;
  std::normal_distribution<float> normal;
  gs::Buffer a(device, kBytes), b(device, kBytes), d(device, kBytes);
  for (gs::Buffer* input : {&a, &b}) {
    for (std::uint16_t& code : ours) code = stages::encode_bf16(normal(random));
    input->copy_from(ours.data(), kBytes);
  }
  const gs::Operands operands = {.a = a.data(), .b = b.data(), .d = d.data()};

  const stages::Launch launch(reinterpret_cast<const void*>(squared_relu), problem, kTile, {.cluster_m = 2});
  const auto fused = [&] { launch(operands, {}, nullptr, nullptr); };
  const auto built_in = [&] { gs::matmul(problem, operands, {}, device); };

  fused();
  d.copy_to(ours.data(), kBytes);
  built_in();
  d.copy_to(plain.data(), kBytes);
  int wrong = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const float expected = std::pow(std::fmax(stages::decode_bf16(plain[i]), 0.F), 2.F);
    wrong += !(std::abs(stages::decode_bf16(ours[i]) - expected) <= expected / 64 + 1e-3F);
  }

  float fused_us = 0, built_in_us = 0;
  for (int round = 0; round < 10; ++round) {
    fused_us += time_us(fused) / 10;
    built_in_us += time_us(built_in) / 10;
  }
  std::printf("fused %.1f us, built-in plain product %.1f us, %d wrong\n", fused_us, built_in_us, wrong);
  return wrong != 0;
} catch (const gs::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
