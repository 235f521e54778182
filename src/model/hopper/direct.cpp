#include "model/hopper/direct.hpp"

#include <algorithm>
#include <string>

#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/sm90/fit.hpp"
#include "gemmsmith/stages/sm90/line_scales.hpp"

namespace gemmsmith::model::hopper {
namespace {

const auto& kernel_names() {
  static const auto names = [] {
    std::array<std::string, kDirectTiles.size()> all;
    std::ranges::transform(kDirectTiles, all.begin(), [](const DirectTile& tile) {
      return std::string("direct_") + tile.loop().name + std::to_string(tile.m) + 'x' +
             std::to_string(tile.n) + 'w' + std::to_string(tile.warpgroups) + 'd' +
             std::to_string(tile.depth);
    });
    return all;
  }();
  return names;
}

}  // namespace

const char* why_not_direct(const Problem& problem, Math math) {
  if (!stages::multiplies(math, problem)) return "it multiplies other types";
  if (problem.d.type == DType::i32 || problem.d.type == DType::f64) return "it cannot write this type";
  const DirectTile tile{math};
  if (problem.k == 0 || problem.k % (tile.has_nibbles() ? 8 : tile.panel_k()) != 0)
    return "K must be a whole number of panels, or with 4-bit weights a multiple of 8";
  if (problem.n % 2 != 0) return "N must be even";
  if (stages::tokens_transposed(problem) || stages::weights_transposed(problem))
    return "its inputs must be contiguous along K";
  if (!stages::tma_can_address(problem.a, problem.batch) ||
      !stages::tma_can_address(problem.b, problem.batch))
    return "its inputs must be aligned to 16 bytes";
  const std::int64_t longest =
      std::max({problem.k, problem.a.ld, problem.b.ld, problem.a_scales.ld, problem.b_scales.ld});
  if (problem.n >= (1 << 24) || longest >= (1 << 29) || problem.batch > 65535)
    return "the problem is too large";
  if (traits_of(math).converts_scales && !stages::scales_have_short_offsets(problem))
    return "the problem is too large";
  return nullptr;
}

const char* why_not(const Problem& problem, const DirectTile& tile, const Device& device) {
  if (problem.m > tile.m)
    return tile.m == kOctet ? "it takes 8 tokens at most" : "it takes 16 tokens at most";
  if (tile.octets() > 1 && device.arch != "sm_90") return "it runs on sm_90 only";
  if (problem.a.type == DType::f16 && !tile.takes_f16()) return "it takes no f16 tokens";
  return problem.n < (tile.n - 16) * count_blocks(problem, tile, device) ? "its blocks are too wide"
                                                                         : nullptr;
}

bool needs_general_form(const Problem& problem) {
  const Scales& scales = problem.b_scales;
  const bool in_words = scales.order == Order::row_major && (scales.ld | scales.batch_stride) % 4 == 0;
  if (is_4bit(problem.b.type) && problem.k % stages::traits_of(Math::mxfp4).panel_k != 0) return true;
  if (scales.kind == Scaling::mx) return !in_words;
  if (is_4bit(problem.b.type)) return stages::has_several_scales_in_panel(scales);
  if (problem.weight_only()) return !stages::scales_sums(scales);
  return problem.a.type == DType::f16 || scales.kind == Scaling::block;
}

std::int64_t count_blocks(const Problem& problem, const DirectTile& tile, const Device& device) {
  const auto fewest = stages::ceil_div<std::int64_t>(problem.n, tile.n);
  // The same number on every multiprocessor, if that shortens only each block's last slab. One left empty
  // would be given two blocks of the next kernel.
  const auto even = stages::round_up<std::int64_t>(fewest, device.compute_units);
  return problem.batch == 1 && problem.n >= std::max(2, tile.n - 16) * even ? even : fewest;
}

Solution direct_solution(std::size_t instance) { return {"cuda", kernel_names().at(instance)}; }

std::optional<std::size_t> direct_instance(const Solution& solution) {
  const auto* found = std::ranges::find(kernel_names(), solution.kernel);
  if (found == kernel_names().end()) return std::nullopt;
  if (!solution.knobs.empty()) throw Unsupported("it has no knob '" + solution.knobs.front().name + "'");
  return found - kernel_names().begin();
}

}  // namespace gemmsmith::model::hopper
