#include "workload/models/calls.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "gemmsmith/pack.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

constexpr auto kCallers = std::to_array<std::string_view>({"", "cublas", "transformers", "optimize", "vllm"});
constexpr std::int64_t kVllmsVocabularyStep = 64;

/// The layers of one module that serving engines join into one product.
const std::vector<std::vector<std::string_view>> kJoined = {{"q_proj", "k_proj", "v_proj"},
                                                            {"query", "key", "value"},
                                                            {"q_a_proj", "kv_a_proj_with_mqa"},
                                                            {"gate_proj", "up_proj"},
                                                            {"in_proj_qkv", "in_proj_z"},
                                                            {"in_proj_b", "in_proj_a"},
                                                            {"w1", "w3"}};

std::string_view last_of(std::string_view name) { return name.substr(name.rfind('.') + 1); }
std::string sibling_of(const Layer& layer, std::string_view last) {
  return layer.name.substr(0, layer.name.rfind('.') + 1).append(last);
}

bool is_quantized(const Storage& storage) { return storage.precision > Precision::bf16; }

/// What a product does beside multiplying.
struct Fusion {
  bool norm = false;
  bool swiglu = false;
  bool residual = false;
};

class Pass {
 public:
  Pass(const Model& model, const Deployment& deployment, std::int64_t tokens)
      : deployment_(deployment),
        caller_(deployment.caller),
        tokens_(tokens),
        plain_(deployment.storage && !is_quantized(*deployment.storage) ? deployment.storage->precision
                                                                        : model.precision) {
    for (const Layer& layer : model.layers) layers_.emplace(layer.name, share_of(layer));
    for (const Layer& layer : model.layers) add(layers_.at(layer.name));
  }

  std::vector<LayerCall> calls;

 private:
  [[nodiscard]] bool is_pytorchs() const {
    return caller_ == Caller::transformers || caller_ == Caller::optimize;
  }

  /// Whether the layer goes through gemmsmith's own functions.
  [[nodiscard]] bool is_ours(const Layer& layer) const {
    return caller_ == Caller::vllm || (caller_ == Caller::optimize && !layer.foreign);
  }

  [[nodiscard]] Storage storage_of(const Layer& layer) const {
    const bool is_spared = layer.kind == LayerKind::head ||
                           (caller_ == Caller::optimize ? layer.tied : layer.kind == LayerKind::router);
    const std::optional<Storage> given = deployment_.storage;
    if ((given ? is_spared : !layer.storage) || (is_pytorchs() && layer.foreign))
      return {layer.f32 && is_pytorchs() ? Precision::f32 : plain_};
    Storage storage = given ? *given : *layer.storage;
    if (!is_ours(layer)) return storage;
    // Our layers keep tokens in 8 bits at least, and spread a checkpoint's one scale over the channels.
    if (storage.precision == Precision::nvfp4) storage.precision = Precision::nvfp4_weight;
    if (storage.precision == Precision::mxfp4) storage.precision = Precision::mxfp4_weight;
    if (storage.precision == Precision::fp8_tensor && !given) storage.precision = Precision::fp8_rowwise;
    return storage;
  }

  [[nodiscard]] Layer share_of(Layer layer) const {
    layer.storage = storage_of(layer);
    std::int64_t gpus = deployment_.tensor_parallel;
    if (layer.kind == LayerKind::experts)
      gpus = std::max<std::int64_t>(1, gpus / deployment_.expert_parallel);
    std::int64_t& size = layer.split == Split::inputs ? layer.k : layer.n;
    if (layer.kind == LayerKind::head) {
      const std::int64_t step =
          caller_ == Caller::vllm || caller_ == Caller::cublas ? kVllmsVocabularyStep : 1;
      size = ((size + step - 1) / step * step + gpus - 1) / gpus;
    } else if (layer.split != Split::none) {
      // With more GPUs than key-value heads, each GPU keeps a copy of one.
      if (layer.heads != 0 && gpus % layer.heads == 0 && last_of(layer.name) != "q_proj") gpus = layer.heads;
      const std::int64_t parts = layer.heads != 0 ? layer.heads : size;
      const std::string_view what = layer.split == Split::inputs ? "inputs" : "outputs";
      if (parts % gpus != 0) {
        refuse("{} has {} {}, which --tp {} does not divide", layer.name, parts,
               layer.heads != 0 ? "heads" : what, deployment_.tensor_parallel);
      }
      size /= gpus;
    }
    return layer;
  }

