#include "compat/aiter/tables.hpp"

#include <cmath>

#include "compat/aiter/kernel_name.hpp"
#include "core/extent.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "gemmsmith/pack.hpp"
#include "io/csv.hpp"
#include "io/problem_cells.hpp"
#include "io/text.hpp"
#include "measure/roofline.hpp"
#include "model/profile.hpp"
#include "workload/shape_list.hpp"

namespace gemmsmith::aiter {
namespace {

namespace fs = std::filesystem;
using io::Cell;

Cell positive(double number) { return number > 0 && std::isfinite(number) ? Cell(number) : Cell(); }

/// The built-in one that fits the GPU, if any.
const model::Profile* profile_of(const Gpu& gpu) {
  static const std::vector<model::Profile> profiles = [] {
    std::vector<model::Profile> all;
    for (const std::string_view id : model::profile_ids()) all.push_back(model::load_profile(id));
    return all;
  }();
  const auto found = std::ranges::find_if(profiles, [&](const model::Profile& profile) {
    return !gpu.arch.empty() && gpu.matches({profile.device.arch, profile.device.compute_units});
  });
  return found != profiles.end() ? &*found : nullptr;
}

Gpu gpu_of(const Device& device) {
  if (device.kind != DeviceKind::hip) return {};
  return {device.arch.substr(0, device.arch.find(':')), device.compute_units};
}

std::string scale_layout_of(const KernelName& kernel) {
  if (!kernel.has_eight_warps) return "";
  return kernel.aqrm ? "reads row-major scales as they are (aqrm)" : "transposes the scales on each call";
}

Choice choice_in(const Config& config, const Problem& problem) {
  const io::JsonMember* const entry = config.entry_for(problem.m);
  if (entry == nullptr)
    return {.where = config.source.string(), .note = "no key takes this M, which is an error"};
  const Tiling tiling = Tiling::of(*entry, config.name.family, problem.k);
  const bool is_shaped = !config.name.suffix.empty();
  return {.solution = entry->name,
          .where = config.source.string(),
          .tile = fmt::format("{}x{}x{}", tiling.m, tiling.n, tiling.k),
          .slices = tiling.splits,
          .is_tuned = is_shaped && entry->name != "any",
          .is_covered = is_shaped,
          .note = tiling.scale_fault(config.name.family, problem.k)};
}

/// The suffixes come in the order in which aiter tries them.
std::vector<std::string> suffixes_of(const Problem& problem) {
  const std::string shape = shape_suffix(problem);
  return {problem.batch > 1 ? fmt::format("B={}-{}", problem.batch, shape) : shape, shape, ""};
}

}  // namespace

bool Tables::are_named_by(const std::string& name) {
  std::error_code ignored;
  if (io::is_csv_name(name) || fs::is_directory(name, ignored)) return true;
  const std::string start = peek_file(name);
  const auto has = [&](std::string_view word) { return contains(start, word); };
  return !has("gemmsmith-t") && (ConfigName::of(name) || has("\"BLOCK_SIZE_M\""));
}

Tables::Tables(const std::string& name) {
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) {
    configs_ = load_configs(name);
    if (configs_.empty()) refuse("{}: is a folder, and holds none of aiter's GEMM configs", name);
    for (const Config& config : configs_) places_.emplace(config.name.path(), places_.size());
    if (places_.size() < configs_.size())
      refuse("{}: holds several trees of configs; name one of them", name);
  } else if (io::is_csv_name(name)) {
    std::vector<fs::path> paths;
    for (std::string_view list = name; !list.empty();) paths.emplace_back(take_until(list, ':'));
    csv_.emplace(fs::exists(name, ignored) ? std::vector<fs::path>{name} : paths);
  } else {
    configs_.push_back(Config::load(name));
  }
}

std::vector<Gpu> Tables::gpus(const Device& device) const {
  if (device.kind == DeviceKind::hip) return {gpu_of(device)};
  std::set<Gpu> all = csv_ ? csv_->gpus() : std::set<Gpu>{};
  for (const Config& config : configs_) all.insert({config.name.arch});
  return all.empty() ? std::vector<Gpu>(1) : std::vector(all.begin(), all.end());
}

Gpu Tables::gpu(const Device& device) const {
  const std::vector<Gpu> all = gpus(device);
  if (all.size() > 1)
    refuse("the table is for {} and for {}; choose with --device, such as mi300x", all[0].label(),
           all[1].label());
  return all.front();
}

