#include "model/cpu/search.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "model/cpu/squares.hpp"
#include "model/groups/even_routing.hpp"

namespace gemmsmith::cpu {
namespace {

/// Rows that a thread takes when streaming: beyond them, another path is faster anyway.
constexpr int kStreamRows = 96;
/// Of the register tile that needs the fewest loads for its products, with 16 registers or with 32.
constexpr int kSquareTileRows = 6;

class Search {
 public:
  Search(const Problem& problem, const Device& device, const InstructionSet& isa)
      : problem_(problem),
        device_(device),
        isa_(isa),
        word_(word_bytes(problem.a.type)),
        word_depth_(problem.a.type == DType::i8 ? 2 : 1) {
    constexpr std::size_t kUsualCount = 16;
    rated_.reserve(kUsualCount);
    effects_.reserve(kUsualCount);
  }

  std::vector<RatedConfig> run(Path path) && {
    if (path == Path::blocked) {
      add_blocked();
    } else if (path == Path::turned) {
      add_turned(kSquareTileRows);
      add_turned(tallest_outer_tile());
    } else if (uses_squares(path)) {
      for (const Config& config : square_configs(problem_, device_, path)) add(config);
    } else if (lies_along_k(problem_.b)) {
      add_dots();
    } else {
      add_streamed_outer_products();
    }
    return std::move(rated_);
  }

 private:
  /// The power of two of K, within limits, at which `lines` of words fill at most `bytes`.
  [[nodiscard]] int depth_within(std::int64_t bytes, std::int64_t lines, int most) const {
    const std::int64_t depth = std::clamp<std::int64_t>(bytes / (lines * word_) * word_depth_, 128, most);
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(depth)));
  }

  /// The tile with two vectors across, which reads the least of B.
  [[nodiscard]] int tallest_outer_tile() const { return isa_.registers * 3 / 8; }

  void add_blocked() {
    const int mr = kSquareTileRows;
    // A tile's rows of A take half of L1, and a block of B half of L2, or less beside few rows.
    const int kc = depth_within(device_.l1_bytes / 2, mr, 1024);
    const auto fits = usable_l2_bytes(device_) / 2 / (kStrip * kc / word_depth_ * word_);
    const auto nb = static_cast<int>(std::clamp<std::int64_t>(fits, 1, 8) * kStrip);
    const int rows = 1536 * 4 / word_;
    for (const auto& [mc, nc] : {std::pair{rows, 2048}, {rows / 2, 1024}}) {
      for (const bool split_m : {false, true})
        add({.mr = mr, .mc = mc, .nc = nc, .kc = kc, .nb = nb, .split_m = split_m});
      if (problem_.b.order == Order::row_major) {
        for (const int words : {64, 128})
          add({.mr = mr, .mc = mc, .nc = nc, .kc = kc, .nb = 256, .ks = words * word_depth_});
      } else {
        add({.mr = mr, .mc = mc, .nc = nc, .kc = std::max(kc / 2, 128), .nb = 64});
        add({.mr = mr, .mc = mc, .nc = nc, .kc = 2 * kc, .nb = std::max(nb / 128, 1) * 64});
      }
    }
    add({.mr = tallest_outer_tile() > mr ? tallest_outer_tile() : 4,
         .mc = rows / 2,
         .nc = 1024,
         .kc = kc,
         .nb = nb});
  }

  void add_turned(int mr) {
    for (const int mc : {64, 128}) {
      // The tokens take half of L2, and a tile's lines of weights fit L1.
      const int kc = std::min(
          depth_within(usable_l2_bytes(device_) / 2, std::clamp<std::int64_t>(problem_.m, kGroup, mc), 2048),
          depth_within(device_.l1_bytes, mr, 2048));
      for (const int cut : {1, 2})
        add({.path = Path::turned, .mr = mr, .mc = mc, .nc = 1024, .kc = std::max(kc / cut, 128), .nb = mr});
    }
  }

