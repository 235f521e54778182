#include "measure/routing.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "reference/encoding.hpp"

namespace gemmsmith::measure {
namespace {

using Numbers = std::vector<std::int64_t>;

constexpr std::int64_t kBusyGroups = 4;

std::vector<std::byte> bytes_of_numbers(const Numbers& numbers, bool wide = false) {
  const DType word = wide ? DType::f64 : DType::i32;
  std::vector<std::byte> bytes(bytes_of(word, std::ssize(numbers)));
  for (std::int64_t i = 0; i < std::ssize(numbers); ++i)
    reference::store_code(word, bytes.data(), i, numbers[i]);
  return bytes;
}

std::int64_t ids_of(const Problem& problem) {
  return problem.routed() && problem.experts.mapped_ids != 0 ? problem.experts.mapped_ids : problem.batch;
}

/// With fewer ids, a token's experts could not all differ.
bool can_skew(std::int64_t ids, std::int64_t top) { return ids >= kBusyGroups + top; }

std::int64_t busy_slots(std::int64_t token, std::int64_t top) {
  return std::min(kBusyGroups, (top + token % 2) / 2);
}

/// The load on some of the ids, of which each token takes `slots` that differ.
Load load_on(double ids, double slots, double tokens, double most_rows) {
  return {std::min(tokens * slots, ids * most_rows),
          ids * (1 - std::pow(std::max(0.0, 1 - slots / ids), tokens))};
}

class Router {
 public:
  Router(const Problem& problem, Routing routing, std::uint64_t seed)
      : problem_(problem),
        routing_(routing),
        ids_(ids_of(problem)),
        random_(seed),
        first_busy_(below(ids_)) {}

  Routes layer() {
    const Experts& experts = problem_.experts;
    Routes routes{.expert_map = bytes_of_numbers(expert_map())};
    routes.router_weights.resize(bytes_of(experts.router_type, problem_.m * experts.top));
    Numbers all;
    for (std::int64_t token = 0; token < problem_.m; ++token) {
      const bool is_padding = routing_ == Routing::nowhere || happens(8);
      for (std::int64_t id : choose(token, experts.top)) {
        double weight =
            std::exp2(static_cast<double>(below(512)) / 256 - 1) / static_cast<double>(experts.top);
        if (happens(8)) weight *= static_cast<double>(-below(2));
        if (happens(6) && std::ssize(all) > token * experts.top) id = all.back();
        if (is_padding || happens(5)) id = outside(ids_, experts.wide_ids);
        // Engines leave the weights of padding as they find them.
        if (id < 0 || id >= ids_) weight = NAN;
        reference::store_code(experts.router_type, routes.router_weights.data(), std::ssize(all),
                              reference::encode(experts.router_type, weight));
        all.push_back(id);
      }
    }
    routes.groups = bytes_of_numbers(all, experts.wide_ids);
    return routes;
  }

  Numbers offsets() {
    Numbers ends = sizes(problem_.m - (hostile() ? problem_.m / 8 : 0));
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (std::int64_t group = 0; group < ids_; ++group) {
      if (happens(4)) ends[group] = one_of({-1, INT32_MIN, ends[group] / 2});
      if (group + 2 >= ids_ && happens(4)) ends[group] = one_of({problem_.m + 1, INT32_MAX});
    }
    return ends;
  }

  Numbers row_ids() {
    Numbers ids;
    const Numbers rows = sizes(problem_.m);
    for (std::int64_t group = 0; group < ids_; ++group) {
      const std::int64_t padding = happens(2) ? below(rows[group]) : 0;
      ids.insert(ids.end(), rows[group] - padding, group);
      ids.insert(ids.end(), padding, -1);
    }
    ids.resize(problem_.m, -1);
    for (std::int64_t& id : ids) {
      if (happens(24)) id = one_of({below(ids_), outside(ids_)});
    }
    return ids;
  }

  Numbers counts() {
    Numbers rows = sizes((problem_.m * ids_ + 1) / 2);
    for (std::int64_t& count : rows)
      count = happens(2) ? one_of({0, problem_.m, outside(problem_.m)}) : std::min(count, problem_.m);
    return rows;
  }

