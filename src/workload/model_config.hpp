#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "formats/call.hpp"
#include "formats/reading.hpp"

namespace gemmsmith::formats {

struct ModelCalls {
  std::vector<Call> calls;
  std::int64_t grouped_calls = 0;  ///< The routed experts' products, which we cannot run.
};

/// The products of one forward pass on one GPU for each of `options.tokens`, from a Hugging Face config.json.
/// Projections that share an input are fused, as serving stacks do. Throws InputError for other JSON.
ModelCalls parse_model_config(std::string_view json, const std::filesystem::path& path,
                              const ReadOptions& options);

}  // namespace gemmsmith::formats
