#pragma once

#include <memory>
#include <span>

#include "command.hpp"

namespace gemmsmith::cli {

/// Fills the options of the command that the arguments name, and returns it. Returns null after printing the
/// help or the version. Throws InputError for bad usage.
Command* parse_command_line(std::span<const std::unique_ptr<Command>> commands, int argc,
                            const char* const* argv);

}  // namespace gemmsmith::cli
