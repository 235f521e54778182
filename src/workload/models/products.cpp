#include "workload/models/products.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/refuse.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::int64_t kVllmsVocabularyStep = 64;

/// The layers of one module that serving engines join into one product. An empty name ends a group.
constexpr auto kJoined = std::to_array<std::array<std::string_view, 3>>({{"q_proj", "k_proj", "v_proj"},
                                                                         {"query", "key", "value"},
                                                                         {"q_a_proj", "kv_a_proj_with_mqa"},
                                                                         {"gate_proj", "up_proj"},
                                                                         {"w1", "w3"},
                                                                         {"in_proj_qkv", "in_proj_z"},
                                                                         {"in_proj_b", "in_proj_a"}});

Storage storage_of(const Layer& layer, const Model& model, const Deployment& deployment) {
  const bool is_spared =
      layer.kind == LayerKind::head ||
      (deployment.caller == Caller::optimize ? layer.tied : layer.kind == LayerKind::router);
  const std::optional<Storage> asked = deployment.storage ? deployment.storage : layer.storage;
  if (!asked || (deployment.storage && is_spared) || (deployment.is_pytorch() && layer.foreign))
    return {layer.f32 && deployment.is_pytorch() ? Precision::f32 : deployment.plain_precision(model)};
  Storage storage = *asked;
  const bool is_ours = deployment.calls_us_for(layer);
  // Our layers keep tokens in 8 bits at least, and so does any layer of experts.
  if (is_ours || layer.kind == LayerKind::experts) {
    if (storage.precision == Precision::nvfp4) storage.precision = Precision::nvfp4_weight;
    if (storage.precision == Precision::mxfp4) storage.precision = Precision::mxfp4_weight;
  }
  if (!is_ours) return storage;
  storage.zero_points |= storage.precision == Precision::w4a8 && deployment.caller == Caller::optimize;
  // vLLM gives INT4's scales the tokens' type, also where it runs an f32 model in bf16.
  if (deployment.caller == Caller::vllm) storage.scale_type.reset();
  // Our layers spread a checkpoint's one scale over the channels.
  if (storage.precision == Precision::fp8_tensor &&
      (!deployment.storage || deployment.caller == Caller::vllm))
    storage.precision = Precision::fp8_rowwise;
  return storage;
}

Layer share_of(Layer layer, const Deployment& deployment) {
  std::int64_t gpus = deployment.tensor_parallel;
  if (layer.kind == LayerKind::experts) gpus = std::max<std::int64_t>(1, gpus / deployment.expert_parallel);
  std::int64_t& size = layer.split == Split::inputs ? layer.k : layer.n;
  if (layer.kind == LayerKind::head) {
    const std::int64_t step = deployment.is_vllm() ? kVllmsVocabularyStep : 1;
    size = ((size + step - 1) / step * step + gpus - 1) / gpus;
  } else if (layer.split != Split::none) {
    // With more GPUs than key-value heads, each GPU keeps a copy of one.
    if (layer.heads != 0 && gpus % layer.heads == 0 && layer.last_name() != "q_proj") gpus = layer.heads;
    const std::int64_t parts = layer.heads != 0 ? layer.heads : size;
    const std::string_view side = layer.split == Split::inputs ? "inputs" : "outputs";
    if (parts % gpus != 0) {
      refuse("{} has {} {}, which --tp {} does not divide", layer.name, parts,
             layer.heads != 0 ? "heads" : side, deployment.tensor_parallel);
    }
    size /= gpus;
  }
  return layer;
}

class Joiner {
 public:
  Joiner(const Model& model, const Deployment& deployment) : deployment_(deployment) {
    for (const Layer& layer : model.layers)
      alone_.emplace(layer.name, Product{share_of(layer, deployment), storage_of(layer, model, deployment)});
    for (const Layer& layer : model.layers) add(alone_.at(layer.name));
  }

  std::vector<Product> products;

 private:
  /// Where the residual stream's latest values are. That decides what the plugin does with the next norm.
  enum class Stream : std::uint8_t { elsewhere, in_our_result, in_two_terms };

  [[nodiscard]] bool may_join(const Product& member, const Product& first) const {
    const auto& [layer, storage, is_joined, fusion] = member;
    if (layer.k != first.layer.k || layer.calls != first.layer.calls || layer.rows != first.layer.rows ||
        layer.batch != first.layer.batch || storage != first.storage)
      return false;
    if (!deployment_.is_pytorch()) return true;
    const Scaling scaling = storage.scaling.value_or(scheme_of(storage.precision).weights.scaling);
    const int block = format_of(scaling).block_channels;
    const bool shares_a_scale = scaling == Scaling::tensor || (block > 1 && layer.n % block != 0);
    return deployment_.caller == Caller::optimize && layer.fused && layer.bias == first.layer.bias &&
           !shares_a_scale && !storage.act_order;
  }

