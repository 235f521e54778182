#include "compat/aiter/tuned_csv.hpp"

#include <bit>
#include <cmath>
#include <tuple>

#include "compat/aiter/kernel_name.hpp"
#include "core/prologue.hpp"
#include "core/refuse.hpp"
#include "io/csv.hpp"
#include "io/text.hpp"
#include "workload/shape_list.hpp"

namespace gemmsmith::aiter {
namespace {

constexpr double kErrorLimit = 0.05;
constexpr std::size_t kMostColumns = 64;
constexpr std::size_t kMostGpus = 64;
constexpr std::string_view kBatched = "_batched";

std::string torch_name(DType type, bool is_fnuz) {
  switch (type) {
    case DType::bf16: return "torch.bfloat16";
    case DType::f16: return "torch.float16";
    case DType::f32: return "torch.float32";
    case DType::i8: return "torch.int8";
    case DType::e4m3:
    case DType::e4m3_fnuz: return is_fnuz ? "torch.float8_e4m3fnuz" : "torch.float8_e4m3fn";
    case DType::f64:
    case DType::e5m2:
    case DType::e5m2_fnuz:
    case DType::i32:
    case DType::e2m1:
    case DType::u4:
    case DType::e8m0: break;
  }
  return "";
}

/// Spells the column as aiter does, whatever a spreadsheet has made of it.
std::string_view usual_spelling(std::string_view name) {
  if (name == "err_ratio") return name;
  std::string letters(name);
  std::erase(letters, '_');
  for (const std::string_view usual :
       {"gfx",    "cu_num", "B",        "M",          "N",           "K",       "q_dtype_w",
        "bias",   "dtype",  "outdtype", "scaleAB",    "bpreshuffle", "libtype", "kernelId",
        "solidx", "splitK", "us",       "kernelName", "tflops",      "bw",      "errRatio"}) {
    if (same_letters(name, usual) || same_letters(letters, usual)) return usual;
  }
  return name;
}

std::string python_name(bool flag) { return flag ? "True" : "False"; }

std::string stem_of(const Problem& call) {
  const Problem problem = after_prologue(call);
  const DType type = problem.b.type;
  const std::string packed = problem.b.order == Order::packed ? "_bpreshuffle" : "";
  if (problem.a.type != type || problem.grouped()) return "";
  if (problem.b_scales.kind == Scaling::mx) return problem.batch > 1 ? "" : "a4w4_blockscale";
  if (torch_name(type, false).empty() || type == DType::f32) return "";
  if (problem.b_scales.kind == Scaling::block) return problem.batch > 1 ? "" : "a8w8_blockscale" + packed;
  if (problem.batch > 1) return is_16bit(type) ? "bf16_batched" : "a8w8_batched";
  if (is_16bit(type) || (is_fp8(type) && problem.b_scales.kind != Scaling::rowwise))
    return torch_name(problem.d.type, false).empty() ? "" : "bf16";
  return "a8w8" + packed;
}

/// The columns tell only some stems apart. The file's name tells the rest, or else its kernels' do.
std::string stem_of(const std::string& file_name, const io::Fields& row) {
  const std::string kernel = to_lower(row.text({"kernelName"}));
  const std::string hint = contains(file_name, "a8w8") || contains(file_name, "a4w4") ? file_name : kernel;
  if (row.has({"dtype"})) return "bf16";
  if (row.has({"B"})) return contains(hint, "a8w8") ? "a8w8_batched" : "bf16_batched";
  if (contains(hint, "a4w4") || contains(hint, "f4gemm")) return "a4w4_blockscale";
  if (!contains(hint, "a8w8") && !contains(hint, "8gemm") && !row.has({"q_dtype_w"}))
    refuse("the kind of table cannot be told; put its stem, such as a8w8_blockscale, into the file's name");
  return fmt::format("a8w8{}{}", contains(hint, "blockscale") ? "_blockscale" : "",
                     contains(hint, "bpreshuffle") ? "_bpreshuffle" : "");
}

Problem problem_of(const io::Fields& row, const std::string& stem) {
  Problem problem =
      workload::parse_shape(row, workload::precision_in_file_name(stem).value_or(Precision::bf16)).problem;
  if (stem.ends_with("_bpreshuffle")) problem.b.order = Order::packed;
  problem = with_dense_strides(problem);
  if (problem.m > INT32_MAX) refuse("M is {}, but must fit 32 bits", problem.m);
  return problem;
}

std::string usual_arch(std::int64_t compute_units) {
  if (compute_units == 256) return "gfx950";
  return compute_units == 80 || compute_units == 304 ? "gfx942" : "";
}

std::int64_t round_up(std::int64_t m, std::int64_t step) { return (m + step - 1) / step * step; }
std::int64_t power_of_two(std::int64_t m) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(m)));
}

std::int64_t fine_step(std::int64_t m) {
  if (m <= 1024) return m <= 256 ? 16 : 32;
  return m <= 4096 ? 64 : 128;
}

