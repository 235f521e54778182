#include "workload/torch_operator.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "io/text.hpp"
#include "io/yaml.hpp"
#include "workload/blas_call.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::workload {
namespace {

struct Argument {
  std::string type;
  std::string value;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;

  [[nodiscard]] bool is_scalar() const { return type == "Scalar"; }
  [[nodiscard]] bool is_tensor() const { return !type.empty() && !is_scalar(); }
  [[nodiscard]] std::int64_t elements() const {
    std::int64_t count = 1;
    for (const std::int64_t size : sizes) count = saturating_fma(count, size);
    return count;
  }
};

using Arguments = std::span<const Argument>;

/// JSON's lists and Python's are both YAML.
std::vector<io::YamlNode> items_in(std::string_view list) {
  std::vector<io::YamlNode> items;
  io::parse_yaml(list, [&](io::YamlNode item, bool is_item) {
    if (!is_item) refuse("{} is not a list", excerpt(list));
    items.push_back(std::move(item));
  });
  return items;
}

std::vector<std::int64_t> numbers_in(const io::YamlNode& list) {
  std::vector<std::int64_t> numbers;
  for (const io::YamlNode& item : list.children) {
    numbers.push_back(to_integer<std::int64_t>(item.text).value_or(-1));
    if (numbers.back() < 0) refuse("a size or stride is {}, but must be a whole number", excerpt(item.text));
  }
  return numbers;
}

std::vector<Argument> arguments_of(const TorchOperator& recorded) {
  const auto types = items_in(recorded.types), values = items_in(recorded.values);
  const auto sizes = items_in(recorded.sizes), strides = items_in(recorded.strides);
  if (types.size() != sizes.size()) refuse("there are {} shapes, but {} types", sizes.size(), types.size());
  std::vector<Argument> arguments;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    Argument& argument = arguments.emplace_back(
        Argument{types[i].text, i < values.size() ? values[i].text : "", numbers_in(sizes[i]), {}});
    if (i >= strides.size()) continue;
    argument.strides = numbers_in(strides[i]);
    if (argument.strides.size() != argument.sizes.size())
      throw Unsupported("sparse tensors are not supported");
  }
  return arguments;
}

/// Older versions of an operator have fewer arguments.
const Argument& at(Arguments arguments, std::size_t index) {
  static const Argument absent;
  return index < arguments.size() ? arguments[index] : absent;
}

DType type_of(const Argument& tensor) {
  std::string_view name = tensor.type;
  if (name == "signed char") return DType::i8;
  if (name == "int") return DType::i32;
  if (name.starts_with("c10::")) name.remove_prefix(5);
  try {
    return parse_type_name("the type", name);
  } catch (const InputError&) {
    throw Unsupported(fmt::format("products of the type {} are not supported", excerpt(tensor.type)));
  }
}

/// The profiler records an `out_dtype` as its number in c10::ScalarType.
DType type_numbered(const Argument& scalar, DType fallback) {
  constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({{"5", DType::f16},
                                                                             {"6", DType::f32},
                                                                             {"7", DType::f64},
                                                                             {"15", DType::bf16},
                                                                             {"23", DType::e5m2},
                                                                             {"24", DType::e4m3},
                                                                             {"25", DType::e5m2_fnuz},
                                                                             {"26", DType::e4m3_fnuz}});
  if (!scalar.is_scalar() || scalar.value.empty()) return fallback;
  for (const auto& [number, type] : kTypes) {
    if (scalar.value == number) return type;
  }
  throw Unsupported(
      fmt::format("results of PyTorch's type number {} are not supported", excerpt(scalar.value)));
}

/// BLAS sees a row-major matrix as its transpose, so only a column-major one counts as transposed. PyTorch
/// makes a dense copy of one that is neither.
BlasMatrix matrix_of(const Argument& tensor) {
  BlasMatrix matrix{.type = type_of(tensor)};
  const std::size_t rank = tensor.strides.size();
  if (rank < 2) return matrix;
  const std::int64_t rows = tensor.sizes[rank - 2], columns = tensor.sizes[rank - 1];
  const std::int64_t down = tensor.strides[rank - 2], across = tensor.strides[rank - 1];
  const bool by_rows = (across == 1 || columns == 1) && (down >= columns || rows == 1);
  matrix.transposed = !by_rows && (down == 1 || rows == 1) && across >= rows;
  if (!by_rows && !matrix.transposed) return matrix;
  const std::int64_t in_an_element = matrix.type == DType::e2m1 ? 2 : 1;
  matrix.ld = saturating_fma(in_an_element, by_rows ? down : across);
  if (rank == 3) matrix.batch_stride = saturating_fma(in_an_element, tensor.strides[0]);
  return matrix;
}

