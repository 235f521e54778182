// The ring of stages in shared memory, which all threads fill with `cp.async`.
#pragma once

#include "backends/cuda/pipelined/patch.cuh"

namespace gemmsmith::cuda::pipelined {

/// The offset of 16 bytes in a panel. The chunks of a line are permuted so that the same chunk of eight
/// neighbouring lines lies in all banks. XOR with 16 i gives the offset of `chunk ^ i`.
template <int LineBytes>
GEMMSMITH_DEVICE std::uint32_t swizzled(std::uint32_t line, std::uint32_t chunk) {
  return line * LineBytes + (chunk ^ line * LineBytes / 128 % (LineBytes / 16)) * 16;
}

/// What one input brings to a stage.
struct Extent {
  int lines;
  int line_bytes;
  int panels;
  bool is_weights;  ///< They come from two runs of lines, and their panels may lie apart.
};

/// A thread copies the same chunk of every line that it takes. Eight neighbours fill 128 bytes of a panel.
/// It keeps a pointer to each of its lines, so that the main loop has only to advance them.
template <Extent E, int Threads>
class Copier {
 public:
  /// Weights beyond N repeat the last line, and tokens beyond M keep what they hold. Their sums are never
  /// stored.
  GEMMSMITH_DEVICE Copier(const Input& input, std::uint32_t batch, const stages::Work& work,
                          std::uint32_t panels, auto run_of) {
    constexpr int kChunks = E.line_bytes / 16;
    const std::uint32_t chunk = threadIdx.x % kChunks;
    const std::uint32_t panel = threadIdx.x / 8 % kPanelsAtOnce;
    const int line = threadIdx.x / (8 * kPanelsAtOnce) * (8 / kChunks) + threadIdx.x % 8 / kChunks;
    to_ = ptx::held(panels + panel * E.lines * E.line_bytes + swizzled<E.line_bytes>(line, chunk),
                    threadIdx.x % 32);
    const std::uint32_t depth = work.k_begin * kStepBytes + panel * E.line_bytes + 16 * chunk;
    bytes_ = static_cast<int>(min(input.length, work.k_end * kStepBytes) - depth);
    const std::uint8_t* const start = ptx::skip_bytes(input.data + batch * input.batch_stride + 16 * chunk,
                                                      depth / E.line_bytes, input.panel_stride);
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const Run run = run_of(round / kRunRounds);
      const int place = line + round % kRunRounds * kRoundLines;
      from_[round] = ptx::skip_bytes(start, run.first + min(place, run.count - 1), input.line_stride);
      exists_[round] = E.is_weights || place < run.count;
    }
    stride_ = E.is_weights ? E.panels * input.panel_stride : kStepBytes;
  }

  /// `step` counts from the first of the work. Beyond K or the work's end, it writes zeros.
  template <int Part, int Parts>
  GEMMSMITH_DEVICE void copy(std::uint32_t stage, int step) {
#pragma unroll
    for (int i = Part * kCopies / Parts; i < (Part + 1) * kCopies / Parts; ++i) {
      const int round = i / kPanelRounds;
      const int skipped = round * kRoundLines;
      const int panel = i % kPanelRounds * kPanelsAtOnce;
      ptx::stream_16_bytes_async(stage + to_ + (panel * E.lines + skipped) * E.line_bytes,
                                 from_[round] + panel * E.line_bytes, exists_[round],
                                 step * kStepBytes >= bytes_ - panel * E.line_bytes);
    }
    if (Part + 1 == Parts) advance();
  }

  /// Draws this many steps into L2, and advances past them.
  GEMMSMITH_DEVICE void prefetch(int steps) && {
    if (threadIdx.x % 4 != 0) return;
#pragma unroll 1
    for (int step = 0; step < steps && step * kStepBytes < bytes_; ++step, advance()) {
#pragma unroll
      for (const std::uint8_t* const from : from_) ptx::prefetch_line(from);
    }
  }

