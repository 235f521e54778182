// Some tokens of a tile's sums in shared memory, where the parts of K meet and the sums are turned round.
#pragma once

#include "backends/cuda/pipelined/patch.cuh"

namespace gemmsmith::cuda::pipelined {

template <typename Element>
struct alignas(4 * sizeof(Element)) Quad {
  Element at[4];
};

template <Tile T>
class Window {
 public:
  GEMMSMITH_DEVICE Window(void* memory, int index, const Patch& patch)
      : sums_(static_cast<Sum<T>*>(memory)),
        index_(index),
        rows_(min(patch.tokens.count - first_row(), T.window_rows())) {}

  [[nodiscard]] GEMMSMITH_DEVICE int first_row() const { return index_ * T.window_rows(); }
  [[nodiscard]] GEMMSMITH_DEVICE int rows() const { return rows_; }
  [[nodiscard]] GEMMSMITH_DEVICE Quad<Sum<T>>& quad(int row, int column) const {
    return *reinterpret_cast<Quad<Sum<T>>*>(sums_ + row * kPitch + column);
  }

  /// The warps that split K add their sums in turn.
  GEMMSMITH_DEVICE void collect(const Sums<T>& sums) const {
    using W = Warp<T>;
    const int first = W::first_token() - first_row();
    Sum<T>* const own = sums_ + (first + W::lane() % 4 * 2) * kPitch + W::first_line() + W::lane() / 4;
#pragma unroll 1
    for (int turn = 0; turn < T.warps_k; ++turn) {
      __syncthreads();
      if (turn != W::panel()) continue;
#pragma unroll
      for (int octet = 0; octet < T.octets(); ++octet) {
        if (T.windows() > 1 && static_cast<unsigned>(first + 8 * octet) >= T.window_rows()) continue;
#pragma unroll
        for (int i = 0; i < 4 * T.slabs(); ++i) {
          Sum<T>& place = own[(8 * octet + i % 2) * kPitch + i / 2 * 8];
          place = turn == 0 ? sums[i / 4][octet][i % 4] : place + sums[i / 4][octet][i % 4];
        }
      }
    }
    __syncthreads();
  }

  /// Nobody waits: every part of a tile leaves its sums in the workspace, and the last to arrive adds them up
  /// in the order of K. Returns whether that is this block.
  [[nodiscard]] GEMMSMITH_DEVICE bool merge(const Params& params, const stages::Work& work) const {
    auto* const slots = static_cast<Quad<Sum<T>>*>(params.partial_sums) +
                        std::int64_t{work.slot} * kSlotQuads + first_row() * kRowQuads;
#pragma unroll 2
    for (int i = thread_; i < rows_ * kRowQuads; i += T.threads())
      slots[std::int64_t{work.part} * kSlotQuads + i] = quad(i);
    __syncthreads();
    std::uint32_t* const arrivals = params.arrivals + work.tile * T.windows() + index_;
    if (!__syncthreads_or(thread_ == 0 && ptx::count_arrival(arrivals) + 1 == work.parts)) return false;
    if (thread_ == 0) *arrivals = 0;
#pragma unroll 1
    for (int i = thread_; i < rows_ * kRowQuads; i += kAtOnce * T.threads()) add_up(slots, work, i);
    __syncthreads();
    return true;
  }

 private:
  /// The padding puts the four pairs of tokens that a warp writes at once in different banks.
  static constexpr int kPitch = T.n + 4;
  static constexpr int kRowQuads = T.n / 4;
  static constexpr int kSlotQuads = T.m * kRowQuads;
  /// A thread has this many quads of this many parts on their way.
  static constexpr int kAtOnce = std::min(4, T.window_rows() * kRowQuads / T.threads());
  static constexpr int kPartsAtOnce = T.windows() > 1 ? 2 : 4;
  static_assert(T.window_rows() * kPitch * sizeof(Sum<T>) <= T.shared_bytes());

  [[nodiscard]] GEMMSMITH_DEVICE Quad<Sum<T>>& quad(int index) const {
    return quad(index / kRowQuads, index % kRowQuads * 4);
  }

  GEMMSMITH_DEVICE void add_up(const Quad<Sum<T>>* slots, const stages::Work& work, int first) const {
    const auto exists = [&](int i) { return first + i * T.threads() < rows_ * kRowQuads; };
    Quad<Sum<T>> totals[kAtOnce] = {};
#pragma unroll 1
    for (std::uint32_t part = 0; part < work.parts;
         part += kPartsAtOnce, slots += kPartsAtOnce * kSlotQuads) {
      Quad<Sum<T>> loaded[kPartsAtOnce * kAtOnce] = {};
#pragma unroll
      for (int i = 0; i < kPartsAtOnce * kAtOnce; ++i) {
        const int index = first + i % kAtOnce * T.threads();
        if (part + i / kAtOnce >= work.parts || !exists(i % kAtOnce)) continue;
        loaded[i] =
            *(part + i / kAtOnce == work.part ? &quad(index) : slots + i / kAtOnce * kSlotQuads + index);
      }
#pragma unroll
      for (int i = 0; i < 4 * kPartsAtOnce * kAtOnce; ++i)
        totals[i / 4 % kAtOnce].at[i % 4] += loaded[i / 4].at[i % 4];
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (exists(i)) quad(first + i * T.threads()) = totals[i];
    }
  }

  Sum<T>* sums_;
  int index_;
  int rows_;
  int thread_ = ptx::late_thread();
};

}  // namespace gemmsmith::cuda::pipelined
