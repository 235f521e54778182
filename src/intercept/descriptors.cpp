// Reads cuBLASLt's descriptors.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "intercept/request.hpp"

namespace gemmsmith::intercept {
namespace {

/// The values of `cublasLtMatmulDescAttributes_t`.
enum DescriptionAttribute : int {
  kComputeType = 0,
  kScalarType = 1,
  kPointerMode = 2,
  kTransA = 3,
  kTransB = 4,
  kTransC = 5,
  kFillMode = 6,
  kEpilogue = 7,
  kBias = 8,
  kBiasBatchStride = 10,
  kMultiprocessors = 15,
  kAScales = 17,
  kBScales = 18,
  kCScale = 19,
  kDScale = 20,
  kLargestOfD = 21,
  kFastAccum = 25,
  kBiasType = 26,
  kInCounters = 29,  // These two are cuBLAS 12's.
  kOutCounters = 30,
  kAScaleMode = 31,
  kBScaleMode = 32,
  kDOutScales = 36
};

/// The values of `cublasLtMatrixLayoutAttribute_t`.
enum LayoutAttribute : int { kType, kOrder, kRows, kColumns, kLd, kBatch, kBatchStride, kPlane, kBatchMode };

enum EpilogueStep : int { kNoStep = 1, kRelu = 2, kAddBias = 4, kGelu = 32 };
enum ScaleMode : int { kOneScale = 0, kOuterVector = 3, kVector128 = 4, kBlock128x128 = 5 };
enum LayoutOrder : int { kColumnMajor, kRowMajor };
constexpr int kFullMatrix = 2;

struct Descriptor {
  GetAttribute get;
  void* handle;

  /// A library that does not know an attribute behaves as if it had its default.
  template <typename Value = std::int32_t>
  [[nodiscard]] Value read(int attribute, Value fallback = {}) const {
    Value value{};
    std::size_t written = 0;
    return get(handle, attribute, &value, sizeof value, &written) == 0 ? value : fallback;
  }
  [[nodiscard]] const void* pointer(int attribute) const { return read<const void*>(attribute); }
};

/// An operand as the product sees it: after its operation, whatever its order.
struct View {
  VendorMatrix matrix;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t batch;
  bool transposed;  ///< From column-major storage.
  bool is_plain;

