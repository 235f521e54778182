#include "compat/hipblaslt/session.hpp"

#include <cstdlib>

#include "compat/hipblaslt/tuning_file.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "io/file_lock.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith::hipblaslt {
namespace {

/// Several benches may append to one at once.
class SharedTuningFile {
 public:
  explicit SharedTuningFile(std::string_view path) : path_(path) {
    const io::FileLock lock(path_, true);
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

  void append(const io::Columns& row) const { write(io::FileLock(path_, true), entry_text(row)); }

 private:
  void write(const io::FileLock& lock, const std::string& text) const {
    if (!write_all(lock.descriptor(), text))
      throw Error(fmt::format("{}: cannot be written: {}", path_, last_system_error()));
  }

  std::string path_;
};

/// Scripts for AMD's bench choose a GPU with HIP_VISIBLE_DEVICES, which CUDA does not read.
std::vector<Device> numbered_devices() {
  std::vector<Device> all = devices();
  if (all.size() > 1) all.pop_back();
  const char* const mask = std::getenv("HIP_VISIBLE_DEVICES");
  std::string_view list = mask != nullptr ? mask : "";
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
  print_banner(all[index], index, all.size());
  return all[index];
}

}  // namespace

bool replay_all(std::span<const Replay> replays, std::string_view device, std::string_view tuning_path) {
  const auto tuning_file = tuning_path.empty() ? std::nullopt : std::optional(SharedTuningFile(tuning_path));
  measure::Testbed testbed(announce_device(device));
  bool failed = false;
  for (const Replay& request : replays) {
    const ReplayOutcome outcome = replay(request, testbed);
    failed |= outcome.has_failures;
    if (tuning_file && outcome.winner) tuning_file->append(*outcome.winner);
  }
  return !failed;
}

}  // namespace gemmsmith::hipblaslt