std::optional<Precision> Tables::precision() const {
  if (csv_) return workload::precision_in_file_name(csv_->stem());
  const auto precision_of = [](const Config& config) { return precision_of_family(config.name.family); };
  const std::optional<Precision> first = precision_of(configs_.front());
  return std::ranges::count(configs_, first, precision_of) == std::ssize(configs_) ? first : std::nullopt;
}

std::vector<Fault> Tables::faults() const {
  if (csv_) return csv_->faults();
  std::vector<Fault> all;
  for (const Config& config : configs_) {
    std::ranges::move(config.faults(), std::back_inserter(all));
    // The folders of a back end are also read by callers that ask for it.
    ConfigName sibling = config.name;
    sibling.suffix.clear();
    const Config* const first = default_of(sibling.arch, sibling.family);
    if (!places_.empty() && config_at(sibling) == nullptr) {
      all.push_back({config.source.string(), "dead file",
                     fmt::format("it is read only beside {}", sibling.path().string())});
    } else if (first != nullptr && sibling.backend.empty() && first->name.layout == Layout::nested) {
      all.push_back({config.source.string(), "dead file",
                     fmt::format("the folder of {} comes first", first->source.string())});
    }
  }
  return all;
}

const Config* Tables::config_at(const ConfigName& name) const {
  const auto place = places_.find(name.path());
  return place != places_.end() ? &configs_[place->second] : nullptr;
}

const Config* Tables::default_of(const std::string& arch, const std::string& family) const {
  for (const ConfigName& name : default_names(arch, family)) {
    if (const Config* const config = config_at(name)) return config;
  }
  return nullptr;
}

Choice Tables::choose(const Problem& problem, const Gpu& gpu) const {
  return csv_ ? choose_row(problem, gpu) : choose_entry(problem, gpu);
}

Choice Tables::choose_row(Problem problem, const Gpu& gpu) const {
  // A log or a model's config cannot say that aiter will shuffle the weights.
  if (csv_->stem().ends_with("_bpreshuffle")) problem = with_packed_weights(problem);
  const std::optional<Shape> shape = Shape::of(problem, gpu.arch);
  if (!shape) return {.note = "aiter has no table for these types"};
  if (shape->stem != csv_->stem() && !csv_->rows().empty())
    return {.note = fmt::format("it belongs in the table {}", shape->stem)};
  const TunedRow* const row = csv_->find_kernel(problem, gpu);
  if (row == nullptr) return {.note = "no row, so aiter runs its fallback"};
  const TunedRow* const split = csv_->find(problem, gpu);
  const KernelName kernel = KernelName::parse(row->kernel);
  return {.solution = row->kernel,
          .where = row->where,
          .tile = kernel.tile,
          .slices = split != nullptr ? split->slices : 1,
          .row_m = row->problem.m,
          .us = row->us,
          .is_tuned = true,
          .is_covered = !row->has_failed,
          .note = scale_layout_of(kernel)};
}

Choice Tables::choose_entry(const Problem& problem, const Gpu& gpu) const {
  const std::vector<std::string> suffixes = suffixes_of(problem);
  const std::string family = config_family(problem);
  if (places_.empty()) {
    const ConfigName& name = configs_.front().name;
    const std::optional<Precision> own = precision_of_family(name.family);
    const bool is_custom = !name.suffix.starts_with("N=") && !name.suffix.starts_with("B=");
    if (!gpu.matches({name.arch}) || (own && own != precision_of_family(family)) ||
        (!is_custom && std::ranges::count(suffixes, name.suffix) == 0)) {
      return {.note = "aiter does not read this file for this GPU, type and shape"};
    }
    return choice_in(configs_.front(), problem);
  }
  if (family.empty()) return {.note = "aiter has no Triton kernel for these types"};
  const Config* const fallback = default_of(gpu.arch, family);
  if (fallback == nullptr)
    return {.note = fmt::format("{} has no default for {}, which is an error", gpu.arch, family)};
  ConfigName name = fallback->name;
  for (const std::string& suffix : suffixes) {
    name.suffix = suffix;
    if (const Config* const config = config_at(name)) return choice_in(*config, problem);
  }
  return choice_in(*fallback, problem);
}

io::Sheet explain_choices(const Tables& tables, const std::vector<Problem>& problems, const Device& device) {
  io::Sheet sheet;
  for (const Gpu& gpu : tables.gpus(device)) {
    const model::Profile* const profile = profile_of(gpu);
    for (const Problem& problem : problems) {
      const Choice choice = tables.choose(problem, gpu);
      const double predicted =
          profile != nullptr ? model::least_tile_us(problem, profile->device, profile->tiles) : 0;
      sheet.push_back(io::joined(io::problem_cells(problem),
                                 {{"gpu", gpu.label()},
                                  {"solution", choice.solution},
                                  {"where", choice.where},
                                  {"row_m", choice.row_m ? Cell(*choice.row_m) : Cell()},
                                  {"tile", choice.tile},
                                  {"k_slices", choice.slices > 0 ? Cell(choice.slices) : Cell()},
                                  {"is_tuned", choice.is_tuned},
                                  {"measured_us", positive(choice.us)},
                                  {"predicted_us", positive(predicted)},
                                  {"note", choice.note}}));
    }
  }
  return sheet;
}