  [[nodiscard]] bool has_shape(std::int64_t height, std::int64_t width, std::int64_t count) const {
    return rows == height && columns == width && batch == count;
  }
};

View view_of(const MatmulCall& call, const DescribedMatrix& matrix, bool transposes = false) {
  const Descriptor layout{call.get_layout, matrix.layout};
  const int order = layout.read(kOrder);
  return {.matrix = {matrix.data, layout.read(kType), layout.read<std::int64_t>(kLd),
                     layout.read<std::int64_t>(kBatchStride)},
          .rows = layout.read<std::int64_t>(transposes ? kColumns : kRows),
          .columns = layout.read<std::int64_t>(transposes ? kRows : kColumns),
          .batch = layout.read(kBatch),
          .transposed = transposes != (order == kRowMajor),
          .is_plain =
              order <= kRowMajor && layout.read<std::int64_t>(kPlane) == 0 && layout.read(kBatchMode) == 0};
}

/// Our block scales are 128 x 128 on the weights and 1 x 128 on the tokens.
std::optional<Scaling> scaling_of(const void* scales, int mode, ScaleMode block_mode) {
  if (mode == kOneScale) return scales != nullptr ? Scaling::tensor : Scaling::none;
  if (mode == kOuterVector) return Scaling::rowwise;
  return mode == block_mode ? std::optional(Scaling::block) : std::nullopt;
}

std::optional<Epilogue> epilogue_of(const Descriptor& description) {
  const int steps = description.read(kEpilogue);
  Epilogue epilogue{.has_bias = (steps & kAddBias) != 0,
                    .bias_batch_stride = description.read<std::int64_t>(kBiasBatchStride)};
  const int activation = steps & ~kAddBias;
  if (activation == kRelu) epilogue.activation = Activation::relu;
  if (activation == kGelu) epilogue.activation = Activation::gelu;
  const bool is_known = steps == kNoStep || steps == kAddBias || epilogue.activation != Activation::none;
  return is_known ? std::optional(epilogue) : std::nullopt;
}

const char* description_obstacle(const Descriptor& description) {
  const int sums = description.read(kComputeType);
  const int usual_scalars = sums == kSumF64 ? kF64 : (sums == kSumI32 ? kI32 : kF32);
  if (description.read(kScalarType) != usual_scalars) return "calls with 16-bit, complex or mixed scalars";
  if (description.read(kTransC) != 0 || description.read(kFillMode, kFullMatrix) != kFullMatrix)
    return "calls with a transposed or triangular C";
  const auto is_set = [&](int attribute) { return description.pointer(attribute) != nullptr; };
  if (std::ranges::any_of(std::array{kCScale, kDScale, kLargestOfD, kDOutScales}, is_set))
    return "calls that scale C or D, or find D's largest value";
  return is_set(kInCounters) || is_set(kOutCounters) ? "calls that wait on atomic counters" : nullptr;
}

/// A row-major D is the column-major product of the transposes, in the other order.
void transpose(GemmCall& gemm) {
  std::swap(gemm.m, gemm.n);
  std::swap(gemm.a, gemm.b);
  gemm.transa = 1 - std::exchange(gemm.transb, 1 - gemm.transa);
}

}  // namespace

Translation translate(const MatmulCall& call) {
  const Descriptor description{call.get_description, call.description};
  if (call.description == nullptr || call.a.layout == nullptr || call.b.layout == nullptr ||
      call.c.layout == nullptr || call.d.layout == nullptr) {
    return Obstacle{"invalid calls"};
  }
  if (const char* const obstacle = description_obstacle(description)) return Obstacle{obstacle};
  const View a = view_of(call, call.a, description.read(kTransA) != 0);
  const View b = view_of(call, call.b, description.read(kTransB) != 0);
  const View d = view_of(call, call.d);
  const View c = view_of(call, call.c);
  if (!a.is_plain || !b.is_plain || !c.is_plain || !d.is_plain || c.transposed != d.transposed)
    return Obstacle{"calls with tiled or mixed orders, or batches of pointers"};
  if (!a.has_shape(d.rows, b.rows, d.batch) || !b.has_shape(b.rows, d.columns, d.batch) ||
      !c.has_shape(d.rows, d.columns, d.batch)) {
    return Obstacle{"invalid calls"};
  }

  const void* const a_scales = description.pointer(kAScales);
  const void* const b_scales = description.pointer(kBScales);
  const auto a_scaling = scaling_of(a_scales, description.read(kAScaleMode), kBlock128x128);
  const auto b_scaling = scaling_of(b_scales, description.read(kBScaleMode), kVector128);
  if (!a_scaling || !b_scaling) return Obstacle{"calls with block scales in another layout"};
  const std::optional<Epilogue> epilogue = epilogue_of(description);
  if (!epilogue) return Obstacle{"calls with a gradient or an auxiliary output"};

  VendorCall vendors{.gemm = {.transa = a.transposed ? 1 : 0,
                              .transb = b.transposed ? 1 : 0,
                              .m = d.rows,
                              .n = d.columns,
                              .k = a.columns,
                              .alpha = call.alpha,
                              .a = a.matrix,
                              .b = b.matrix,
                              .beta = call.beta,
                              .c = c.matrix,
                              .compute_type = description.read(kComputeType),
                              .batch = d.batch,
                              .stream = call.stream,
                              .pointer_mode = description.read(kPointerMode),
                              .multiprocessors = description.read(kMultiprocessors)},
                     .d = d.matrix,
                     .epilogue = *epilogue,
                     .bias_type = description.read(kBiasType, -1),
                     .bias = description.pointer(kBias),
                     .a_scaling = *a_scaling,
                     .b_scaling = *b_scaling,
                     .a_scales = a_scales,
                     .b_scales = b_scales,
                     .fast_accum = description.read<std::int8_t>(kFastAccum) != 0};
  if (d.transposed) {
    if (epilogue->has_bias || *a_scaling != Scaling::none || *b_scaling != Scaling::none)
      return Obstacle{"row-major calls with a bias or scales"};
    transpose(vendors.gemm);
  }
  return translate(vendors);
}

}  // namespace gemmsmith::intercept