  /// The layers that make one product with the one of this name beside `layer`. Empty if it stays apart.
  [[nodiscard]] std::vector<const Product*> joined_with(const Layer& layer, std::string_view last) const {
    const auto* const names = std::ranges::find_if(
        kJoined, [&](const auto& group) { return std::ranges::count(group, last) != 0; });
    if (names == kJoined.end()) return {};
    std::vector<const Product*> members;
    for (const std::string_view name : *names) {
      if (name.empty()) break;
      const auto member = alone_.find(layer.name.substr(0, layer.name.rfind('.') + 1).append(name));
      if (member == alone_.end()) return {};
      members.push_back(&member->second);
      if (!may_join(member->second, *members.front())) return {};
    }
    return members;
  }

  /// `optimize` fuses a half of a decoder layer whole, or not at all.
  [[nodiscard]] Fusion fusion_by_optimize(const Product& product) const {
    const Layer& layer = product.layer;
    if (!layer.fused) return {};
    const std::string_view first = layer.kind == LayerKind::attention ? "q_proj" : "gate_proj";
    return {.norm = product.is_joined,
            .swiglu = product.is_joined && layer.swiglu,
            .residual = layer.residual && !joined_with(layer, first).empty()};
  }

  /// The plugin fuses what it finds in the compiled graph. An all-reduce or the experts part a sum from its
  /// product, and the norm after it then does the sum.
  Fusion fusion_by_plugin(const Product& product, std::int64_t members) {
    const Layer& layer = product.layer;
    const bool reads_norm = layer.norm_readers == members;
    const bool has_halves = layer.swiglu && (product.is_joined || layer.last_name() == "gate_up_proj");
    const bool splits_a_block = product.storage.precision == Precision::fp8_block &&
                                layer.n / 2 % format_of(Scaling::block).block_channels != 0;
    const Fusion fusion{.norm = reads_norm && stream_ == Stream::in_our_result,
                        .swiglu = has_halves && !splits_a_block,
                        .residual = layer.residual && deployment_.tensor_parallel == 1,
                        .quantized_before = reads_norm && stream_ == Stream::in_two_terms};
    if (layer.kind == LayerKind::experts || layer.residual) {
      stream_ = fusion.residual ? Stream::in_our_result : Stream::in_two_terms;
    } else if (layer.split == Split::inputs) {
      stream_ = Stream::elsewhere;
    }
    return fusion;
  }

  void add(const Product& alone) {
    const std::vector<const Product*> members = joined_with(alone.layer, alone.layer.last_name());
    if (!members.empty() && members.front() != &alone) return;
    Product whole = alone;
    whole.is_joined = !members.empty();
    for (const Product* member : members) {
      if (member != &alone) whole.layer.n += member->layer.n;
      whole.layer.bias |= member->layer.bias;
    }
    if (deployment_.calls_us_for(whole.layer)) {
      whole.fusion = deployment_.caller == Caller::optimize
                         ? fusion_by_optimize(whole)
                         : fusion_by_plugin(whole, std::max<std::int64_t>(1, std::ssize(members)));
    }
    products.push_back(std::move(whole));
  }

  const Deployment& deployment_;
  std::map<std::string, Product> alone_;
  Stream stream_ = Stream::elsewhere;
};

}  // namespace

std::vector<Product> products_of(const Model& model, const Deployment& deployment) {
  return Joiner(model, deployment).products;
}

std::string note_on_whole_layers(const Model& model, const Deployment& deployment) {
  std::set<std::string_view> names;
  for (const Layer& layer : model.layers) {
    // No engine splits routers, or the projections into latent attention.
    const bool is_usual =
        layer.kind == LayerKind::router || is_one_of(layer.last_name(), {"q_a_proj", "kv_a_proj_with_mqa"});
    if (deployment.tensor_parallel > 1 && layer.split == Split::none && !is_usual)
      names.insert(layer.last_name());
  }
  if (names.empty()) return "";
  return fmt::format("no plan says how --tp splits {}, so each GPU has them whole", fmt::join(names, ", "));
}

}  // namespace gemmsmith::workload
