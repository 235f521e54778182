// The kernels that stand around a product.
#pragma once

#include "backends/hip/kernels/block.hpp"

namespace gemmsmith::hip {

template <typename ParamsType>
struct SmallKernel {
  using Params = ParamsType;
  static constexpr int kThreads = kMostThreads;
  static constexpr int kLdsBytes = kThreads * sizeof(std::uint32_t);
};

struct Spacer : SmallKernel<std::uint32_t> {
  static void run(const Params& /*params*/, Chunk* /*lds*/) {}
};

/// Packs and unpacks weights. A block takes a line, and a thread an element or a byte of nibbles.
struct CopyLines : SmallKernel<CopyParams> {
  static void run(const Params& params, Chunk* /*lds*/) {
    const int bits = bits_of(params.from.type);
    const int together = bits < 8 ? 2 : 1;
    for (std::int64_t job = block_index(); job < params.batches * params.lines; job += params.blocks) {
      const std::int64_t batch = job / params.lines;
      const std::int64_t line = job % params.lines;
      for (std::int64_t depth = thread_index() * together; depth < params.padded_length;
           depth += kThreads * together) {
        const std::uint8_t* const from = params.from.data + params.from.index(batch, line, depth) * bits / 8;
        std::uint8_t* const to = params.to.data + params.to.index(batch, line, depth) * bits / 8;
        const int mask = depth + together <= params.length ? 0xFF : 0x0F;
#pragma unroll 1
        for (int i = 0; i < together * bits / 8; ++i) to[i] = depth < params.length ? from[i] & mask : 0;
      }
    }
  }
};

/// A block takes a stretch of a row.
struct SiluAndMul : SmallKernel<SiluParams> {
  static void run(const Params& params, Chunk* /*lds*/) {
    const stages::OutputView& out = params.out;
    const auto stretches = stages::ceil_div<std::int64_t>(out.columns, kThreads);
    for (std::int64_t job = block_index(); job < out.rows * stretches; job += params.blocks) {
      const std::int64_t row = job / stretches;
      const std::int64_t column = job % stretches * kThreads + thread_index();
      if (column >= out.columns) continue;
      const auto in = [&](std::int64_t at) {
        return stages::load_float(params.in.data, params.in.type, params.in.index(0, row, at));
      };
      out.store(0, row, column, stages::swish(in(column)) * in(column + out.columns));
    }
  }
};

/// A block takes a row.
struct Normalize : SmallKernel<NormalizeParams> {
  static void run(const Params& params, Chunk* lds) {
    const int thread = thread_index();
    const stages::OutputView& out = params.normalizer.out;
    auto* const sums = reinterpret_cast<float*>(lds);
    for (std::int64_t row = block_index(); row < out.rows; row += params.blocks) {
      float squares = 0;
      for (std::int64_t column = thread; column < out.columns; column += kThreads) {
        const float value = reread(params).normalizer.gather(row, column);
        squares = std::fma(value, value, squares);
      }
      sums[thread] = squares;
      barrier();
      for (int distance = kThreads / 2; distance > 0; distance /= 2) {
        if (thread < distance) sums[thread] += sums[thread + distance];
        barrier();
      }
      const float factor = params.normalizer.factor(sums[0]);
      barrier();
      for (std::int64_t column = thread; column < out.columns; column += kThreads)
        reread(params).normalizer.finish(row, column, factor);
    }
  }
};

struct Quantize : SmallKernel<QuantizeParams> {
  static void run(const Params& params, Chunk* lds) {
    float* const tensor_scale = params.quantizer.tensor_scale;
    if (params.pass == Params::Pass::find_largest || params.pass == Params::Pass::encode) {
      visit_blocks(params, reinterpret_cast<std::uint32_t*>(lds));
    } else if (thread_index() == 0) {
      *tensor_scale = params.pass == Params::Pass::clear_tensor_scale
                          ? 0
                          : params.quantizer.tensor_scale_for(stages::bits_from_float(*tensor_scale));
    }
  }

 private:
  static std::uint32_t largest_of_team(std::uint32_t own, int team, std::uint32_t* lds) {
    const int thread = thread_index();
    lds[thread] = own;
    barrier();
    for (int distance = team / 2; distance > 0; distance /= 2) {
      if ((thread & (team - 1)) < distance) lds[thread] = std::max(lds[thread], lds[thread + distance]);
      barrier();
    }
    const std::uint32_t largest = lds[thread & -team];
    barrier();
    return largest;
  }

  static void visit_blocks(const Params& params, std::uint32_t* lds) {
    const int team = params.team;
    const std::int64_t teams = kThreads / team;
    const std::int64_t blocks = params.quantizer.blocks();
    const bool encodes = params.pass == Params::Pass::encode;
    for (std::int64_t first = block_index() * teams; first < blocks; first += params.blocks * teams) {
      const Quantizer::Part part{first + thread_index() / team, thread_index() % team, team};
      const bool inside = part.block < blocks;
      std::uint32_t largest = 0;
      if (!encodes || params.quantizer.kind != Scaling::tensor)
        largest = largest_of_team(inside ? reread(params).quantizer.largest_in(part) : 0, team, lds);
      if (inside && encodes) reread(params).quantizer.encode(part, largest);
      if (inside && !encodes && part.thread == 0)
        raise(reinterpret_cast<std::uint32_t*>(params.quantizer.tensor_scale), largest);
    }
  }

  static void raise(std::uint32_t* largest, std::uint32_t value) {
    std::uint32_t seen = __atomic_load_n(largest, __ATOMIC_RELAXED);
    while (seen < value &&
           !__atomic_compare_exchange_n(largest, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  }
};

/// Calls X(symbol, kernel) for each.
#define GEMMSMITH_HIP_SMALL_KERNELS(X) \
  X(spacer, Spacer)                    \
  X(copy_lines, CopyLines) X(silu_and_mul, SiluAndMul) X(quantize, Quantize) X(normalize, Normalize)

}  // namespace gemmsmith::hip
