// hipblaslt-bench's command line and problem files.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compat/hipblaslt/replay.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::hipblaslt {

/// A flag that is unknown, or whose value is. hipblaslt-bench exits with status 255 for these.
class UsageError : public InputError {
 public:
  using InputError::InputError;
};

/// Flags under their long names, without dashes. A switch has an empty value.
using Arguments = io::Columns;

Arguments parse_arguments(std::span<const std::string> words);

struct YamlEntry {
  std::string where;
  Arguments arguments;
};

/// The entries of a profile log, or of any YAML list of flat mappings.
std::vector<YamlEntry> read_yaml(const std::string& path);

/// Fills in the defaults, which differ while a tuning file is written. Throws UsageError, or another
/// InputError or Unsupported for what we do not run.
Replay replay_of(const Arguments& arguments, bool tuning);

/// Flags on the command line win over a file's keys. Entries that we cannot run are named and left out.
/// Those set `failed`.
std::vector<Replay> read_replays(const std::string& path, const Arguments& flags, bool tuning, bool& failed);

std::string help_text();

}  // namespace gemmsmith::hipblaslt
