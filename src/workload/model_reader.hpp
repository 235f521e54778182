// Reads a model, by itself where it knows the family and otherwise through transformers, and counts its
// calls.
#pragma once

#include <string>
#include <string_view>

#include "workload/scan.hpp"

namespace gemmsmith::workload {

/// Whether the input has the form OWNER/NAME, and is not likely to be the path of a file that is missing.
bool is_hub_name(const std::string& input);
/// Whether the input is a folder with a config.json and a model's other files, which are no workloads.
bool is_checkpoint(const std::string& input);

/// Replaces all that was read with one forward pass for each of the options' tokens. The JSON is a config of
/// Hugging Face's or a description of ours. Throws InputError for any other.
void read_model(std::string_view json, Scan& scan);
/// The same for the model whose name the scan has.
void read_hub_model(Scan& scan);

/// On a CPU, transformers leaves weights where they lie in their file, which may be a multiple of only 8
/// bytes. Adds that form, with no calls, for each of `optimize`'s problems whose weights may not have been
/// copied.
void add_mapped_weights(Workload& workload);

}  // namespace gemmsmith::workload