void check_row(const TunedRow& row, const io::Fields& cells, const std::string& stem,
               std::vector<Fault>& faults) {
  const auto add = [&](const char* kind, std::string cause) {
    faults.push_back({row.where, kind, std::move(cause)});
  };
  const std::int64_t k = row.problem.k;
  if (stem.starts_with("a8w8_blockscale") && row.slices > 1 &&
      (k % kScaleBlock != 0 || k / kScaleBlock % row.slices != 0))
    add("broken scale block",
        fmt::format("K={} in {} equal slices cuts scale blocks of {}", k, row.slices, kScaleBlock));
  if (stem == "a8w8_blockscale_bpreshuffle" && KernelName::parse(row.kernel).aqrm)
    add("wrong layout",
        "an _aqrm kernel reads row-major scales, but preshuffled calls pass column-major ones");
  if (stem == "a8w8_blockscale" && !is_one_of(cells.text({"libtype"}, "ck"), {"ck", "cktile"}))
    add("bad entry",
        fmt::format("libtype is {}, but must be ck or cktile", excerpt(cells.text({"libtype"}))));
  if (row.has_failed) add("failed run", "the tuner could not time this row");
  if (const double errors = cells.number({"errRatio", "err_ratio"}, 0); errors > kErrorLimit)
    add("inexact", fmt::format("{:.1f}% of the outputs were wrong when it was tuned", 100 * errors));
}

}  // namespace

bool Gpu::matches(const Gpu& other) const {
  return (arch.empty() || other.arch.empty() || arch == other.arch) &&
         (compute_units == 0 || other.compute_units == 0 || compute_units == other.compute_units);
}

std::string Gpu::label() const {
  if (compute_units == 0) return arch;
  return fmt::format("{}{}{} CUs", arch, arch.empty() ? "" : " with ", compute_units);
}

std::optional<Shape> Shape::of(const Problem& problem, const std::string& arch) {
  Shape shape{stem_of(problem), {{"M", problem.m}, {"N", problem.n}, {"K", problem.k}}};
  if (shape.stem.empty()) return std::nullopt;
  const bool is_fnuz = arch.empty() ? problem.b.type == DType::e4m3_fnuz : arch == "gfx942";
  if (shape.stem.ends_with(kBatched)) shape.cells.emplace(shape.cells.begin(), "B", problem.batch);
  if (shape.stem == "a8w8" || shape.stem == "a8w8_bpreshuffle")
    shape.cells.emplace_back("q_dtype_w", torch_name(problem.b.type, is_fnuz));
  if (shape.stem == "bf16") {
    shape.cells = io::joined(shape.cells, {{"bias", python_name(problem.epilogue.has_bias)},
                                           {"dtype", torch_name(problem.b.type, is_fnuz)},
                                           {"outdtype", torch_name(problem.d.type, is_fnuz)},
                                           {"scaleAB", python_name(problem.b_scales.kind != Scaling::none)},
                                           {"bpreshuffle", python_name(problem.b.order == Order::packed)}});
  }
  return shape;
}

std::string Shape::file_name() const {
  if (!stem.ends_with(kBatched)) return stem + "_untuned_gemm.csv";
  return stem.substr(0, stem.size() - kBatched.size()) + "_untuned_batched_gemm.csv";
}

TunedTable::TunedTable(const std::vector<std::filesystem::path>& paths) {
  for (const std::filesystem::path& path : paths) read(path);
}

void TunedTable::read(const std::filesystem::path& path) {
  std::string stem;
  std::vector<TunedRow> rows;
  const auto names = io::read_csv(path, {"M", "N", "K"}, [&](const io::Fields& given, std::int64_t line) {
    io::Fields cells;
    for (const auto& [name, value] : given.all()) cells.add(usual_spelling(name), value);
    if (!cells.has({"us", "soltimes"})) refuse("us is missing, so this is no table that aiter has tuned");
    if (stem.empty()) stem = stem_of(to_lower(path.filename().string()), cells);
    const double us = cells.number({"us", "soltimes"}, 0);
    TunedRow row{.where = fmt::format("{}:{}", path.string(), line),
                 .gpu = {std::string(cells.text({"gfx"})), cells.size({"cu_num"}, 0)},
                 .problem = problem_of(cells, stem),
                 .kernel = std::string(cells.text({"kernelName", "libtype"})),
                 .us = us > 0 && us != 1 && std::isfinite(us) ? us : 0,
                 .has_failed = us < 0 || !std::isfinite(us)};
    if (!cells.text({"gfx"}, "gfx").starts_with("gfx"))
      refuse("gfx is {}, which is no architecture", excerpt(row.gpu.arch));
    if (row.gpu.arch.empty()) row.gpu.arch = usual_arch(row.gpu.compute_units);
    const auto split_k =
        static_cast<std::int64_t>(std::clamp(to_real(cells.text({"splitK"})).value_or(0), 0.0, 1e6));
    row.slices = KernelName::parse(row.kernel).slices(split_k, stem.starts_with("a4w4"));
    for (const auto& [name, value] : cells.all()) row.cells.emplace_back(name, std::string(value));
    const std::size_t earlier_faults = faults_.size();
    check_row(row, cells, stem, faults_);
    row.has_fault = faults_.size() > earlier_faults;
    rows.push_back(std::move(row));
  });
  if (!stem_.empty() && !stem.empty() && stem != stem_)
    refuse("{}: is a table of {}, but the one before it is of {}", path.string(), stem, stem_);
  if (stem_.empty()) stem_ = stem;
  // The key's columns come first, and a later file may bring more of them.
  auto place = columns_.begin();
  for (const std::string& given : names) {
    if (columns_.size() == kMostColumns) refuse("{}: has {} columns or more", path.string(), kMostColumns);
    const std::string name(usual_spelling(given));
    const auto known = std::ranges::find(columns_, name);
    if (!name.empty()) place = std::next(known != columns_.end() ? known : columns_.insert(place, name));
  }
  for (TunedRow& row : rows) add(std::move(row));
}

