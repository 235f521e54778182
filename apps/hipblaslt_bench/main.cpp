#include <cstdlib>

#include "arguments.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "formats/hipblaslt/tuning_file.hpp"
#include "runtime/tuning_table.hpp"
#include "tune/journal.hpp"

namespace gemmsmith::cli {
namespace {

constexpr int kUsageStatus = 255;

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Several benches may append to one at once.
class SharedTuningFile {
 public:
  explicit SharedTuningFile(std::string_view path) : path_(path) {
    const tune::FileLock lock(path_, true);
    std::string first_line;
    std::getline(open_input(path_), first_line);
    const std::string ours = fmt::format("{}{}", kRevisionLabel, kOwnRevision);
    if (std::filesystem::file_size(path_) == 0) {
      fmt::print("Initialize tuning file.\n");
      write(lock, ours + '\n');
    } else if (strip_blanks(first_line) == ours) {
      fmt::print("tuning file git version: {}\n", kOwnRevision);
    } else {
      refuse("The hipBLASLt git version and the tuning file git version are not the same. {} starts {}",
             path_, excerpt(first_line));
    }
    fmt::print("HIPBLASLT_TUNING_FILE is the correct setting.\n");
  }

  void append(const formats::hipblaslt::Columns& row) const {
    write(tune::FileLock(path_, true), formats::hipblaslt::entry_text(row));
  }

 private:
  void write(const tune::FileLock& lock, const std::string& text) const {
    if (!write_all(lock.descriptor(), text))
      throw Error(fmt::format("{}: cannot be written: {}", path_, last_system_error()));
  }

  std::string path_;
};

/// Scripts for AMD's bench choose a GPU with HIP_VISIBLE_DEVICES, which CUDA does not read.
std::vector<Device> numbered_devices() {
  std::vector<Device> all = devices();
  if (all.size() > 1) all.pop_back();
  std::string_view list = variable("HIP_VISIBLE_DEVICES");
  if (list.empty() || all.front().kind != DeviceKind::cuda) return all;
  std::vector<Device> visible;
  while (!list.empty()) {
    const std::size_t index = to_integer<std::size_t>(take_until(list, ',')).value_or(all.size());
    if (index >= all.size())
      refuse("HIP_VISIBLE_DEVICES names a GPU that is not among the {} here", all.size());
    visible.push_back(all[index]);
  }
  return visible;
}

Device announce_device(std::string_view id) {
  const std::optional<int> number = to_integer<int>(id);
  const std::vector<Device> all = number ? numbered_devices() : std::vector{find_device(id)};
  const int index = number.value_or(0);
  if (index < 0 || index >= std::ssize(all))
    refuse("Invalid Device ID {}: there are {} devices", index, all.size());
  tune::print_banner(all[index], index, all.size());
  return all[index];
}

/// Flags on the command line win over a file's keys. Entries that we cannot run are named and left out.
std::vector<tune::Replay> read_replays(const std::string& path, const Arguments& flags, bool tuning,
                                       bool& failed) {
  std::vector<tune::Replay> replays;
  for (auto& [where, arguments] : read_yaml(path)) {
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    try {
      replays.push_back(replay_of(arguments, tuning));
    } catch (const Unsupported& error) {
      fmt::print(stderr, "error: {}: {}\n", where, error.what());
      failed = true;
    } catch (const InputError& error) {
      refuse("{}: {}", where, error.what());
    }
  }
  return replays;
}

int run(const std::vector<std::string>& words) {
  const Arguments arguments = parse_arguments(words);
  const formats::Fields flags = formats::hipblaslt::fields_of(arguments);
  if (words.empty() || flags.has({"help"})) {
    fmt::print("{}", help_text());
    return 0;
  }
  const std::string_view tuning_path = variable("HIPBLASLT_TUNING_FILE");
  const bool tuning = !tuning_path.empty();
  bool failed = false;
  std::vector<tune::Replay> replays =
      flags.has({"yaml"}) ? read_replays(std::string(flags.text({"yaml"})), arguments, tuning, failed)
                          : std::vector{replay_of(arguments, tuning)};
  if (flags.has({"version"}) ||
      std::string_view("matmul").find(flags.text({"function_filter"})) == std::string_view::npos)
    replays.clear();

  const auto tuning_file = tuning ? std::optional(SharedTuningFile(tuning_path)) : std::nullopt;
  tune::Testbed testbed(announce_device(flags.text({"device"}, "0")));
  for (const tune::Replay& replay : replays) {
    const tune::ReplayOutcome outcome = tune::replay(replay, testbed);
    failed |= outcome.has_failures;
    if (tuning_file && outcome.winner) tuning_file->append(*outcome.winner);
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to standard output");
  return failed ? 1 : 0;
}

}  // namespace
}  // namespace gemmsmith::cli

int main(int argc, char** argv) {
  try {
    return gemmsmith::cli::run({argv + 1, argv + argc});
  } catch (const gemmsmith::cli::UsageError& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return gemmsmith::cli::kUsageStatus;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