  void add_dots() {
    for (const int mr : {8, 4, 2}) {
      if (!has_tile(isa_, problem_, Path::stream, mr)) continue;
      const auto add_block = [&](int kc, int nb) { add({Path::stream, mr, kStreamRows, 4096, kc, nb}); };
      if (problem_.m <= mr) {
        // With a single pass, nothing needs to stay in the cache, and the runs in memory can be long.
        // INT4's scales do, since they are decoded for a block at a time.
        const int most = problem_.b.type == DType::u4 ? 128 : 4096;
        add_block(kMaxDepth, most);
        // Narrow tiles let a fast core take over from a slow one.
        add({Path::stream, mr, kStreamRows, 512, kMaxDepth, std::min(most, 512)});
      } else {
        // The tokens of one register tile stay in L1, or all of them in L2.
        add_block(depth_within(device_.l1_bytes / 2, mr, kMaxDepth), 24);
        add_block(
            depth_within(usable_l2_bytes(device_) / 2, std::min<std::int64_t>(problem_.m, kStreamRows), 8192),
            12);
      }
    }
  }

  void add_streamed_outer_products() {
    constexpr Path kPath = Path::stream;
    for (const int mr : {tallest_outer_tile(), kSquareTileRows, 4}) {
      if (problem_.b.order == Order::row_major) {
        for (const int ks : {8, 16}) {
          for (const int nb : {8192, 512})
            add({.path = kPath, .mr = mr, .mc = kStreamRows, .nc = 8192, .kc = 512, .nb = nb, .ks = ks});
        }
      } else {
        for (const int kc : {512, 1024})
          add({.path = kPath, .mr = mr, .mc = 768, .nc = 1024, .kc = kc, .nb = 64});
        add({.path = kPath, .mr = mr, .mc = 768, .nc = 2048, .kc = 512, .nb = 128});
      }
    }
  }

  void add(Config config) {
    // Below this, waking every thread may cost more than it gains.
    constexpr double kBriefUs = 50;
    for (int threads = device_.compute_units;; threads = std::max(threads / 4, 1)) {
      config.threads = threads == device_.compute_units ? 0 : threads;
      if (!is_new(config)) return;
      rated_.push_back({config, predict(problem_, device_, isa_, config)});
      if (threads == 1 || rated_.back().prediction.us > kBriefUs) return;
    }
  }

  /// Whether it still differs from the others once the problem's sizes have capped it.
  bool is_new(const Config& config) {
    const Grid grid = make_grid(problem_, config, device_.compute_units);
    const auto capped = [](std::int64_t knob, std::int64_t size) { return std::min(knob, size); };
    const Effect effect{capped(config.mr, config.path == Path::turned ? problem_.n : problem_.m),
                        grid.rows.parts,
                        grid.columns.parts,
                        capped(config.kc, problem_.k),
                        capped(config.nb, grid.columns.longest()),
                        capped(config.block_depth(), problem_.k),
                        config.threads};
    if (std::ranges::count(effects_, effect) != 0) return false;
    effects_.push_back(effect);
    return true;
  }

  using Effect = std::array<std::int64_t, 7>;

  const Problem& problem_;
  const Device& device_;
  const InstructionSet& isa_;
  int word_;
  int word_depth_;
  std::vector<RatedConfig> rated_;
  std::vector<Effect> effects_;
};

}  // namespace

std::vector<RatedConfig> rate_configs(const Problem& problem, const Device& device, const InstructionSet& isa,
                                      Path path) {
  if (!objection_to(problem, path).empty() || !has_path(isa, path, problem.a.type)) return {};
  const auto [first, second] = model::even_products(problem);
  std::vector<RatedConfig> all = Search(first, device, isa).run(path);
  if (!second) return all;
  for (auto& [config, prediction] : all) {
    prediction += predict(*second, device, isa, config_for_down(problem, config, device, isa));
    prediction += model::estimate_passes(problem, device);
  }
  return all;
}

RatedConfig fastest_config(const Problem& problem, const Device& device, const InstructionSet& isa) {
  RatedConfig best{.prediction = {.us = std::numeric_limits<double>::infinity()}};
  for (const Path path : kPaths) {
    for (const RatedConfig& rated : rate_configs(problem, device, isa, path)) {
      if (rated.prediction.us < best.prediction.us) best = rated;
    }
  }
  return best;
}

Config config_for_down(const Problem& layer, const Config& up, const Device& device,
                       const InstructionSet& isa) {
  const Problem down = *model::even_products(layer).second;
  if (down.b.order == layer.b.order && objection_to(down, up.path).empty() &&
      has_path(isa, up.path, down.a.type))
    return up;
  Config config = fastest_config(down, on_one_thread(device), isa).config;
  config.threads = up.threads;
  return config;
}

}  // namespace gemmsmith::cpu