void TunedTable::add(TunedRow row) {
  gpus_.insert(row.gpu);
  if (gpus_.size() > kMostGpus)
    refuse("{}: there are more than the limit of {} kinds of GPU", row.where, kMostGpus);
  const std::string key = key_of(row.problem);
  if (key.empty())
    return faults_.push_back({row.where, "bad entry", fmt::format("{} does not take these types", stem_)});
  const auto [known, is_new] = index_[key].emplace(row.gpu, rows_.size());
  if (is_new) return rows_.push_back(std::move(row));
  TunedRow& kept = rows_[known->second];
  faults_.push_back(
      {row.where, "duplicate",
       fmt::format("{} has the same key; in a merge aiter rewrites the files and stops", kept.where)});
  // A kernel that is wrong may well be the fastest.
  const auto rank = [](const TunedRow& each) { return std::tuple(each.has_fault, each.us == 0, each.us); };
  if (rank(row) < rank(kept)) kept = std::move(row);
}

/// The GPU decides the kind of FP8. Tables from before a column was added match any value of it.
std::string TunedTable::key_of(const Problem& problem) const {
  const std::optional<Shape> shape = Shape::of(problem, "gfx950");
  if (!shape || shape->stem != stem_) return "";
  std::string key;
  for (const auto& [name, cell] : shape->cells) {
    if (std::ranges::count(columns_, name) != 0) key += io::to_text(cell) + ',';
  }
  return key;
}

const TunedRow* TunedTable::find_at(Problem problem, const Gpu& gpu,
                                    std::initializer_list<std::int64_t> ms) const {
  for (const std::int64_t m : ms) {
    problem.m = m;
    const auto by_gpu = index_.find(key_of(problem));
    if (by_gpu == index_.end()) continue;
    for (const auto& [each, place] : by_gpu->second) {
      if (each.matches(gpu)) return &rows_[place];
    }
  }
  return nullptr;
}

const TunedRow* TunedTable::find(const Problem& problem, const Gpu& gpu) const {
  const std::int64_t m = problem.m;
  return find_at(problem, gpu,
                 {m, round_up(m, fine_step(m)), m > 8192 && problem.n > 4096 ? 8192 : power_of_two(m)});
}

const TunedRow* TunedTable::find_kernel(const Problem& problem, const Gpu& gpu) const {
  if (stem_ != "a8w8") return find(problem, gpu);
  const std::int64_t m = problem.m;
  std::int64_t padded = m <= 20480 ? 20480 : m;
  if (m <= 16384) padded = m >= 2 && m <= 16 ? 16 : power_of_two(m);
  return find_at(problem, gpu, {m, padded});
}

std::string TunedTable::text() const {
  io::Sheet sheet;
  for (const TunedRow& row : rows_) {
    io::Record& record = sheet.emplace_back();
    for (const std::string& column : columns_) {
      const auto cell = std::ranges::find(row.cells, column, &io::Record::value_type::first);
      std::string value = column == "gfx" ? row.gpu.arch : "";
      if (cell != row.cells.end()) value = io::to_text(cell->second);
      if (value.empty() && !is_one_of(column, {"kernelName", "gfx"})) {
        if (is_one_of(column, {"cu_num", "q_dtype_w", "libtype"}))
          refuse("{}: has no {}, which the other rows have; add that column", row.where, column);
        value = "0";
      }
      // As text, a negative number would be taken for a formula.
      const std::optional<double> negative = value.starts_with('-') ? to_real(value) : std::nullopt;
      record.emplace_back(column, negative ? io::Cell(*negative) : io::Cell(value));
    }
  }
  return sheet.empty() ? fmt::format("{}\n", fmt::join(columns_, ",")) : io::to_csv(sheet);
}

}  // namespace gemmsmith::aiter
