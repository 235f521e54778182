#include <array>
#include <cstdio>
#include <exception>

#include "command_line.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cli {
namespace {

Exit fail(const std::exception& error, Exit status) {
  std::fprintf(stderr, "gemmsmith: %s\n", error.what());
  return status;
}

Exit run(int argc, const char* const* argv) {
  try {
    const std::array commands{
        capture_command(), shapes_command(),    tune_command(),    analyze_command(), run_command(),
        verify_command(),  merge_command(),     export_command(),  worker_command(),  explain_command(),
        bench_command(),   calibrate_command(), devices_command(),
    };
    Command* command = parse_command_line(commands, argc, argv);
    const Exit status = command != nullptr ? command->run() : Exit::done;
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to standard output");
    return status;
  } catch (const InputError& error) {
    return fail(error, Exit::bad_input);
  } catch (const std::exception& error) {
    return fail(error, Exit::failed);
  }
}

}  // namespace
}  // namespace gemmsmith::cli

int main(int argc, char** argv) { return static_cast<int>(gemmsmith::cli::run(argc, argv)); }
