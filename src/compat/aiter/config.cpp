#include "compat/aiter/config.hpp"

#include <array>
#include <bit>
#include <ranges>
#include <set>

#include "core/files.hpp"
#include "core/prologue.hpp"
#include "core/refuse.hpp"
#include "io/line_reader.hpp"
#include "io/text.hpp"

namespace gemmsmith::aiter {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostBytes = 256 << 10;
constexpr std::size_t kMostFiles = 100'000;

/// A nested default's folder is its family in lower case, and with underscores for dashes. These restore it.
constexpr auto kDashedParts =
    std::to_array<std::string_view>({"GEMM-", "FUSED-", "FF-", "-A16W16", "-gated", "-fused"});

std::string folder_of(std::string_view family) {
  std::string folder = to_lower(family);
  std::ranges::replace(folder, '-', '_');
  return folder;
}

std::string family_of_folder(const std::string& folder) {
  std::string family = folder;
  for (char& letter : family) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  for (const std::string_view part : kDashedParts) {
    if (const std::size_t at = folder.find(folder_of(part)); at != std::string::npos)
      family.replace(at, part.size(), part);
  }
  return family;
}

bool is_backend(const fs::path& folder) {
  return folder.filename() == "triton" || folder.filename() == "gluon";
}

void split_stem(std::string_view stem, ConfigName& name) {
  const std::size_t equals = stem.find('=');
  const std::size_t dash = equals == std::string_view::npos ? equals : stem.rfind('-', equals);
  name.family = stem.substr(0, dash);
  if (dash != std::string_view::npos) name.suffix = stem.substr(dash + 1);
}

std::int64_t k_in(std::string_view suffix) {
  const std::size_t at = suffix.rfind("K=");
  return at == std::string_view::npos ? 0 : to_integer<std::int64_t>(suffix.substr(at + 2)).value_or(0);
}

const io::JsonMember* last_named(const std::vector<io::JsonMember>& members, std::string_view name) {
  const auto found = std::ranges::find(members.rbegin(), members.rend(), name, &io::JsonMember::name);
  return found != members.rend() ? &*found : nullptr;
}

std::int64_t number_in(const io::JsonMember& entry, std::initializer_list<std::string_view> names,
                       int fallback) {
  for (const std::string_view name : names) {
    if (const io::JsonMember* member = last_named(entry.members, name))
      return to_integer<int>(member->text).value_or(0);
  }
  return fallback;
}

std::vector<io::JsonMember> checked(std::vector<io::JsonMember> entries) {
  for (const io::JsonMember& entry : entries) {
    for (const io::JsonMember& member : entry.members) {
      const bool is_count = member.name.starts_with("BLOCK_") || member.name == "NUM_KSPLIT";
      if (is_count && to_integer<int>(member.text).value_or(0) < 1)
        refuse("{} of {} is {}, but must be a whole number from 1", excerpt(member.name), excerpt(entry.name),
               excerpt(member.text));
    }
  }
  return entries;
}

std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

std::string object_text(const std::vector<io::JsonMember>& members, const std::string& indent) {
  std::string text = "{";
  for (const io::JsonMember& member : members) {
    text += fmt::format("{}\n{}    {}: {}", text.size() > 1 ? "," : "", indent, io::quote_json(member.name),
                        member.is_object() ? object_text(member.members, indent + "    ") : member.text);
  }
  return text + '\n' + indent + '}';
}

}  // namespace

std::optional<ConfigName> ConfigName::of(const fs::path& path) {
  if (!same_letters(path.extension().string(), ".json")) return std::nullopt;
  const std::string stem = path.stem().string();
  const fs::path folder = fs::absolute(path).lexically_normal().parent_path();
  ConfigName name;
  if (std::string_view rest = stem; stem.starts_with("gfx") && contains(stem, "-")) {
    name = {.arch = std::string(take_until(rest, '-')), .layout = Layout::flat};
    name.backend = is_backend(folder) ? folder.filename().string() : "";
    split_stem(rest, name);
    return name;
  }
  const fs::path backend = folder.parent_path().parent_path();
  if (folder.parent_path().filename() != "gemm" || !is_backend(backend)) return std::nullopt;
  name = {.arch = backend.parent_path().filename().string(), .backend = backend.filename().string()};
  split_stem(stem == "DEFAULT" ? family_of_folder(folder.filename().string()) : stem, name);
  return name;
}

