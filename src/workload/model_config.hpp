#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "workload/call.hpp"
#include "workload/reading.hpp"

namespace gemmsmith::workload {

/// The GEMMs of one forward pass on one GPU for each of `options.tokens`, from a Hugging Face config.json.
/// Projections that share an input are fused, as serving stacks do. Throws InputError for other JSON.
std::vector<Call> parse_model_config(std::string_view json, const std::filesystem::path& path,
                                     const ReadOptions& options);

}  // namespace gemmsmith::workload
