#include "workload/vllm_config.hpp"

#include <algorithm>
#include <set>

#include "core/refuse.hpp"
#include "io/json.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

/// A kernel's knobs lie right below its M. Configs that nest deeper are those of other operations.
std::set<std::int64_t> tokens_in(std::string_view json) {
  std::set<std::int64_t> tokens;
  for (const auto& [name, value] : io::flatten_json(json)) {
    std::string_view knob = name;
    const auto m = to_integer<std::int64_t>(take_until(knob, '.'));
    if (m && !knob.empty() && !contains(knob, ".")) tokens.insert(*m);
  }
  return tokens;
}

/// Reads "N=576,K=7168,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128,128].json".
io::Fields fields_in(std::string_view name) {
  name = name.substr(0, name.rfind(".json"));
  io::Fields fields;
  while (!name.empty()) {
    const std::size_t start = name.find('=');
    const std::size_t end =
        name.find(',', name.substr(start + 1).starts_with('[') ? name.find(']', start) : 0);
    std::string_view value = name.substr(0, end);
    name.remove_prefix(std::min(value.size() + 1, name.size()));
    const std::string_view key = take_until(value, '=');
    fields.add(key, value);
  }
  return fields;
}

Call call_of(const io::Fields& name, std::int64_t m) {
  if (name.has({"E"}))
    throw Unsupported("a tuned config of experts names neither the hidden size nor a token's slots");
  const std::string_view type = name.text({"dtype"}), block = name.text({"block_shape"});
  if (type != "fp8_w8a8" || (!block.starts_with("[128,128]") && !block.starts_with("[128, 128]")))
    throw Unsupported(fmt::format("{} in blocks of {} is not supported", excerpt(type), excerpt(block)));
  return {.problem = make_problem(m, name.size({"N"}), name.size({"K"}), Precision::fp8_block)};
}

}  // namespace

bool read_vllm_config(std::string_view json, Scan& scan) {
  const std::set<std::int64_t> tokens = tokens_in(json);
  if (tokens.empty()) return false;
  const std::string_view path = scan.lines.name();
  const io::Fields name = fields_in(path.substr(path.rfind('/') + 1));
  if (!name.has({"N"}) || !name.has({"K", "E"})) {
    refuse("it is a tuned config of vLLM, whose shape is only in its name; keep the name N=...,K=...");
  }
  scan.reading = {.formats = {"vLLM config"}};
  scan.line = {path, 1};
  for (const std::int64_t m : tokens) scan.tally(scan.interpret([&] { return call_of(name, m); }));
  return true;
}

}  // namespace gemmsmith::workload