fs::path ConfigName::path() const {
  const std::string stem = suffix.empty() ? family : family + '-' + suffix;
  if (layout == Layout::flat) return fs::path("gemm") / backend / (arch + '-' + stem + ".json");
  return fs::path(arch) / backend / "gemm" / folder_of(family) /
         ((suffix.empty() ? "DEFAULT" : stem) + ".json");
}

ConfigName ConfigName::in(Layout other) const {
  if (other == layout || backend == "gluon") return {arch, family, suffix, other, backend};
  return {arch, family, suffix, other, other == Layout::nested ? "triton" : ""};
}

std::string config_family(const Problem& call) {
  const Problem problem = after_prologue(call);
  const std::string start = problem.batch > 1 ? "BATCHED_GEMM-" : "GEMM-";
  const std::string packed = problem.b.order == Order::packed ? "_PRESHUFFLED" : "";
  if (problem.a.type != problem.b.type || problem.grouped()) return "";
  if (problem.a_scales.kind == Scaling::block) return start + "A8W8_BLOCKSCALE" + packed;
  if (problem.a_scales.kind == Scaling::mx) return start + "AFP4WFP4" + packed;
  if (!packed.empty()) return "";
  if (is_16bit(problem.a.type)) return start + "A16W16";
  return bits_of(problem.a.type) == 8 ? start + "A8W8" : "";
}

std::optional<Precision> precision_of_family(std::string_view family) {
  if (contains(family, "A8W8_BLOCKSCALE")) return Precision::fp8_block;
  if (contains(family, "A8W8")) return Precision::int8;
  if (contains(family, "AFP4WFP4")) return Precision::mxfp4;
  return contains(family, "A16W16") ? std::optional(Precision::bf16) : std::nullopt;
}

std::string shape_suffix(const Problem& problem) { return fmt::format("N={}-K={}", problem.n, problem.k); }

std::vector<std::int64_t> bounds_of(std::string_view family) {
  if (family == "GEMM-A16W16-gated") return {64, 128, 256, 512, 2048};
  if (family == "FF-A16W16-fused") return {4, 8, 64, 4096};
  std::vector<std::int64_t> bounds{1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192};
  if (family == "GEMM-AFP4WFP4_PRESHUFFLED") bounds.front() = 31;
  if (family == "BATCHED_GEMM-AFP4WFP4") bounds.front() = 320;
  std::ranges::sort(bounds);
  return bounds;
}

Config Config::load(const fs::path& path) {
  std::ifstream stream = open_input(path);
  io::LineReader lines(stream, path.string());
  std::string text;
  try {
    while (const std::optional<io::Line> line = lines.next()) {
      text.append(line->text).push_back('\n');
      if (text.size() > kMostBytes) refuse("is larger than the limit of {} bytes", kMostBytes);
    }
    return {path, ConfigName::of(path).value_or(ConfigName{}), checked(io::parse_members(text))};
  } catch (const InputError& error) {
    refuse("{}: {}", path.string(), error.what());
  }
}

std::string Config::text() const { return object_text(members, "") + '\n'; }

const io::JsonMember* Config::find(std::string_view key) const { return last_named(members, key); }

const io::JsonMember* Config::entry_for(std::int64_t m) const {
  const std::vector<std::int64_t> bounds = bounds_of(name.family);
  for (const std::int64_t bound : bounds) {
    if (const io::JsonMember* entry = find(fmt::format("M_LEQ_{}", bound)); entry != nullptr && m <= bound)
      return entry;
  }
  for (const std::int64_t bound : std::views::reverse(bounds)) {
    if (const io::JsonMember* entry = find(fmt::format("M_GEQ_{}", bound)); entry != nullptr && m >= bound)
      return entry;
  }
  return find("any");
}

