#include <fmt/core.h>

#include <cstdlib>

#include "compat/hipblaslt/arguments.hpp"
#include "compat/hipblaslt/session.hpp"

namespace gemmsmith::cli {
namespace {

constexpr int kUsageStatus = 255;

int run(const std::vector<std::string>& words) {
  const hipblaslt::Arguments arguments = hipblaslt::parse_arguments(words);
  const io::Fields flags = io::fields_of(arguments);
  if (words.empty() || flags.has({"help"})) {
    fmt::print("{}", hipblaslt::help_text());
    return 0;
  }
  const char* const variable = std::getenv("HIPBLASLT_TUNING_FILE");
  const std::string_view tuning_path = variable != nullptr ? variable : "";
  const bool tuning = !tuning_path.empty();
  bool failed = false;
  std::vector<hipblaslt::Replay> replays =
      flags.has({"yaml"})
          ? hipblaslt::read_replays(std::string(flags.text({"yaml"})), arguments, tuning, failed)
          : std::vector{hipblaslt::replay_of(arguments, tuning)};
  if (flags.has({"version"}) ||
      std::string_view("matmul").find(flags.text({"function_filter"})) == std::string_view::npos)
    replays.clear();

  failed |= !hipblaslt::replay_all(replays, flags.text({"device"}, "0"), tuning_path);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to standard output");
  return failed ? 1 : 0;
}

}  // namespace
}  // namespace gemmsmith::cli

int main(int argc, char** argv) {
  try {
    return gemmsmith::cli::run({argv + 1, argv + argc});
  } catch (const gemmsmith::hipblaslt::UsageError& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return gemmsmith::cli::kUsageStatus;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
