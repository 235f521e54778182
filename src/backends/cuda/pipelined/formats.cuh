// How a lane's codes of one line and panel become fragments. A panel is cut into slices, and the weights of
// each share one `word` of scales. `fragment` gives the words of a slice in the order of the tokens' words.
#pragma once

#include "backends/cuda/pipelined/patch.cuh"
#include "gemmsmith/stages/sm90/formats.cuh"

namespace gemmsmith::cuda::pipelined {

template <Math Loop, Form F>
struct Format;

/// The packing gives a lane one chunk of the line, and in that a word for each 32 along K.
struct Nibbles {
  static constexpr int kSlices = 4;
  static constexpr int kSliceWords = 4;
  static constexpr int kChunks = 1;
  static constexpr bool kScalesProducts = false;  ///< If so, the word is an f32 that multiplies them.
  static constexpr float kSumFactor = 1;

  GEMMSMITH_DEVICE static int chunk(int quarter, int /*index*/) { return quarter; }
};

template <Form F>
struct Format<Math::int4, F> : Nibbles {
  GEMMSMITH_DEVICE static std::uint32_t fragment(const std::uint32_t* codes, int slice, int i,
                                                 std::uint32_t word) {
    return stages::Format<Math::int4, F.f16>::pair(codes[slice], i, word);
  }
};

template <Form F>
struct Format<Math::nvfp4, F> : Nibbles {
  static constexpr float kSumFactor = stages::Format<Math::nvfp4, F.f16>::kSumFactor;

  GEMMSMITH_DEVICE static std::uint32_t fragment(const std::uint32_t* codes, int slice, int i,
                                                 std::uint32_t word) {
    return stages::Format<Math::nvfp4, F.f16>::pair(codes[slice], i, word);
  }
};

/// The word is an f32, whose upper half is the scale in bf16. f16 cannot hold every scaled weight.
template <Form F>
struct Format<Math::mxfp4, F> : Nibbles {
  static constexpr bool kScalesProducts = F.f16;

  GEMMSMITH_DEVICE static std::uint32_t fragment(const std::uint32_t* codes, int slice, int i,
                                                 std::uint32_t word) {
    if (F.f16) return ptx::multiply_f16x2(stages::tiny_f16_pair(codes[slice], i), 0x74007400);        // 2^14
    const std::uint32_t pair = ptx::multiply_bf16x2(stages::tiny_pair(codes[slice], i), 0x7E807E80);  // 2^126
    return ptx::multiply_bf16x2(pair, ptx::high_twice(word));
  }
};

/// A sum does not care for the order of K, so a lane takes a contiguous quarter of each slice, of weights and
/// tokens alike.
struct Bytes {
  static constexpr int kSliceWords = 8;
  static constexpr int kChunks = 2;
  static constexpr bool kScalesProducts = true;
  static constexpr float kSumFactor = 1;
};

template <Form F>
struct Format<Math::bytes, F> : Bytes {
  static constexpr int kSlices = 2;

  GEMMSMITH_DEVICE static int chunk(int quarter, int index) { return 4 * index + quarter; }
  GEMMSMITH_DEVICE static std::uint32_t fragment(const std::uint32_t* codes, int slice, int i,
                                                 std::uint32_t /*word*/) {
    constexpr DType kType = F.integer_weights ? DType::i8 : DType::e4m3;
    return stages::Format<Math::bytes, F.f16>::template pair<kType, false>(
        codes[4 * slice + i / 2] >> i % 2 * 16, 0);
  }
};

/// Scaling the products also takes them out of the matrix unit's narrow sums after each 128.
template <Form F>
struct Format<Math::fp8, F> : Bytes {
  static constexpr int kSlices = 1;

  GEMMSMITH_DEVICE static int chunk(int quarter, int index) { return 2 * quarter + index; }
  GEMMSMITH_DEVICE static std::uint32_t fragment(const std::uint32_t* codes, int /*slice*/, int i,
                                                 std::uint32_t /*word*/) {
    return codes[i];
  }
};

}  // namespace gemmsmith::cuda::pipelined