  [[nodiscard]] bool may_join(const Layer& layer, const Layer& first) const {
    const Storage storage = layer.storage.value_or(Storage{});
    if (layer.k != first.k || layer.calls != first.calls || layer.rows != first.rows ||
        layer.batch != first.batch || layer.storage != first.storage)
      return false;
    if (!is_pytorchs()) return true;
    const Scaling scaling = storage.scaling.value_or(scheme_of(storage.precision).weights.scaling);
    const int block = format_of(scaling).block_channels;
    const bool shares_a_scale = scaling == Scaling::tensor || (block > 1 && layer.n % block != 0);
    return caller_ == Caller::optimize && layer.fused && layer.bias == first.bias && !shares_a_scale &&
           !storage.act_order;
  }

  /// The layers that make one product with the named one, which is among them. Empty if it stays apart.
  [[nodiscard]] std::vector<const Layer*> joined_with(const Layer& layer, std::string_view last) const {
    const auto names = std::ranges::find_if(
        kJoined, [&](const auto& group) { return std::ranges::count(group, last) != 0; });
    if (names == kJoined.end()) return {};
    std::vector<const Layer*> members;
    for (const std::string_view name : *names) {
      const auto member = layers_.find(sibling_of(layer, name));
      if (member == layers_.end()) return {};
      members.push_back(&member->second);
      if (!may_join(member->second, *members.front())) return {};
    }
    return members;
  }

  void add(const Layer& layer) {
    if (layer.kind == LayerKind::experts) return add_experts(layer);
    const std::string_view last = last_of(layer.name);
    const std::vector<const Layer*> members = joined_with(layer, last);
    if (!members.empty() && members.front() != &layer) return;
    Layer whole = layer;
    for (const Layer* member : members) {
      if (member != &layer) whole.n += member->n;
      whole.bias |= member->bias;
    }
    Fusion fusion;
    if (layer.fused && is_ours(layer)) {
      fusion.norm = !members.empty();
      fusion.swiglu = fusion.norm && last == "gate_proj";
      fusion.residual = is_one_of(last, {"o_proj", "down_proj"}) &&
                        !joined_with(layer, last == "o_proj" ? "q_proj" : "gate_proj").empty();
    }
    calls.push_back({layer.kind, product_of(whole, fusion), layer.calls});
  }

  /// Gives the problem the model's type wherever that shows, and the layer's own scales.
  [[nodiscard]] Problem typed(Problem problem, const Layer& layer) const {
    const Storage storage = layer.storage.value_or(Storage{});
    const DType own = scheme_of(plain_).result;
    // Without a caller, a type that was given keeps its usual result.
    const bool follows_model = is_ours(layer) || (own == DType::f16 && !deployment_.storage);
    if (is_quantized(storage) && follows_model) {
      problem.c.type = problem.d.type = own;
      if (problem.prologue.quantizes()) problem.a.type = own;
      if (problem.weight_only() && own == DType::f16) problem.a.type = own;
      if (problem.b_scales.type == ScaleType::bf16 && own == DType::f16)
        problem.b_scales.type = ScaleType::f16;
    }
    problem.b_scales.kind = storage.scaling.value_or(problem.b_scales.kind);
    problem.b_scales.type = storage.scale_type.value_or(problem.b_scales.type);
    problem.b_scales.has_zero_points = storage.zero_points;
    problem.epilogue.has_bias = layer.bias;
    if (layer.bias) problem.epilogue.bias_type = problem.d.type;
    return problem;
  }

  /// Lays the weights out as our layers hold them.
  [[nodiscard]] Problem held_by_us(Problem problem) const {
    problem.constant_weights = problem.prologue.quantizes();
    const bool is_packed = problem.weight_only() || (caller_ == Caller::vllm && !problem.constant_weights);
    return is_packed ? with_packed_weights(problem) : problem;
  }