Analysis::Analysis(const Tables& tuned, const Tables* baseline, const workload::Workload* workload,
                   const Device& device) {
  double before_us = 0;
  double after_us = 0;
  const auto add = [&](const Problem& problem, std::int64_t count, const Gpu& gpu) {
    const Choice after = tuned.choose(problem, gpu);
    const Choice before = baseline != nullptr ? baseline->choose(problem, gpu) : Choice{};
    const bool compares = before.us > 0 && after.us > 0 && before.row_m == after.row_m;
    before_us += compares ? static_cast<double>(count) * before.us : 0;
    after_us += compares ? static_cast<double>(count) * after.us : 0;
    calls = saturating_fma(1, calls, count);
    if (compares) compared_calls = saturating_fma(1, compared_calls, count);
    if (!compares && baseline != nullptr) left_out.add("the tables have no two times at one M", count);
    if (after.is_covered) covered_calls = saturating_fma(1, covered_calls, count);

    Problem measured = problem;
    measured.m = after.row_m.value_or(0);
    const model::Profile* const profile = profile_of(gpu);
    const double limit_us =
        profile != nullptr ? measure::Roofline::of(profile->device, problem).limit_us(measured) : 0;
    const char* const failure = after.is_tuned ? "not timed" : "not tuned";
    problems.push_back(io::joined(io::problem_cells(problem),
                                  {{"gpu", gpu.label()},
                                   {"count", count},
                                   {"row_m", after.row_m ? Cell(*after.row_m) : Cell()},
                                   {"baseline_us", compares ? Cell(before.us) : Cell()},
                                   {"tuned_us", positive(after.us)},
                                   {"speedup", compares ? Cell(before.us / after.us) : Cell()},
                                   {"tflops", positive(measure::flops_of(measured) / 1e6 / after.us)},
                                   {"of_roofline", positive(limit_us / after.us)},
                                   {"status", after.us > 0 ? "ok" : failure},
                                   {"solution", after.solution}}));
  };
  if (workload != nullptr) {
    const Gpu gpu = tuned.gpu(device);
    for (const auto& entry : workload->entries()) add(entry.problem, entry.count, gpu);
  } else {
    for (const TunedRow& row : tuned.csv()->rows()) {
      if (row.gpu.matches(gpu_of(device))) add(row.problem, 1, row.gpu);
    }
  }
  if (after_us > 0) speedup = before_us / after_us;
}

UntunedLists::UntunedLists(const workload::Workload& workload, const Tables* tuned, const Device& device) {
  const Gpu gpu = tuned != nullptr ? tuned->gpu(device) : gpu_of(device);
  const Device& rates = device.kind == DeviceKind::hip ? device : profile_of({"gfx942", 304})->device;
  const bool is_preshuffled =
      tuned != nullptr && tuned->csv() && tuned->csv()->stem().ends_with("_bpreshuffle");
  // Problems that differ only in what aiter's key leaves out share a row.
  std::map<std::string, std::map<std::string, double>> weights;
  for (const auto& entry : workload.entries()) {
    const bool packs = is_preshuffled && bits_of(entry.problem.b.type) == 8;
    const auto shape = Shape::of(packs ? with_packed_weights(entry.problem) : entry.problem, gpu.arch);
    if (!shape) {
      ++foreign;
      continue;
    }
    const std::string text = io::to_csv({shape->cells});
    const std::size_t header = text.find('\n') + 1;
    files[shape->file_name()] = text.substr(0, header);
    if (tuned != nullptr && tuned->choose(entry.problem, gpu).is_covered) {
      ++covered;
    } else {
      weights[shape->file_name()][text.substr(header)] +=
          static_cast<double>(entry.count) *
          measure::Roofline::of(rates, entry.problem).limit_us(entry.problem);
    }
  }
  for (const auto& [name, rows] : weights) {
    std::multimap<double, std::string_view, std::greater<>> heaviest_first;
    for (const auto& [row, weight] : rows) heaviest_first.emplace(weight, row);
    for (const auto& [weight, row] : heaviest_first) files[name] += row;
    shapes += std::ssize(rows);
  }
}

}  // namespace gemmsmith::aiter
