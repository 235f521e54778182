#include "compat/aiter/prediction.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/prologue.hpp"
#include "core/refuse.hpp"

namespace gemmsmith::aiter {
namespace {

using io::JsonMember;

constexpr std::string_view kNoteStart = "Predicted by gemmsmith";
constexpr int kStages = 2;
constexpr int kStepBytes = 128;
constexpr int kMostSums = 128 * 256;  ///< A block's registers hold this many.
/// What stands for the values of M past the last bound, and for the shapes without a file.
constexpr std::int64_t kManyTokens = 16384;
constexpr std::int64_t kUsualSize = 4096;

/// The other families take other keys, or have rules for their tiles that we do not know.
bool is_exported(const std::string& family, const std::string& arch) {
  if (family == "GEMM-AFP4WFP4") return arch == "gfx950";
  return family == "GEMM-A16W16" || family == "GEMM-A8W8" || family.starts_with("GEMM-A8W8_BLOCKSCALE");
}

/// A step along K is one scale block of 8-bit data, and every slice of K is whole steps.
model::Tiling best_tiling(const Problem& problem, const model::Profile& profile, int step_k, bool may_split) {
  model::Tiling best{16, 32, 1};
  double least_us = HUGE_VAL;
  for (int m = 16; m <= 256; m *= 2) {
    for (int n = 32; n <= 256; n *= 2) {
      const bool fits = kStages * kStepBytes * (m + n) <= profile.device.l1_bytes && m * n <= kMostSums;
      if (!fits) continue;
      for (const int split : {1, 2, 3, 4, 6, 7, 8, 14, 16}) {
        if (split > 1 && (!may_split || problem.k % (step_k * split) != 0)) continue;
        const double us = model::estimate_tiles(problem, profile.device, profile.tiles, {m, n, split}).us;
        if (us < least_us) best = {m, n, split};
        least_us = std::min(least_us, us);
      }
    }
  }
  return best;
}

std::vector<JsonMember> entry_of(const Problem& problem, const model::Profile& profile, bool may_split) {
  const int step_k = kStepBytes * 8 / bits_of(problem.b.type);
  const model::Tiling tiling = best_tiling(problem, profile, step_k, may_split);
  const int sums = tiling.m * tiling.n;
  const auto number = [](const char* name, int value) { return JsonMember{name, std::to_string(value)}; };
  return {number("BLOCK_SIZE_M", tiling.m),
          number("BLOCK_SIZE_N", tiling.n),
          number("BLOCK_SIZE_K", step_k),
          number("GROUP_SIZE_M", problem.m >= 4 * tiling.m ? 4 : 1),
          number("num_warps", sums >= 128 * 128 ? 8 : std::min(4, sums / 256)),
          number("num_stages", kStages),
          number("waves_per_eu", 1),
          number("matrix_instr_nonkdim", 16),
          // Weights that only one tile reads gain nothing from the nearest cache.
          {"cache_modifier", problem.m <= tiling.m ? R"(".cg")" : "null"},
          number("NUM_KSPLIT", tiling.split)};
}

/// A default serves every K, so it cannot split.
Config predict(Problem problem, const model::Profile& profile, const ConfigName& name) {
  problem = after_prologue(problem);
  const std::string note =
      fmt::format("{}'s model for the {}, and never measured.", kNoteStart, profile.device.name);
  Config config{.name = name, .members = {{"_note", io::quote_json(note)}}};
  if (name.suffix.empty()) problem.n = problem.k = kUsualSize;
  std::vector<std::int64_t> bounds = bounds_of(name.family);
  bounds.push_back(kManyTokens);
  for (const std::int64_t bound : bounds) {
    problem.m = bound;
    JsonMember entry{bound == kManyTokens ? "any" : fmt::format("M_LEQ_{}", bound), "",
                     entry_of(problem, profile, !name.suffix.empty())};
    if (config.members.back().members == entry.members) config.members.pop_back();
    config.members.push_back(std::move(entry));
  }
  return config;
}

}  // namespace

PredictedConfigs::PredictedConfigs(const workload::Workload& workload, const model::Profile& profile,
                                   const std::filesystem::path& root, std::optional<Layout> layout) {
  const std::string arch = profile.device.arch.substr(0, profile.device.arch.find(':'));
  const auto exists = [&](const ConfigName& name) {
    std::error_code ignored;
    return std::filesystem::exists(root / name.path(), ignored);
  };
  std::set<std::filesystem::path> made;
  for (const auto& entry : workload.entries()) {
    ConfigName name{arch, config_family(entry.problem)};
    if (!is_exported(name.family, arch)) {
      ++foreign;
      continue;
    }
    const bool is_flat_here = !exists(name) && exists(name.in(Layout::flat));
    name = name.in(layout.value_or(is_flat_here ? Layout::flat : Layout::nested));
    for (const ConfigName& other : default_names(arch, name.family)) {
      // aiter reads only the first folder that has a default.
      if (!exists(name) && exists(other)) {
        refuse(
            "{} is in use, and a predicted default at {} would hide it or be hidden; choose its layout or "
            "another folder",
            (root / other.path()).string(), name.path().string());
      }
    }
    if (!exists(name) && made.insert(name.path()).second)
      configs.push_back(predict(entry.problem, profile, name));
    name.suffix = shape_suffix(entry.problem);
    if (made.insert(name.path()).second) configs.push_back(predict(entry.problem, profile, name));
  }
}

bool is_predicted(const Config& config) {
  const JsonMember* const note = config.find("_note");
  return note != nullptr && note->text.find(kNoteStart) == 1;
}

}  // namespace gemmsmith::aiter