 private:
  static constexpr int kStepBytes = E.panels * E.line_bytes;
  /// The threads cover this many panels of this many lines at a time.
  static constexpr int kPanelsAtOnce =
      E.is_weights ? E.panels : std::max(1, Threads * 16 / E.line_bytes / E.lines);
  static constexpr int kRoundLines = Threads * 16 / E.line_bytes / kPanelsAtOnce;
  static constexpr int kRounds = E.lines / kRoundLines;
  static constexpr int kRunRounds = kRounds / (E.is_weights ? 2 : 1);
  static constexpr int kPanelRounds = E.panels / kPanelsAtOnce;
  static constexpr int kCopies = kRounds * kPanelRounds;
  static_assert(kRoundLines % 8 == 0 && kRunRounds > 0 && kCopies * Threads * 16 == E.lines * kStepBytes);

  GEMMSMITH_DEVICE void advance() {
#pragma unroll
    for (const std::uint8_t*& from : from_) from = ptx::skip_bytes(from, stride_, 1);
  }

  const std::uint8_t* from_[kRounds];
  bool exists_[kRounds];
  std::uint32_t to_;
  int bytes_;  ///< The work ends this far behind the thread's first chunk.
  std::uint32_t stride_;
};

/// While the warps read one stage, the others are on their way.
template <Tile T>
class Pipeline {
 public:
  GEMMSMITH_DEVICE Pipeline(const Params& params, const Patch& patch, const stages::Work& work,
                            std::uint32_t memory)
      : weights_(params.b, patch.batch, work, memory, [&](int run) { return patch.columns(params, run); }),
        tokens_(params.a, patch.batch, work, memory + T.tokens_offset(),
                [&](int /*run*/) { return patch.tokens; }),
        end_(static_cast<int>(work.k_end - work.k_begin) + T.stages() - 1) {}

  /// L2 is coherent, so this is safe even while the previous kernel writes the weights.
  GEMMSMITH_DEVICE void prefetch() const { Weights(weights_).prefetch(T.stages()); }

  /// All stages but one get their copies.
  GEMMSMITH_DEVICE void fill() {
#pragma unroll 1
    for (free_ = 0; step_ < T.stages() - 1; free_ += T.stage_bytes()) fetch<0, 1>();
    ready_ = free_;
  }

  /// Returns the offset of the next step's stage once that has arrived. The one before is then free.
  GEMMSMITH_DEVICE std::uint32_t await() {
    free_ = ready_;
    ready_ = ready_ == T.shared_bytes() - T.stage_bytes() ? 0 : ready_ + T.stage_bytes();
    ptx::wait_for_groups<T.stages() - 2>();
    __syncthreads();
    return ready_;
  }

  /// Fills the free stage. A main loop may spread the parts among its other instructions.
  template <int Part, int Parts>
  GEMMSMITH_DEVICE void fetch() {
    if constexpr (Part < Parts) {
      weights_.template copy<Part, Parts>(free_, step_);
      tokens_.template copy<Part, Parts>(free_, step_);
    }
    if constexpr (Part + 1 == Parts) {
      ptx::commit_copies();
      ++step_;
    }
  }

  /// Whether every step has been read.
  [[nodiscard]] GEMMSMITH_DEVICE bool is_drained() const { return step_ == end_; }

 private:
  static_assert(T.stages() >= 2);
  using Weights = Copier<Extent{T.n, T.weight_bytes(), T.warps_k, true}, T.threads()>;

  Weights weights_;
  Copier<Extent{T.m, stages::kPanelBytes, T.loop().token_panels* T.warps_k, false}, T.threads()> tokens_;
  std::uint32_t free_ = 0;
  std::uint32_t ready_ = 0;
  int step_ = 0;  ///< It is the next to fetch.
  int end_;
};

/// Calls `visit` with each index below `Count` as a constant.
template <int Count>
GEMMSMITH_DEVICE void unrolled(auto visit) {
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (visit(std::integral_constant<int, I>()), ...);
  }(std::make_integer_sequence<int, Count>());
}

}  // namespace gemmsmith::cuda::pipelined