/// x is [M, K] and the weights are [K, N], or both have a batch in front.
BlasCall product_of(const Argument& x, const Argument& weights) {
  const std::size_t rank = x.sizes.size();
  if (rank < 2 || rank > 3 || weights.sizes.size() != rank || x.sizes[rank - 1] != weights.sizes[rank - 2])
    refuse("the operands' shapes do not form a product");
  BlasCall call{.m = weights.sizes[rank - 1],
                .n = x.sizes[rank - 2],
                .k = x.sizes[rank - 1],
                .batch = rank == 3 ? x.sizes[0] : 1,
                .a = matrix_of(weights),
                .b = matrix_of(x)};
  if (weights.strides.empty()) call.a.transposed = true;
  if (call.b.type == DType::e2m1) call.k = saturating_fma(2, call.k);
  call.d.type = call.b.type == DType::i8 ? DType::i32 : call.b.type;
  return call;
}

void add_bias(BlasCall& call, const Argument& bias) {
  if (bias.is_tensor()) call.epilogue = {.has_bias = true, .bias_type = type_of(bias)};
}

/// An `out` argument comes last, behind those that the operator always has.
void take_out(BlasCall& call, Arguments arguments, std::size_t inputs) {
  if (arguments.size() > inputs && arguments.back().is_tensor()) call.d = matrix_of(arguments.back());
}

/// Which elements share a scale is told by the number of scales.
void take_scales(BlasCall& call, const Argument& of_x, const Argument& of_weights) {
  const auto blocks = [](std::int64_t size) { return saturating_fma(1, size, 127) / 128; };
  const auto scaling_of = [&](const Argument& scales, std::int64_t rows) {
    if (contains(scales.type, "e8m0")) return Scaling::mx;
    if (contains(scales.type, "e4m3")) return Scaling::nv;
    if (scales.elements() == 1) return Scaling::tensor;
    if (scales.elements() == rows) return Scaling::rowwise;
    throw Unsupported("scales for other blocks than 1 x 128 tokens and 128 x 128 weights are not supported");
  };
  if (of_x.type == "float" && call.k > 128 && of_x.elements() == saturating_fma(call.n, blocks(call.k)) &&
      of_weights.elements() == saturating_fma(blocks(call.m), blocks(call.k))) {
    call.a.scaling = call.b.scaling = Scaling::block;
    return;
  }
  call.a.scaling = scaling_of(of_weights, call.m);
  call.b.scaling = scaling_of(of_x, call.n);
  if (call.n == 1 && call.a.scaling == Scaling::rowwise) call.b.scaling = Scaling::rowwise;
}

/// The arguments are (x, weights, [out_dtype], [out]).
BlasCall read_mm(Arguments arguments) {
  BlasCall call = product_of(at(arguments, 0), at(arguments, 1));
  call.d.type = type_numbered(at(arguments, 2), call.d.type);
  take_out(call, arguments, 2);
  return call;
}

/// PyTorch fuses a vector as a bias. It copies any other addend into the result, which BLAS then adds to.
BlasCall sum_of(Arguments arguments, const Argument& beta_argument) {
  BlasCall call = product_of(at(arguments, 1), at(arguments, 2));
  const double beta = to_real(beta_argument.value).value_or(1);
  if (beta == 1 && arguments[0].sizes == std::vector{call.m} && arguments[1].sizes.size() == 2) {
    add_bias(call, arguments[0]);
  } else {
    call.epilogue.reads_c = beta != 0;
  }
  take_out(call, arguments, 3);
  return call;
}

/// The arguments are (addend, x, weights, [out_dtype], beta, alpha, [out]).
BlasCall read_addmm(Arguments arguments) {
  const bool names_a_type = at(arguments, 5).is_scalar();
  BlasCall call = sum_of(arguments, at(arguments, names_a_type ? 4 : 3));
  if (names_a_type) call.d.type = type_numbered(arguments[3], call.d.type);
  return call;
}

BlasCall read_addmm_in_place(Arguments arguments) {
  BlasCall call = read_addmm(arguments);
  call.d = matrix_of(arguments[0]);
  return call;
}

/// The arguments are (addend, x, weights, beta, alpha, use_gelu, [out]).
BlasCall read_addmm_activation(Arguments arguments) {
  BlasCall call = sum_of(arguments, at(arguments, 3));
  call.epilogue.activation = at(arguments, 5).value == "True" ? Activation::gelu : Activation::relu;
  return call;
}

/// The arguments are (x, weights, their two scales, bias, scale_result, out_dtype, use_fast_accum, [out]).
BlasCall read_scaled_mm(Arguments arguments) {
  BlasCall call = product_of(at(arguments, 0), at(arguments, 1));
  if (!at(arguments, 7).is_scalar()) throw Unsupported("the _scaled_mm of PyTorch before 2.5 is not read");
  take_scales(call, arguments[2], arguments[3]);
  add_bias(call, arguments[4]);
  call.epilogue.scales_d = arguments[5].is_tensor();
  call.d.type = type_numbered(arguments[6], call.d.type);
  call.numerics.fast_accum = arguments[7].value == "True";
  take_out(call, arguments, 8);
  return call;
}