  [[nodiscard]] Problem product_of(const Layer& layer, const Fusion& fusion) const {
    const Order order = layer.transposed && is_pytorchs() ? Order::row_major : Order::col_major;
    Problem problem = make_problem(saturating_fma(tokens_, layer.rows), layer.n, layer.k,
                                   layer.storage.value_or(Storage{}).precision, order);
    problem.batch = layer.batch;
    if (is_ours(layer) && problem.a_scales.kind != Scaling::none)
      problem = with_quantizing_prologue(problem, problem.d.type);
    problem = typed(problem, layer);
    // Where the tokens are rounded for the weights' sake, the norm runs before that, by itself.
    problem.prologue.normalizes = fusion.norm && problem.a.type == problem.d.type;
    if (problem.prologue.normalizes) problem.prologue.gain_type = problem.d.type;
    if (fusion.swiglu) problem.epilogue.activation = Activation::swiglu;
    problem.epilogue.reads_c = fusion.residual;
    return with_dense_strides(is_ours(layer) ? held_by_us(problem) : problem);
  }

  void add_experts(const Layer& layer) {
    const auto& [experts, top, activation, interleaved, weight_on_input] = layer.routed;
    const std::int64_t gpus = deployment_.expert_parallel;
    if (experts % gpus != 0)
      refuse("{} has {} experts, which --ep {} does not divide", layer.name, experts, gpus);
    const Precision precision = layer.storage.value_or(Storage{}).precision;
    Problem problem =
        typed(make_experts(tokens_, {experts / gpus, top, layer.k, layer.n}, precision, activation), layer);
    if (problem.weight_only()) problem.c.type = problem.d.type = problem.a.type;
    problem.experts.down_scales = problem.b_scales;
    problem.experts.mapped_ids = gpus > 1 ? experts : 0;
    problem.experts.has_down_bias = layer.bias;
    problem.experts.interleaved = interleaved;
    problem.experts.weight_on_input = weight_on_input;
    if (is_ours(layer)) {
      problem = held_by_us(problem);
    } else if (is_4bit(problem.b.type)) {
      // Models keep 4-bit experts packed.
      problem = with_packed_weights(problem);
    }
    const bool is_served = is_ours(layer) || caller_ == Caller::any;
    calls.push_back({layer.kind, with_dense_strides(problem), layer.calls,
                     is_served ? "" : "the program runs its experts on kernels of its own"});
  }

  const Deployment& deployment_;
  Caller caller_;
  std::int64_t tokens_;
  Precision plain_;
  std::map<std::string, Layer> layers_;  ///< One GPU's share of each, in the storage that it runs in.
};

}  // namespace

Caller parse_caller(std::string_view name) {
  const auto* const found = std::ranges::find(kCallers, to_lower(name));
  if (found == kCallers.end())
    refuse("--for is {}, but must be vllm, optimize, cublas or transformers", excerpt(name));
  return static_cast<Caller>(found - kCallers.begin());
}

std::string_view name_of(Caller caller) { return kCallers.at(static_cast<std::size_t>(caller)); }

Storage parse_storage(std::string_view name) {
  for (const auto& [known, scaling] : {std::pair{"int4", Scaling::group128},
                                       {"int4_g64", Scaling::group64},
                                       {"int4_g32", Scaling::group32}}) {
    if (same_letters(name, known))
      return {.precision = Precision::int4_weight, .scaling = scaling, .zero_points = true};
  }
  return {parse_precision(name)};
}

std::vector<std::int64_t> serving_tokens() {
  std::vector<std::int64_t> tokens;
  for (std::int64_t m = 1; m <= 16384; m += m < 8 || m >= 512 ? m : m < 256 ? 8 : 16) tokens.push_back(m);
  return tokens;
}

std::vector<LayerCall> calls_of(const Model& model, const Deployment& deployment, std::int64_t tokens) {
  return Pass(model, deployment, tokens).calls;
}

std::string note_on_whole_layers(const Model& model, const Deployment& deployment) {
  std::set<std::string_view> names;
  for (const Layer& layer : model.layers) {
    // No engine splits routers, or the projections into latent attention.
    const bool is_usual =
        layer.kind == LayerKind::router || is_one_of(last_of(layer.name), {"q_a_proj", "kv_a_proj_with_mqa"});
    if (deployment.tensor_parallel > 1 && layer.split == Split::none && !is_usual)
      names.insert(last_of(layer.name));
  }
  if (names.empty()) return "";
  return fmt::format("no plan says how --tp splits {}, so each GPU has them whole", fmt::join(names, ", "));
}

}  // namespace gemmsmith::workload
