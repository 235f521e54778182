#include "compat/tunableop/results.hpp"

#include <ranges>
#include <set>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/line_reader.hpp"
#include "io/messages.hpp"
#include "io/text.hpp"
#include "runtime/tuning_table.hpp"

namespace gemmsmith::tunableop {
namespace {

std::string_view value_of(const Validators& validators, const std::string& key) {
  const auto found = validators.find(key);
  return found != validators.end() ? std::string_view(found->second) : "";
}

std::string_view type_name(DType type) {
  switch (type) {
    case DType::f64: return "double";
    case DType::f32: return "float";
    case DType::f16: return "Half";
    case DType::bf16: return "BFloat16";
    case DType::e4m3: return "Float8_e4m3fn";
    case DType::e5m2: return "Float8_e5m2";
    case DType::e4m3_fnuz: return "Float8_e4m3fnuz";
    case DType::e5m2_fnuz: return "Float8_e5m2fnuz";
    case DType::i8:
    case DType::i32:
    case DType::e2m1:
    case DType::u4:
    case DType::e8m0: break;
  }
  return "";
}

/// Older benches print the plain names for a GPU that has only the other kind.
DType on_gpu(DType type, std::string_view arch) {
  if (!arch.starts_with("gfx94")) return type;
  if (type == DType::e4m3) return DType::e4m3_fnuz;
  return type == DType::e5m2 ? DType::e5m2_fnuz : type;
}

std::string layout_of(const workload::BlasCall& call) {
  return {call.a.transposed ? 'T' : 'N', call.b.transposed ? 'T' : 'N'};
}

/// "OP,PARAMS"; empty for a GEMM that PyTorch does not make. Up to 2.6 it left out the leading dimensions.
std::string signature_of(const workload::HipblasltCall& logged, std::string_view arch, bool is_old) {
  const workload::BlasCall& call = logged.blas;
  const auto name_of = [&](DType type) { return type_name(on_gpu(type, arch)); };
  if (call.swizzled_a || call.numerics.tf32 || name_of(call.a.type).empty() || name_of(call.d.type).empty())
    return "";
  const bool has_bias = call.epilogue.has_bias;
  if ((call.epilogue.activation != Activation::none && !has_bias) || (call.batch > 1 && has_bias)) return "";
  const std::string layout = layout_of(call);
  std::string parameters = fmt::format("{}_{}_{}_{}", to_lower(layout), call.m, call.n, call.k);
  if (call.batch > 1) parameters += fmt::format("_B_{}", call.batch);
  if (!is_old) parameters += fmt::format("_ld_{}_{}_{}", call.a.ld, call.b.ld, call.d.ld);

  if (is_fp8(call.a.type)) {
    const Scaling scaling = call.a.scaling;
    if (is_old || call.batch > 1 || scaling != call.b.scaling ||
        (scaling != Scaling::tensor && scaling != Scaling::rowwise))
      return "";
    return fmt::format("ScaledGemmTunableOp_{}_{}_{}_{},{}_rw_{:d}_bias_{}", name_of(call.a.type),
                       name_of(call.b.type), name_of(call.d.type), layout, parameters,
                       scaling == Scaling::rowwise, has_bias ? name_of(call.epilogue.bias_type) : "None");
  }
  if (call.b.type != call.a.type || call.d.type != call.a.type) return "";
  const char* const unbatched = has_bias ? "GemmAndBias" : "Gemm";
  return fmt::format("{}TunableOp_{}_{},{}", call.batch > 1 ? "GemmStridedBatched" : unbatched,
                     name_of(call.a.type), layout, parameters);
}

void check_owner(const hipblaslt::TuningFile& winners, const Validators& validators) {
  if (is_own_revision(winners.revision))
    refuse(
        "the winners are gemmsmith's own kernels, which PyTorch cannot run; tune with AMD's hipblaslt-bench");
  std::string_view revision = value_of(validators, "HIPBLASLT_VERSION");
  take_until(revision, '-');
  if (revision != winners.revision) {
    refuse(
        "the winners are indices of hipBLASLt {}, but PyTorch's hipBLASLt is {}; tune with the bench of that "
        "build",
        excerpt(winners.revision), revision.empty() ? "not named" : excerpt(revision));
  }
  for (const io::Columns& row : winners.rows) {
    std::string_view tuned = io::value_in(row, "gcnArchName");
    std::string_view wanted = value_of(validators, "GCN_ARCH_NAME");
    if (take_until(tuned, ':') == take_until(wanted, ':')) continue;
    refuse("a winner was tuned on {}, but PyTorch runs on {}", excerpt(io::value_in(row, "gcnArchName")),
           excerpt(value_of(validators, "GCN_ARCH_NAME")));
  }
}

}  // namespace

Validators read_validators(const std::filesystem::path& path) {
  constexpr std::size_t kMost = 100;
  std::ifstream stream = open_input(path);
  io::LineReader lines(stream, path.string());
  Validators validators;
  while (const std::optional<io::Line> line = lines.next()) {
    std::string_view text = line->text;
    if (unquote(take_until(text, ',')) != "Validator" || validators.size() == kMost) continue;
    const std::string key(unquote(take_until(text, ',')));
    validators[key] = unquote(take_until(text, ','));
  }
  if (validators.empty())
    refuse("{}: has no rows 'Validator,KEY,VALUE', so it is no results file of TunableOp", path.string());
  return validators;
}

Results::Results(const hipblaslt::TuningFile& winners, const Validators& validators) {
  check_owner(winners, validators);
  for (const auto& [key, value] : validators) text += fmt::format("Validator,{},{}\n", key, value);
  std::string_view version = value_of(validators, "PT_VERSION");
  const bool is_old =
      take_until(version, '.') == "2" && to_integer<int>(take_until(version, '.')).value_or(7) < 7;
  std::set<std::string> written;
  // hipBLASLt prefers the last of equal rows, and PyTorch the first.
  for (const io::Columns& row : std::views::reverse(winners.rows)) {
    const io::Fields fields = io::fields_of(row);
    // A negative index is a kernel that is made at run time, which PyTorch may not list.
    if (fields.text({"solution_index"}).starts_with('-')) continue;
    try {
      const workload::HipblasltCall call = workload::HipblasltCall::of(fields);
      const std::string signature = signature_of(call, fields.text({"gcnArchName"}), is_old);
      if (signature.empty() || !written.insert(signature).second) continue;
      text +=
          fmt::format("{},Gemm_Hipblaslt_{}{},{:g}\n", signature, is_old ? layout_of(call.blas) + '_' : "",
                      fields.size({"solution_index"}), fields.number({"us"}, 0) / 1e3);
    } catch (const Unsupported&) {
      continue;
    }
  }
  rows = std::ssize(written);
  left_out = std::ssize(winners.rows) - rows;
}

io::Record export_results(const hipblaslt::TuningFile& winners, const Validators& validators,
                          io::ExportedFiles& files) {
  const Results results(winners, validators);
  if (results.left_out > 0)
    io::say(fmt::format("left out {} winners that TunableOp has no row of their own for", results.left_out));
  files.write(files.output, results.text, fmt::format("{} winners", results.rows));
  return {{"rows", results.rows}, {"left_out", results.left_out}};
}

}  // namespace gemmsmith::tunableop