std::vector<Fault> Config::faults() const {
  // Every choice changes at a bound or just past it.
  std::set<const io::JsonMember*> taken;
  std::set<std::string> listed{"any"};
  for (const std::int64_t bound : bounds_of(name.family)) {
    listed.insert({fmt::format("M_LEQ_{}", bound), fmt::format("M_GEQ_{}", bound)});
    taken.insert({entry_for(bound - 1), entry_for(bound), entry_for(bound + 1)});
  }
  std::vector<Fault> found;
  const auto add = [&](const char* kind, std::string cause) {
    found.push_back({source.string(), kind, std::move(cause)});
  };
  for (const io::JsonMember& member : members) {
    const std::string key = excerpt(member.name);
    if (!member.is_object()) {
      if (listed.contains(member.name)) add("bad entry", key + " is not an object");
    } else if (find(member.name) != &member) {
      add("duplicate", key + " comes again, and only the last one is read");
    } else if (!listed.contains(member.name)) {
      add("dead key", fmt::format("{} is never looked up: the bounds are {}", key,
                                  fmt::join(bounds_of(name.family), ", ")));
    } else if (!taken.contains(&member) && member.name != "any") {
      add("dead key", key + " is never taken: other keys come first for every M");
    } else {
      const std::int64_t k = k_in(name.suffix);
      const std::string fault = Tiling::of(member, name.family, k).scale_fault(name.family, k);
      if (!fault.empty()) add("broken scale block", key + ' ' + fault);
    }
  }
  if (taken.contains(nullptr)) add("gap", "there is no key 'any', so some values of M have no entry");
  return found;
}

Tiling Tiling::of(const io::JsonMember& entry, std::string_view family, std::int64_t problem_k) {
  Tiling tiling{number_in(entry, {"BLOCK_SIZE_M", "BLOCK_M"}, 0),
                number_in(entry, {"BLOCK_SIZE_N", "BLOCK_N"}, 0),
                number_in(entry, {"BLOCK_SIZE_K", "BLOCK_K"}, 0), number_in(entry, {"NUM_KSPLIT"}, 1)};
  if (family != "GEMM-A8W8" || problem_k <= 0) return tiling;
  while (tiling.splits > 1 && tiling.k > ceil_div(problem_k, tiling.splits)) tiling.splits /= 2;
  const std::int64_t slice = ceil_div(problem_k, tiling.splits);
  if (tiling.k > slice)
    tiling.k = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(slice)));
  tiling.k = std::max<std::int64_t>(tiling.k, 16);
  if (tiling.splits > 1) tiling.splits = ceil_div(problem_k, ceil_div(slice, tiling.k) * tiling.k);
  return tiling;
}

std::string Tiling::scale_fault(std::string_view family, std::int64_t problem_k) const {
  if (!contains(family, "GEMM-A8W8_BLOCKSCALE")) return "";
  if (k != kScaleBlock)
    return fmt::format("has BLOCK_SIZE_K {}, but a scale block is {} long", k, kScaleBlock);
  if (splits == 1 || problem_k % (kScaleBlock * splits) == 0) return "";
  return fmt::format(
      "splits K={} into {} slices of {}, which cuts scale blocks of {} and gives wrong results", problem_k,
      splits, ceil_div(problem_k, splits), kScaleBlock);
}

std::vector<ConfigName> default_names(const std::string& arch, const std::string& family) {
  return {{arch, family}, {arch, family, "", Layout::nested, "gluon"}, {arch, family, "", Layout::flat, ""}};
}

std::vector<Config> load_configs(const fs::path& root) {
  std::set<fs::path> paths;
  std::error_code error;
  std::size_t seen = 0;
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    if (++seen > kMostFiles) refuse("{}: holds more than the limit of {} files", root.string(), kMostFiles);
    const std::optional<ConfigName> name = ConfigName::of(entry->path());
    // Attention and the other operations have their configs in the same tree.
    if (name && (contains(name->family, "GEMM") || name->family.starts_with("FF-")))
      paths.insert(entry->path());
  }
  if (error) refuse("{}: cannot be read: {}", root.string(), error.message());
  std::vector<Config> configs;
  for (const fs::path& path : paths) configs.push_back(Config::load(path));
  return configs;
}

}  // namespace gemmsmith::aiter