 private:
  [[nodiscard]] bool hostile() const { return routing_ == Routing::hostile; }
  std::int64_t below(std::int64_t end) { return end > 0 ? static_cast<std::int64_t>(random_() % end) : 0; }
  /// Only a hostile routing has mishaps.
  bool happens(std::int64_t odds) { return hostile() && below(odds) == 0; }
  std::int64_t one_of(std::initializer_list<std::int64_t> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  /// A wide number would be in range if it were cut to 32 bits.
  std::int64_t outside(std::int64_t end, bool wide = false) {
    if (wide && below(3) == 0) return one_of({INT64_MIN, std::int64_t{1} << 32}) + below(end);
    return one_of({-1, -1, end, end + 1, -2, INT32_MAX, INT32_MIN});
  }

  /// Appends `count` ids from a range. They differ until it has run out.
  void draw(Numbers& chosen, std::int64_t count, std::int64_t first, std::int64_t range) {
    for (std::int64_t drawn = 0; drawn < count;) {
      const std::int64_t id = (first_busy_ + first + below(range)) % std::max<std::int64_t>(ids_, 1);
      if (drawn < range && std::ranges::find(chosen, id) != chosen.end()) continue;
      chosen.push_back(id);
      ++drawn;
    }
  }

  Numbers choose(std::int64_t token, std::int64_t top) {
    Numbers chosen;
    if (routing_ == Routing::even || !can_skew(ids_, top)) {
      draw(chosen, top, 0, ids_);
      return chosen;
    }
    const std::int64_t busy = busy_slots(token, top);
    draw(chosen, busy, 0, kBusyGroups);
    draw(chosen, top - busy, kBusyGroups, ids_ - kBusyGroups);
    std::shuffle(chosen.begin(), chosen.end(), random_);
    return chosen;
  }

  /// How many of `rows` each group gets.
  Numbers sizes(std::int64_t rows) {
    Numbers sizes(ids_);
    if (routing_ == Routing::nowhere || ids_ == 0) return sizes;
    for (std::int64_t row = 0; row < rows; ++row) ++sizes[choose(row, 1)[0]];
    for (std::int64_t group = 1; group < ids_; ++group) {
      if (happens(4)) sizes[group] += std::exchange(sizes[group - 1], 0);
    }
    return sizes;
  }

  /// The experts lie at random among the ids, and the other ids are another device's.
  Numbers expert_map() {
    Numbers map(problem_.experts.mapped_ids, -1);
    std::iota(map.begin(), map.begin() + std::min(std::ssize(map), problem_.batch), 0);
    std::shuffle(map.begin(), map.end(), random_);
    for (std::int64_t& expert : map) {
      if (happens(4)) expert = one_of({below(problem_.batch), outside(problem_.batch)});
    }
    return map;
  }

  const Problem& problem_;
  Routing routing_;
  std::int64_t ids_;  ///< Those below this are in range.
  std::mt19937_64 random_;
  std::int64_t first_busy_;
};

}  // namespace

std::string_view name_of(Routing routing) {
  constexpr std::array<std::string_view, 5> kNames{"even", "skewed", "mixed", "hostile", "nowhere"};
  return kNames.at(static_cast<std::size_t>(routing));
}

Load expected_load(const Problem& problem, Routing routing) {
  const auto m = static_cast<double>(problem.m);
  const auto groups = static_cast<double>(problem.batch);
  if (!problem.grouped() || problem.batch == 0) return {m * groups, groups};
  const auto ids = static_cast<double>(ids_of(problem));
  const std::int64_t top = problem.routed() ? problem.experts.top : 1;
  const bool counted = problem.grouping == Grouping::counts;
  const auto on = [&](double some, double slots) {
    return load_on(some, slots, counted ? std::ceil(m * groups / 2) : m, counted ? m : HUGE_VAL);
  };
  const Load even = on(ids, static_cast<double>(top));
  Load skewed = even;
  if (can_skew(ids_of(problem), top) && top > 0) {
    const double busy = static_cast<double>(busy_slots(0, top) + busy_slots(1, top)) / 2;
    const Load few = on(kBusyGroups, busy);
    const Load others = on(ids - kBusyGroups, static_cast<double>(top) - busy);
    skewed = {few.rows + others.rows, few.groups + others.groups};
  }
  const double skew = routing == Routing::mixed ? 0.5 : routing == Routing::skewed ? 1 : 0;
  const double ours = std::min(1.0, groups / ids);
  return {ours * std::lerp(even.rows, skewed.rows, skew), ours * std::lerp(even.groups, skewed.groups, skew)};
}

Routes draw_routes(const Problem& problem, Routing routing, std::uint64_t seed) {
  if (routing == Routing::mixed) routing = seed % 2 == 0 ? Routing::skewed : Routing::even;
  Router router(problem, routing, seed);
  switch (problem.grouping) {
    case Grouping::none: break;
    case Grouping::offsets: return {bytes_of_numbers(router.offsets())};
    case Grouping::row_ids: return {bytes_of_numbers(router.row_ids())};
    case Grouping::counts: return {bytes_of_numbers(router.counts())};
    case Grouping::routed: return router.layer();
  }
  return {};
}

}  // namespace gemmsmith::measure
