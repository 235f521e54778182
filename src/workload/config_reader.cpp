#include "workload/config_reader.hpp"

#include <utility>

#include "core/refuse.hpp"
#include "io/text.hpp"
#include "workload/model_reader.hpp"
#include "workload/models/description.hpp"
#include "workload/vllm_config.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::size_t kLargestJson = std::size_t{4} << 20;

}  // namespace

void ConfigReader::keep_line(std::string_view text) {
  if (std::exchange(is_first_line_, false) ? text.starts_with('{') || text.starts_with("//")
                                           : !json_.empty()) {
    if (json_.size() <= kLargestJson) json_.append(text).push_back('\n');
  }
}

void ConfigReader::finish() {
  try {
    if (json_.size() > kLargestJson) refuse("it holds no GEMM call, and is too large for a model's config");
    if (contains(json_, "\"BLOCK_SIZE_M\"") && read_vllm_config(json_, scan_)) return;
    read_model(json_, scan_);
  } catch (const Error& error) {
    const std::string message = fmt::format("{}: {}", scan_.lines.name(), error.what());
    if (!contains(json_, "\"hidden_size\"") && !contains(json_, kModelFormat) &&
        !contains(scan_.lines.name(), ",device_name="))
      throw io::ForeignFile(message);
    throw InputError(message);
  }
}

}  // namespace gemmsmith::workload
