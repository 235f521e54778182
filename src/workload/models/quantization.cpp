#include "workload/models/quantization.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/utf8.hpp"
#include "io/json.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::size_t kLargestFile = std::size_t{4} << 20;

/// The members of the object that describes the scheme.
io::Fields scheme_in(const io::Fields& file) {
  io::Fields scheme;
  for (auto [name, value] : file.all()) {
    if (is_one_of(take_until(name, '.'), {"quantization_config", "compression_config", "quantization"}))
      scheme.add(name, value);
  }
  return scheme;
}

[[noreturn]] void refuse_scheme(std::string_view what) {
  throw Unsupported(fmt::format("without --dtype, {} is read through transformers", what));
}

std::optional<Precision> precision_of(const io::Fields& scheme) {
  // ModelOpt names an algorithm, and none where only the KV cache is quantised.
  if (const std::string_view algorithm = scheme.text({"quant_algo"}); !algorithm.empty()) {
    if (same_letters(algorithm, "FP8")) return Precision::fp8_tensor;
    if (same_letters(algorithm, "FP8_PER_CHANNEL_PER_TOKEN")) return Precision::fp8_rowwise;
    if (same_letters(algorithm, "FP8_BLOCK_SCALES")) return Precision::fp8_block;
    if (same_letters(algorithm, "NVFP4")) return Precision::nvfp4;
    refuse_scheme("quant_algo " + excerpt(algorithm));
  }
  const std::string_view method = scheme.text({"quant_method"});
  if (method == "fp8") {
    const std::string_view block = scheme.text({"weight_block_size"});
    if (!block.empty() && block != "[128,128]") refuse_scheme("weight_block_size " + excerpt(block));
    return block.empty() ? Precision::fp8_tensor : Precision::fp8_block;
  }
  if (method == "mxfp4") return Precision::mxfp4_weight;
  if (!method.empty()) refuse_scheme("quant_method " + excerpt(method));
  if (scheme.all().empty() || scheme.has({"kv_cache_quant_algo"})) return std::nullopt;
  refuse_scheme("a quantisation without a quant_method");
}

Quantization quantization_in(const io::Fields& file) {
  const io::Fields scheme = scheme_in(file);
  Quantization quantization{precision_of(scheme)};
  for (const char* const key :
       {"ignore", "exclude", "exclude_modules", "modules_to_not_convert", "ignored_layers"}) {
    for (const std::string& pattern : io::items_of(scheme.text({key}))) {
      if (pattern.starts_with("re:")) refuse_scheme("the regular expression " + excerpt(pattern));
      quantization.excluded.push_back(pattern);
    }
  }
  return quantization;
}

Quantization read_quantization(const std::filesystem::path& path) {
  const std::string text = read_file(path, kLargestFile);
  require_utf8(text, path.string());
  try {
    const auto members = io::flatten_json(text);
    io::Fields file;
    for (const auto& [name, value] : members) file.add(name, value);
    return quantization_in(file);
  } catch (const InputError& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

}  // namespace

Quantization Quantization::of(const io::Fields& config, const std::filesystem::path& path) {
  const io::Fields scheme = scheme_in(config);
  if (path.filename() != "config.json" || scheme.has({"quant_algo"})) return quantization_in(config);
  if (const auto modelopts = path.parent_path() / "hf_quant_config.json"; holds_data(modelopts))
    return read_quantization(modelopts);
  // These are GPTQ's and AWQ's.
  for (const char* const name : {"quantize_config.json", "quant_config.json"}) {
    if (scheme.all().empty() && holds_data(path.parent_path() / name))
      refuse_scheme(fmt::format("{}, which lies beside it,", name));
  }
  return quantization_in(config);
}

std::optional<Storage> Quantization::storage_of(const Layer& layer) const {
  const bool are_experts = layer.kind == LayerKind::experts;
  // The method mxfp4 is gpt-oss's, which takes only the experts.
  if (!precision || layer.kind == LayerKind::head || layer.kind == LayerKind::router ||
      (precision == Precision::mxfp4_weight && !are_experts))
    return std::nullopt;
  std::vector modules{layer.name};
  // Checkpoints keep each expert's layers apart, and Mixtral's have names of their own.
  if (are_experts) {
    modules = {layer.name + ".0.gate_proj",
               layer.name.substr(0, layer.name.rfind("mlp.")) + "block_sparse_moe.experts.0.w1"};
  }
  // The last two are where multimodal models keep their language model.
  for (const char* const root : {"model", "model.language_model", "language_model.model"}) {
    for (const std::string& module : modules) {
      // A pattern stands for whole parts of a name, so "mlp.gate" is not "mlp.gate_proj".
      const std::string name = fmt::format(".{}.{}.", root, module);
      const auto matches = [&](const std::string& pattern) {
        return ::fnmatch(fmt::format("*.{}.*", pattern).c_str(), name.c_str(), 0) == 0;
      };
      if (std::ranges::any_of(excluded, matches)) return std::nullopt;
    }
  }
  return Storage{*precision};
}

}  // namespace gemmsmith::workload
