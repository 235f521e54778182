#include "compat/hipblaslt/tuning_file.hpp"

#include <set>

#include "compat/hipblaslt/output.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/line_reader.hpp"
#include "io/text.hpp"
#include "runtime/tuning_table.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::hipblaslt {
namespace {

constexpr std::size_t kMostRows = 200'000;
constexpr std::string_view kPositionalHeader =
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,"
    "stride_d,a_type,b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,amaxD,activation_type,"
    "bias_vector,bias_type,rotating_buffer,hipblaslt-Gflops,hipblaslt-GB/s,us,solution_index,gcnArchName,CUs";

std::string positional_text(const io::Columns& row) {
  io::Columns chosen;
  for (std::string_view names = kPositionalHeader; !names.empty();) {
    const std::string_view name = take_until(names, ',');
    const std::string_view value = io::value_in(row, name);
    chosen.emplace_back(name, value.empty() ? "0" : value);
  }
  return "    " + io::value_line(chosen) + '\n';
}

/// What a row says of its call, in the columns that every release writes, and in our own.
std::string call_in(const io::Columns& row) {
  std::string call = fmt::format("{},{}", io::value_in(row, "device"), io::value_in(row, "table_key"));
  std::string_view names = kPositionalHeader.substr(0, kPositionalHeader.find(",rotating_buffer"));
  while (!names.empty()) call.append(",").append(io::value_in(row, take_until(names, ',')));
  return call;
}

void check_row(const io::Columns& row) {
  const std::string_view index = io::value_in(row, "solution_index");
  if (!to_integer<std::int64_t>(index))
    refuse("solution_index is {}, but must be a whole number", excerpt(index));
  try {
    static_cast<void>(workload::HipblasltCall::of(io::fields_of(row)));
  } catch (const Unsupported&) {
    return;
  }
}

DType logged_type(DType type) {
  if (type == DType::e4m3_fnuz) return DType::e4m3;
  return type == DType::e5m2_fnuz ? DType::e5m2 : type;
}

std::string_view logged_name_of(DType type) { return workload::rocm_name_of(logged_type(type)); }

}  // namespace

TuningFile TuningFile::load(const std::filesystem::path& path) {
  std::ifstream stream = open_input(path);
  io::LineReader lines(stream, path.string());
  TuningFile file;
  std::string header;
  while (const std::optional<io::Line> line = lines.next()) {
    const std::string_view text = strip_blanks(line->text);
    try {
      if (text.empty()) continue;
      if (file.revision.empty()) {
        if (!text.starts_with(kRevisionLabel)) refuse("a tuning file starts with '{}'", kRevisionLabel);
        file.revision = text.substr(kRevisionLabel.size());
      } else if (contains(text, "transA")) {
        header = text;
      } else {
        file.positional = header.empty();
        file.rows.push_back(columns_of(file.positional ? kPositionalHeader : header, text));
        check_row(file.rows.back());
        if (file.rows.size() > kMostRows) refuse("there are more than the limit of {} rows", kMostRows);
      }
    } catch (const InputError& error) {
      refuse("{}:{}: {}", path.string(), line->number, error.what());
    }
  }
  if (file.revision.empty()) refuse("{}: is empty", path.string());
  return file;
}

std::string TuningFile::text() const {
  std::string all = fmt::format("{}{}\n", kRevisionLabel, revision);
  for (const io::Columns& row : rows) all += positional ? positional_text(row) : entry_text(row);
  return all;
}

void TuningFile::put_ahead(std::vector<io::Columns> others) {
  std::set<std::string> calls;
  for (const io::Columns& row : rows) calls.insert(call_in(row));
  std::erase_if(others, [&](const io::Columns& row) { return calls.contains(call_in(row)); });
  rows.insert(rows.begin(), others.begin(), others.end());
}

std::string entry_text(const io::Columns& row) {
  return fmt::format("    {}\n    {}\n", io::header_line(row), io::value_line(row));
}

std::string override_key(const workload::HipblasltCall& call, bool positional) {
  const workload::BlasCall& blas = call.blas;
  return fmt::format("{}{} m={} n={} k={} batch={} {} {} {} {}", blas.a.transposed ? 'T' : 'N',
                     blas.b.transposed ? 'T' : 'N', blas.m, blas.n, blas.k, blas.batch,
                     logged_name_of(blas.a.type), positional ? "*" : logged_name_of(blas.b.type),
                     logged_name_of(blas.c.type), call.compute_type);
}

Problem as_logged(Problem problem) {
  for (Matrix* matrix : {&problem.a, &problem.b, &problem.c, &problem.d})
    matrix->type = logged_type(matrix->type);
  return problem;
}

io::Columns own_solution_columns(const Problem& problem, const std::string& solution, const Device& device) {
  return {{"solution_index", std::to_string(solution_index(solution))},
          {"gcnArchName", device.arch},
          {"CUs", std::to_string(device.compute_units)},
          {"table_key", table_key(problem)},
          {"solution_name", solution},
          {"device", device.name}};
}

}  // namespace gemmsmith::hipblaslt