/// The arguments are (out, x, weights, their two scales, bias).
BlasCall read_cutlass_scaled_mm(Arguments arguments) {
  BlasCall call = product_of(at(arguments, 1), at(arguments, 2));
  take_scales(call, at(arguments, 3), at(arguments, 4));
  add_bias(call, at(arguments, 5));
  call.d = matrix_of(arguments[0]);
  return call;
}

/// The arguments are (x [..., K], weights [N, K], bias, [out_dtype]).
BlasCall read_linear(Arguments arguments) {
  Argument x = at(arguments, 0), weights = at(arguments, 1);
  if (x.sizes.size() > 2 && x.sizes.back() > 0) {
    x.sizes = {x.elements() / x.sizes.back(), x.sizes.back()};
    x.strides.clear();
  }
  std::ranges::reverse(weights.sizes);
  std::ranges::reverse(weights.strides);
  BlasCall call = product_of(x, weights);
  if (bits_of(call.b.type) <= 8) throw Unsupported("8-bit products through a 16-bit operator are not read");
  add_bias(call, at(arguments, 2));
  call.d.type = type_numbered(at(arguments, 3), call.d.type);
  return call;
}

struct KnownOperator {
  std::string_view name;
  BlasCall (*read)(Arguments);
};

constexpr auto kKnownOperators = std::to_array<KnownOperator>({
    {"aten::mm", read_mm},
    {"aten::bmm", read_mm},
    {"aten::_int_mm", read_mm},
    {"aten::addmm", read_addmm},
    {"aten::baddbmm", read_addmm},
    {"aten::addmm_", read_addmm_in_place},
    {"aten::baddbmm_", read_addmm_in_place},
    {"aten::_addmm_activation", read_addmm_activation},
    {"aten::_scaled_mm", read_scaled_mm},
    {"_C::cutlass_scaled_mm", read_cutlass_scaled_mm},
    {"vllm::rocm_unquantized_gemm", read_linear},
    {"aiter::gemm_a16w16", read_linear},
});

const KnownOperator* find_known(std::string_view name) {
  const auto* const found = std::ranges::find(kKnownOperators, name, &KnownOperator::name);
  return found != kKnownOperators.end() ? found : nullptr;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> words) {
  while (!name.empty()) {
    if (is_one_of(take_until(name, '_'), words)) return true;
  }
  return false;
}

}  // namespace

// Engines add operators all the time, so those that we cannot read are known by the words in their names.
OperatorRole role_of(std::string_view name) {
  if (find_known(name) != nullptr) return OperatorRole::product;
  // Names without a namespace are autograd's nodes and Inductor's kernels, of which only templates multiply.
  const std::size_t colons = name.find("::");
  if (colons == std::string_view::npos ? !name.starts_with("triton_tem_") : name.starts_with("autograd::"))
    return OperatorRole::other;
  const std::string_view own = colons == std::string_view::npos ? name : name.substr(colons + 2);
  const bool multiplies = has_word(own, {"mm", "bmm", "addmm", "addbmm", "baddbmm", "mv", "addmv", "matmul",
                                         "gemm", "wvSplitK", "wvSplitKQ", "LLMM1"}) ||
                          (has_word(own, {"linear"}) && !has_word(own, {"attention", "attn"}));
  if (multiplies && has_word(own, {"grouped", "moe"})) return OperatorRole::grouped;
  if (has_word(own, {"experts", "fmoe"}) ||
      (has_word(own, {"moe"}) && has_word(own, {"forward", "fused", "stage1", "stage2"}) &&
       !has_word(own, {"gate", "topk"}))) {
    return OperatorRole::experts;
  }
  if (!multiplies) return OperatorRole::other;
  const bool passes_on = !name.starts_with("aten::") || is_one_of(own, {"linear", "matmul", "linalg_matmul"});
  return passes_on ? OperatorRole::wrapper : OperatorRole::product;
}

Call parse_torch_operator(const TorchOperator& recorded) {
  const OperatorRole role = role_of(recorded.name);
  if (role == OperatorRole::grouped || role == OperatorRole::experts)
    throw Unsupported(fmt::format("grouped GEMMs ({}) are not read from traces", excerpt(recorded.name)));
  if (recorded.sizes.empty()) throw Unsupported("no shapes were recorded; profile with record_shapes=True");
  const KnownOperator* known = find_known(recorded.name);
  if (known == nullptr) throw Unsupported(fmt::format("the operator {} is not read", excerpt(recorded.name)));
  BlasCall call = known->read(arguments_of(recorded));
  call.c = call.d;
  return {.problem = to_problem(with_column_major_result(call))};
}

}  // namespace gemmsmith::workload
