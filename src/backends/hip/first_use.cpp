#include "backends/hip/first_use.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <list>
#include <random>
#include <vector>

#include "backends/cpu/quantize.hpp"
#include "backends/hip/launches.hpp"
#include "backends/normalizer.hpp"
#include "gemmsmith/error.hpp"
#include "reference/checker.hpp"

namespace gemmsmith::hip {
namespace {

using Bytes = std::vector<std::byte>;

constexpr std::size_t kTrialBytes = 4 << 20;

}  // namespace

class FirstUse::Trial {
 public:
  struct Array {
    Bytes host;
    std::byte* device;
  };

  Trial(Stream stream, void* memory) : stream_(stream), memory_(static_cast<std::byte*>(memory)) {}

  [[nodiscard]] Stream stream() const { return stream_; }

  const Array& filled(std::size_t bytes, std::byte value) { return add(Bytes(bytes, value)); }

  const Array& random(DType type, std::int64_t count, double least, double most) {
    Bytes codes(bytes_of(type, count));
    std::uniform_real_distribution<double> values(least, most);
    for (std::int64_t i = 0; i < count; ++i)
      reference::store_code(type, codes.data(), i, reference::encode(type, values(random_)));
    return add(std::move(codes));
  }

  template <typename ValueAt>
  const Array& integers(std::int64_t count, const ValueAt& value_at) {
    Bytes codes(bytes_of(DType::i32, count));
    for (std::int64_t i = 0; i < count; ++i)
      reference::store_code(DType::i32, codes.data(), i, static_cast<std::uint32_t>(value_at(i)));
    return add(std::move(codes));
  }

  /// As it now stands on the device.
  [[nodiscard]] Bytes download(const Array& array) const {
    Bytes bytes(array.host.size());
    copy(bytes.data(), array.device, bytes.size(), stream_);
    return bytes;
  }

 private:
  const Array& add(Bytes host) {
    std::byte* const device = memory_ + used_;
    used_ += stages::round_up<std::size_t>(host.size(), 256);
    if (used_ > kTrialBytes) throw Error("a kernel's first trial needs more memory than it has");
    copy(device, host.data(), host.size(), stream_);
    return arrays_.emplace_back(Array{std::move(host), device});
  }

