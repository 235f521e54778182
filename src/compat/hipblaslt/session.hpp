// One run of `gemmsmith-bench`: its device, its problems and its tuning file.
#pragma once

#include <span>
#include <string_view>

#include "compat/hipblaslt/replay.hpp"

namespace gemmsmith::hipblaslt {

/// Times each problem on `device`, which is a GPU's number or one of our names. Winners are appended to the
/// tuning file, unless its path is empty. Returns whether every solution worked.
bool replay_all(std::span<const Replay> replays, std::string_view device, std::string_view tuning_path);

}  // namespace gemmsmith::hipblaslt
