#include "compat/aiter/export.hpp"

#include <algorithm>

#include "compat/aiter/prediction.hpp"
#include "core/refuse.hpp"
#include "io/csv.hpp"
#include "io/messages.hpp"

namespace gemmsmith::aiter {

namespace fs = std::filesystem;

std::vector<Config> configs_among(const std::vector<std::string>& paths) {
  std::vector<Config> configs;
  for (const std::string& path : paths) {
    if (std::error_code ignored; fs::is_directory(path, ignored)) {
      std::ranges::move(load_configs(path), std::back_inserter(configs));
    } else if (ConfigName::of(path)) {
      configs.push_back(Config::load(path));
    }
  }
  return configs;
}

void export_configs(const std::vector<Config>& configs, std::optional<Layout> layout,
                    io::ExportedFiles& files) {
  for (const Config& config : configs) {
    const fs::path path = files.output / config.name.in(layout.value_or(config.name.layout)).path();
    if (std::error_code ignored; fs::exists(path, ignored) && !is_predicted(Config::load(path))) {
      io::say(fmt::format("kept {}, which was not predicted", path.string()));
    } else {
      files.write(path, config.text(), is_predicted(config) ? "predicted entries" : "aiter's entries");
    }
  }
}

io::Record export_predicted_configs(const workload::Workload& workload, const model::Profile& profile,
                                    std::optional<Layout> layout, io::ExportedFiles& files) {
  const PredictedConfigs predicted(workload, profile, files.output, layout);
  if (predicted.configs.empty())
    refuse("the input has no problem that a config can be predicted for on this card");
  if (predicted.foreign > 0)
    io::say(fmt::format("left out {} problems of other kernel families", predicted.foreign));
  io::say("these configs are predicted, not measured: time them against aiter's own before you rely on them");
  export_configs(predicted.configs, layout, files);
  return {{"predicted", true}, {"left_out", predicted.foreign}};
}

io::Record export_untuned(const workload::Workload& workload, const Tables* tuned, const Device& device,
                          io::ExportedFiles& files) {
  const UntunedLists lists(workload, tuned, device);
  if (lists.files.empty()) refuse("the input has no problem that aiter has a table for");
  if (lists.foreign > 0)
    io::say(fmt::format("left out {} problems of types that aiter has no table for", lists.foreign));
  if (tuned != nullptr) io::say(fmt::format("left out {} problems that the table covers", lists.covered));
  const bool is_file = files.output.has_extension() && !fs::is_directory(files.output);
  if (is_file && lists.files.size() > 1) {
    refuse("the problems belong in several lists, such as {} and {}; give -o a folder",
           lists.files.begin()->first, lists.files.rbegin()->first);
  }
  for (const auto& [name, text] : lists.files) {
    files.write(is_file ? files.output : files.output / name, text,
                fmt::format("{} shapes, as {}", std::ranges::count(text, '\n') - 1, name));
  }
  return {{"shapes", lists.shapes}, {"covered", lists.covered}, {"left_out", lists.foreign}};
}

io::Record export_tuned(const std::vector<std::string>& paths, io::ExportedFiles& files) {
  for (const std::string& path : paths) {
    if (!io::is_csv_name(path))
      refuse("{} is none of aiter's tuned CSVs, and no other kernels may go into one", path);
  }
  const TunedTable table({paths.begin(), paths.end()});
  const auto duplicates = std::ranges::count(table.faults(), "duplicate", &Fault::kind);
  files.write(
      files.output, table.text(),
      fmt::format("{} rows, without {} slower or faulty duplicates", table.rows().size(), duplicates));
  return {{"rows", std::ssize(table.rows())}, {"left_out", duplicates}};
}

}  // namespace gemmsmith::aiter