  Stream stream_;
  std::byte* memory_;
  std::size_t used_ = 0;
  std::list<Array> arrays_;
  std::mt19937 random_;
};

namespace {

using Trial = FirstUse::Trial;

Problem resized(Problem problem, std::int64_t m, std::int64_t n, std::int64_t k) {
  problem.m = m;
  problem.n = n;
  problem.k = k;
  problem.batch = problem.grouped() ? 2 : 1;
  if (problem.routed()) {
    problem.experts.top = 2;
    problem.experts.mapped_ids = problem.experts.mapped_ids != 0 ? 2 : 0;
  }
  problem.numerics = {};
  problem.constant_weights = false;
  for (Matrix* matrix : {&problem.a, &problem.b, &problem.c, &problem.d, &problem.experts.down})
    matrix->alignment = 16;
  return with_dense_strides(problem);
}

double element(DType type, const Bytes& bytes, std::int64_t i) {
  return reference::decode(type, reference::load_code(type, bytes.data(), i));
}

std::optional<std::string> find_fault_in_element(DType type, const Bytes& results, std::int64_t i,
                                                 double exact, double relative_error) {
  const double bound = relative_error * std::abs(exact);
  const double got = element(type, results, i);
  if (got >= reference::round_to(type, exact - bound) && got <= reference::round_to(type, exact + bound))
    return std::nullopt;
  return fmt::format("element {} is {}, but should be {}", i, got, exact);
}

/// A short group and one of more than a tile, or ids of which every third names no expert.
std::int64_t entry_of_groups(const Problem& problem, std::int64_t i) {
  if (problem.routed()) return problem.experts.wide_ids ? (1 - i % 2) * (i / 2 % 3) : i % 3;
  if (problem.grouping == Grouping::row_ids) return i < 2 ? 0 : 1;
  return i == 0 ? 2 : problem.m;
}

/// Once with whole tiles, and without groups once more with K split among blocks.
std::optional<std::string> find_fault_in_product(Trial& trial, Module& module, const Device& device,
                                                 const Instance& instance, const Problem& problem) {
  const Problem plain = reference::with_plain_weights(problem);
  const auto random = [&](Operand operand, double least, double most) -> const Trial::Array& {
    const reference::Layout layout = reference::layout_of(plain, operand);
    return trial.random(layout.type, layout.extent(), least, most);
  };
  // These bring the results near 1, where activations bend and no type of D saturates.
  constexpr double kShrink = 1.0 / 64;
  // A layer has no alpha, so its tokens shrink instead, or their scales.
  const bool has_scales = problem.a_scales.kind != Scaling::none;
  const double a_size = problem.routed() && !has_scales ? kShrink : 1;
  const double scale_size = problem.routed() ? kShrink : 1;
  const Scalars scalars{.alpha = problem.d.type == DType::i32 || problem.routed() ? 1 : kShrink,
                        .beta = problem.epilogue.reads_c ? 2.0 : 0.0};
  constexpr float kDScale = 2;
  constexpr float kHiddenScale = 0.25;
  const Trial::Array& a = random(Operand::a, -4 * a_size, 4 * a_size);
  const Trial::Array& b = random(Operand::b, -4, 4);
  const Trial::Array& c = random(Operand::c, -2, 2);
  const Trial::Array& bias = random(Operand::bias, -2, 2);
  const Trial::Array& a_scales = random(Operand::a_scales, 0.5 * scale_size, 2 * scale_size);
  const Trial::Array& b_scales = random(Operand::b_scales, 0.5, 2);
  const Trial::Array& d_scale = trial.random(DType::f32, 1, kDScale, kDScale);
  const Trial::Array& groups = trial.integers(reference::layout_of(plain, Operand::groups).extent(),
                                              [&](std::int64_t i) { return entry_of_groups(problem, i); });
  const Trial::Array& router_weights = random(Operand::router_weights, 0.25, 1);
  const Trial::Array& expert_map = trial.integers(2, [](std::int64_t i) { return 1 - i; });
  const Trial::Array& down = random(Operand::down, -4, 4);
  const Trial::Array& down_scales = random(Operand::down_scales, 0.5, 2);
  const Trial::Array& down_bias = random(Operand::down_bias, -2, 2);
  const Trial::Array& hidden_scale = trial.random(DType::f32, 1, kHiddenScale, kHiddenScale);
  const Trial::Array& b_zero_points = random(Operand::b_zero_points, 6, 10);
  const Trial::Array& down_zero_points = random(Operand::down_zero_points, 6, 10);
  const reference::Inputs inputs{.a = {a.host.data()},
                                 .b = {b.host.data()},
                                 .c = {c.host.data()},
                                 .bias = {bias.host.data()},
                                 .a_scales = {a_scales.host.data()},
                                 .b_scales = {b_scales.host.data()},
                                 .groups = {groups.host.data()},
                                 .router_weights = {router_weights.host.data()},
                                 .expert_map = {expert_map.host.data()},
                                 .down = {down.host.data()},
                                 .down_scales = {down_scales.host.data()},
                                 .down_bias = {down_bias.host.data()},
                                 .b_zero_points = {b_zero_points.host.data()},
                                 .down_zero_points = {down_zero_points.host.data()},
                                 .d_scale = kDScale,
                                 .hidden_scale = kHiddenScale,
                                 .scalars = scalars};
  const reference::Checker checker(problem, inputs, DeviceKind::hip, INT32_MAX);

  Operands operands{.a = a.device,
                    .b = b.device,
                    .c = c.device,
                    .bias = bias.device,
                    .a_scales = a_scales.device,
                    .b_scales = b_scales.device,
                    .d_scale = reinterpret_cast<const float*>(d_scale.device),
                    .groups = groups.device,
                    .router_weights = router_weights.device,
                    .expert_map = reinterpret_cast<const std::int32_t*>(expert_map.device),
                    .down = down.device,
                    .down_scales = down_scales.device,
                    .down_bias = down_bias.device,
                    .hidden_scale = reinterpret_cast<const float*>(hidden_scale.device),
                    .b_zero_points = reinterpret_cast<const std::uint8_t*>(b_zero_points.device),
                    .down_zero_points = reinterpret_cast<const std::uint8_t*>(down_zero_points.device)};
  const auto packed = [&](const Problem& product, const Trial::Array& weights) {
    std::byte* const result = trial.filled(packed_bytes(product), {}).device;
    launch_pack(module, product, weights.device, result, trial.stream());
    return result;
  };
  if (problem.b.order == Order::packed) {
    operands.b = packed(plain, b);
    if (problem.routed()) operands.down = packed(down_product(plain), down);
  }
  for (int split_k = 1; split_k <= (problem.grouped() ? 1 : 2); ++split_k) {
    const auto launcher = make_launcher(module, problem, {.instance = instance, .split_k = split_k}, device);
    const Trial::Array& d =
        trial.filled(reference::layout_of(plain, Operand::d).bytes(), reference::poison_of(problem.d.type));
    operands.d = d.device;
    launcher->launch(operands, scalars, trial.filled(launcher->workspace_bytes(), {}).device, trial.stream());
    if (auto fault = checker.find_fault(trial.download(d).data())) return fault;
  }
  return std::nullopt;
}

}  // namespace

void FirstUse::approve(const std::string& what, const std::function<Fault(Trial&)>& find_fault) {
  const std::scoped_lock lock(mutex_);
  auto verdict = verdicts_.find(what);
  if (verdict == verdicts_.end()) {
    const DeviceGuard guard(device_.index);
    const RelaxedCapture relaxed;
    if (!stream_) stream_ = make_stream();
    if (!memory_) memory_ = allocate(kTrialBytes);
    Trial trial(stream_.get(), memory_.get());
    verdict = verdicts_.emplace(what, find_fault(trial)).first;
  }
  if (!verdict->second) return;
  throw Error(fmt::format(
      "the kernel {} failed its first check on {} ({}) and will not be used: {}. Please report this with the "
      "output of `gemmsmith devices --self-test --device {}`",
      what, device_.name, device_.arch, *verdict->second, id_of(device_)));
}

void FirstUse::approve_product(const Instance& instance, const Problem& problem) {
  // More than a tile each way, and K ends inside a step.
  const Problem small = resized(problem, instance.m + 3, instance.n + 16, 3 * instance.step_length() + 10);
  approve(fmt::format("{} for {}", symbol_of(instance), to_string(small)),
          [&](Trial& trial) { return find_fault_in_product(trial, module_, device_, instance, small); });
}

void FirstUse::approve_packing(const Problem& problem) {
  const Problem small = resized(problem, 1, 6, 300);
  approve(fmt::format("copy_lines for {} {}", name_of(small.b.order), name_of(small.b.type)),
          [&](Trial& trial) {
            const Trial::Array& plain = trial.random(small.b.type, small.n * small.k, -6, 6);
            const Trial::Array& packed = trial.filled(packed_bytes(small), {});
            const Trial::Array& again = trial.filled(plain.host.size(), {});
            launch_pack(module_, small, plain.device, packed.device, trial.stream());
            launch_unpack(module_, small, packed.device, again.device, trial.stream());
            return trial.download(again) == plain.host ? Fault()
                                                       : "packed weights do not unpack to what they were";
          });
}

void FirstUse::approve_silu_and_mul(DType type) {
  approve(fmt::format("silu_and_mul for {}", name_of(type)), [&](Trial& trial) -> Fault {
    constexpr std::int64_t kColumns = 300;
    constexpr double kRelativeError = 0x1p-18;
    const Trial::Array& in = trial.random(type, 2 * kColumns, -4, 4);
    const Trial::Array& out = trial.filled(bytes_of(type, kColumns), reference::poison_of(type));
    launch_silu_and_mul(module_, type, 1, kColumns, in.device, 2 * kColumns, out.device, kColumns,
                        trial.stream());
    const Bytes results = trial.download(out);
    for (std::int64_t i = 0; i < kColumns; ++i) {
      const double gate = element(type, in.host, i);
      const double exact = gate / (1 + std::exp(-gate)) * element(type, in.host, kColumns + i);
      if (Fault fault = find_fault_in_element(type, results, i, exact, kRelativeError)) return fault;
    }
    return std::nullopt;
  });
}

void FirstUse::approve_normalizer(const Normalizer& normalizer) {
  const DType type = normalizer.values.type;
  const DType gain_type = normalizer.gain.type;
  approve(fmt::format("normalize for {} with a gain of {}", name_of(type), name_of(gain_type)),
          [&](Trial& trial) -> Fault {
            constexpr std::int64_t kRows = 2;
            constexpr std::int64_t kColumns = 300;
            constexpr double kRelativeError = 0x1p-18;
            const Trial::Array& in = trial.random(type, kRows * kColumns, -4, 4);
            const Trial::Array& residual = trial.random(type, kRows * kColumns, -4, 4);
            const Trial::Array& gain = trial.random(gain_type, kColumns, -2, 2);
            const Trial::Array& out = trial.filled(in.host.size(), reference::poison_of(type));
            launch_normalize(module_,
                             {.values = {in.device, type, kColumns, 1},
                              .residual = {residual.device, type, kColumns, 1},
                              .sum = residual.device,
                              .gain = {gain.device, gain_type},
                              .out = {out.device, type, kRows, kColumns, kColumns}},
                             trial.stream());
            const Bytes results = trial.download(out);
            const auto sum = [&](std::int64_t i) {
              return reference::round_to(
                  type, static_cast<float>(element(type, in.host, i) + element(type, residual.host, i)));
            };
            std::array<double, kRows> squares{};
            for (std::int64_t i = 0; i < kRows * kColumns; ++i) squares.at(i / kColumns) += sum(i) * sum(i);
            for (std::int64_t i = 0; i < kRows * kColumns; ++i) {
              const double exact = sum(i) / std::sqrt(squares.at(i / kColumns) / kColumns) *
                                   element(gain_type, gain.host, i % kColumns);
              if (Fault fault = find_fault_in_element(type, results, i, exact, kRelativeError)) return fault;
            }
            return std::nullopt;
          });
}

void FirstUse::approve_quantizer(const Quantizer& quantizer) {
  const DType from = quantizer.values.type;
  const bool has_tensor_scale = quantizer.tensor_scale != nullptr;
  const std::string what = fmt::format(
      "quantize for {} to {} with {} scales{}{}{}", name_of(from), name_of(quantizer.type),
      name_of(quantizer.kind),
      is_16bit(quantizer.scale_type) ? " of " + std::string(name_of(quantizer.scale_type)) : "",
      has_tensor_scale ? " and one for the tensor" : "", quantizer.has_zero_points ? " and zero points" : "");
  approve(what, [&](Trial& trial) {
    constexpr std::int64_t kLines = 5;
    constexpr std::int64_t kLength = 300;
    const std::int64_t block_k = varies_along_k(quantizer.kind) ? quantizer.block_k : kLength;
    // The tensor's scale, then the others, the zero points and the codes.
    constexpr std::size_t kScaleBytes = 1024;
    const Trial::Array& values = trial.random(from, kLines * kLength, -100, 100);
    const Trial::Array& out = trial.filled(kScaleBytes + kLines * kLength, {});
    const auto small = [&](const std::byte* in, std::byte* to) {
      return Quantizer{.values = {in, from, kLength, 1},
                       .lines = kLines,
                       .k = kLength,
                       .block_lines = quantizer.block_lines,
                       .block_k = block_k,
                       .blocks_along_k = stages::ceil_div(kLength, block_k),
                       .kind = quantizer.kind,
                       .type = quantizer.type,
                       .codes = reinterpret_cast<std::uint8_t*>(to + kScaleBytes),
                       .line_stride = kLength,
                       .k_stride = 1,
                       .scales = to + sizeof(float),
                       .scale_line_stride = 1,
                       .scale_k_stride = kLines,
                       .scale_type = quantizer.scale_type,
                       .has_zero_points = quantizer.has_zero_points,
                       .zero_points = reinterpret_cast<std::uint8_t*>(to + kScaleBytes / 2),
                       .tensor_scale = has_tensor_scale ? reinterpret_cast<float*>(to) : nullptr};
    };
    launch_quantize(module_, small(values.device, out.device), trial.stream());
    Bytes expected = out.host;
    cpu::quantize(small(values.host.data(), expected.data()), 1);
    return trial.download(out) == expected ? Fault() : "its codes or scales differ from the CPU's";
  });
}

}  // namespace gemmsmith::hip
