// Writing the files that aiter loads. A returned Record holds the figures for `gemmsmith export --json`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compat/aiter/tables.hpp"
#include "io/exported_files.hpp"
#include "model/profile.hpp"

namespace gemmsmith::aiter {

/// Loads those of the paths that are configs, or folders of them.
std::vector<Config> configs_among(const std::vector<std::string>& paths);

/// Writes each config in `layout`, or else in its own. A file that was not predicted is never replaced.
void export_configs(const std::vector<Config>& configs, std::optional<Layout> layout,
                    io::ExportedFiles& files);

io::Record export_predicted_configs(const workload::Workload& workload, const model::Profile& profile,
                                    std::optional<Layout> layout, io::ExportedFiles& files);

/// Writes the lists of shapes for aiter's own tuners, without those that `tuned` covers.
io::Record export_untuned(const workload::Workload& workload, const Tables* tuned, const Device& device,
                          io::ExportedFiles& files);

/// Joins tuned CSVs into one.
io::Record export_tuned(const std::vector<std::string>& paths, io::ExportedFiles& files);

}  // namespace gemmsmith::aiter
