#include "quicktune_flags.hpp"

#include "core/refuse.hpp"
#include "core/text.hpp"
#include "gemmsmith/device.hpp"
#include "io/program.hpp"

namespace gemmsmith::cli {
namespace {

constexpr const char* kBenchName = "hipblaslt-bench";

void check_count(std::string_view flag, const std::optional<std::int64_t>& value, std::int64_t least) {
  constexpr std::int64_t kMost = 1 << 20;
  if (value && *value != -1 && (*value < least || *value > kMost))
    refuse("{} is {}, but must be -1 or lie between {} and {}", flag, *value, least, kMost);
}

}  // namespace

Options QuickTuneFlags::options() {
  return {
      {"--bench", &bench, "The hipblaslt-bench to drive (default: the one on PATH)"},
      {"--output_path", &output_path, "QuickTune's -o (default tuning_result); its files are written too"},
      {"--requested_solution", &requested_solution,
       "QuickTune's --top; -1 is all (default 128 for hipblaslt)"},
      {"--cold_iters", &cold_iters, "Warm-up launches of each candidate"},
      {"--iters", &iters, "Launches in each timing"},
      {"--gpu_id", &gpu_id, "The GPU's number"},
      {"--swizzleA", &swizzle_a, "QuickTune's --swizzle"},
      {"--stablize_gpu,--stabilize-gpu", &stabilize,
       "Pin an AMD GPU's clock with rocm-smi until the run ends"}};
}

void QuickTuneFlags::settle() {
  check_count("--requested_solution", requested_solution, 1);
  check_count("--cold_iters", cold_iters, 0);
  check_count("--iters", iters, 1);
  if (gpu_id && *gpu_id < 0) refuse("--gpu_id is {}, but must not be negative", *gpu_id);
  if (cold_iters == -1) cold_iters.reset();
  if (iters == -1) iters.reset();
}

std::string QuickTuneFlags::device_for(std::string device, bool is_quicktune) const {
  if (device == "auto" && (!bench.empty() || (is_quicktune && io::find_program(kBenchName))))
    device = "hipblaslt";
  if (!bench.empty() && !device.starts_with("hipblaslt")) refuse("--bench applies to --device hipblaslt");
  if (!gpu_id) return device;
  if (device.find(':') != std::string::npos)
    refuse("--gpu_id and --device {} both name a GPU", excerpt(device));
  if (device == "auto") {
    const std::string id = id_of(find_device());
    device = id.substr(0, id.find(':'));
  }
  if (device != "cpu") return fmt::format("{}:{}", device, *gpu_id);
  if (*gpu_id != 0) refuse("--gpu_id is {}, but the device is the CPU", *gpu_id);
  return device;
}

std::string QuickTuneFlags::find_bench() const {
  if (const auto found = io::find_program(bench.empty() ? kBenchName : bench)) return *found;
  if (bench.empty()) refuse("{} is not on PATH; name it with --bench PATH", kBenchName);
  if (const auto here = io::find_program("./" + bench)) return *here;
  refuse("--bench is {}, which is no program that can be run", bench);
}

std::vector<int> hipblaslt_gpus(std::string_view list) {
  constexpr std::string_view kPrefix = "hipblaslt:";
  if (list == "hipblaslt") return {0};
  std::vector<int> gpus;
  do {
    std::string_view word = strip_blanks(take_until(list, ','));
    if (word.starts_with(kPrefix)) word.remove_prefix(kPrefix.size());
    const int gpu = to_integer<int>(word).value_or(-1);
    if (gpu < 0) refuse("--device has {}, but takes hipblaslt or hipblaslt:I,J,...", excerpt(word));
    if (std::ranges::count(gpus, gpu) != 0) refuse("--device names hipblaslt:{} twice", gpu);
    gpus.push_back(gpu);
  } while (!list.empty());
  return gpus;
}

}  // namespace gemmsmith::cli
