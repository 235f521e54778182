// Each also uses what it has read, since a value that should have been refused does its harm later.
#include "fuzz/parsers.hpp"

#include <array>
#include <sstream>
#include <stdexcept>

#include "bench/sweep_file.hpp"
#include "calibrate/timings.hpp"
#include "compat/aiter/tables.hpp"
#include "compat/hipblaslt/arguments.hpp"
#include "compat/hipblaslt/output.hpp"
#include "compat/quicktune/result_csv.hpp"
#include "compat/tunableop/results.hpp"
#include "core/text.hpp"
#include "report/html.hpp"
#include "runtime/prediction.hpp"
#include "support.hpp"
#include "tune/analyze.hpp"
#include "tune/tables.hpp"
#include "workload/reading.hpp"

namespace gemmsmith::fuzz {
namespace {

namespace fs = std::filesystem;

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

fs::path file_of(std::string_view bytes, std::string_view name = "input") {
  static const test::Scratch scratch;
  std::ofstream(scratch / name, std::ios::binary) << bytes;
  return scratch / name;
}

bool succeeds(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// For formats that share a syntax: all readers run, and one must accept.
void any_of(std::initializer_list<std::function<void()>> readers) {
  if (std::ranges::count_if(readers, succeeds) == 0) throw InputError("every reader refused");
}

const model::Profile& card() {
  static const model::Profile profile = model::load_profile("mi300x");
  return profile;
}

Problem sample() { return make_problem(8, 512, 1024, Precision::fp8_block); }

void check_problem(const Problem& problem) {
  require(succeeds([&] { validate(problem); }), "an invalid problem was read");
  require(
      succeeds([&] { require(parse_problem(to_string(problem)) == problem, "a problem's text is lossy"); }),
      "a problem's text is refused");
  static_cast<void>(table_key(problem));
}

void workload(std::string_view bytes) {
  std::istringstream input{std::string(bytes)};
  const workload::Reading reading = workload::read_stream(input, "input", {.tokens = {3}});
  if (reading.workload.entries().empty()) throw InputError("no problem");
  for (const workload::Workload::Entry& entry : reading.workload.entries()) {
    check_problem(entry.problem);
    require(entry.count >= 0, "a negative count");
  }
}

/// A problem, and on the next line a solution.
void names(std::string_view bytes) {
  const Problem problem = parse_problem(take_until(bytes, '\n'));
  validate(problem);
  check_problem(problem);
  static const model::Profile hopper = model::load_profile("h100");
  static_cast<void>(predict(problem, hopper));
  const Solution solution = Solution::parse(take_until(bytes, '\n'));
  require(Solution::parse(solution.name()) == solution, "a solution's name is lossy");
  const Plan plan(problem, find_device("cpu"), {.solution = solution});
}

void table(std::string_view bytes) {
  const std::array tables{Table::load(file_of(bytes))};
  for (const TableRow& row : tune::merge(tables).table.rows())
    static_cast<void>(tables[0].find(row.device, sample()));
}

void profile(std::string_view bytes) {
  const model::Profile read = model::parse_profile(bytes, "input");
  require(succeeds([&] { model::parse_profile(model::to_json(read), "written"); }), "a profile is lossy");
  static_cast<void>(predict(sample(), read));
}

void sweep(std::string_view bytes) {
  std::istringstream input{std::string(bytes)};
  static_cast<void>(bench::write_sweep(bench::read_sweep(input, "input")));
}

void journal(std::string_view bytes) {
  const fs::path path = file_of(bytes);
  any_of({[&] { static_cast<void>(to_json(tune::analyze(tune::JobList::load(path), {}))); },
          [&] {
            tune::JournalContents journal;
            journal.read(path);
            tune::JobList list;
            for (const measure::Result& result : journal.results) {
              list = {{{result.problem, 1}}, result.device, result.method};
              if (result.ok()) static_cast<void>(tune::row_of(result));
            }
            static_cast<void>(to_html(tune::analyze(list, journal), ""));
          }});
}

void use_aiter_tables(const fs::path& path) {
  const aiter::Tables tables(path.string());
  static_cast<void>(tables.faults());
  for (const aiter::Gpu& gpu : tables.gpus(find_device("cpu")))
    static_cast<void>(tables.choose(sample(), gpu));
  static_cast<void>(tables.csv() ? tables.csv()->text() : tables.configs().at(0).text());
}

void aiter_config(std::string_view bytes) {
  use_aiter_tables(file_of(bytes, "gfx942-GEMM-A8W8_BLOCKSCALE-N=512-K=1024.json"));
}

void aiter_csv(std::string_view bytes) {
  const fs::path path = file_of(bytes, "a8w8_blockscale_tuned_gemm.csv");
  any_of({[&] { use_aiter_tables(path); },
          [&] { calibrate::read_timings(path, card().device, Precision::fp8_block); }});
}

/// The bench's output, tuning files, QuickTune's result, and TunableOp's validators.
void hipblaslt_results(std::string_view bytes) {
  const fs::path path = file_of(bytes);
  workload::Workload log;
  log.add(make_problem(8, 512, 1024, Precision::bf16), 2);
  any_of({[&] {
            if (hipblaslt::parse_output(bytes).blocks.empty()) throw InputError("no result");
          },
          [&] {
            const auto winners = hipblaslt::TuningFile::load(path);
            static_cast<void>(winners.text());
            for (const io::Columns& row : winners.rows)
              static_cast<void>(workload::HipblasltCall::of(io::fields_of(row)).flags());
          },
          [&] { static_cast<void>(quicktune::Analysis(log, path).csv()); },
          [&] { tunableop::read_validators(path); }});
}

void bench_arguments(std::string_view bytes) {
  any_of({[&] {
            std::istringstream line{std::string(bytes)};
            const std::vector<std::string> words(std::istream_iterator<std::string>{line}, {});
            hipblaslt::replay_of(hipblaslt::parse_arguments(words), false);
          },
          [&] {
            for (const hipblaslt::YamlEntry& entry : hipblaslt::read_yaml(file_of(bytes)))
              hipblaslt::replay_of(entry.arguments, true);
          }});
}

constexpr auto kParsers = std::to_array<Parser>({{"workload", workload},
                                                 {"names", names},
                                                 {"table", table},
                                                 {"profile", profile},
                                                 {"sweep", sweep},
                                                 {"journal", journal},
                                                 {"aiter_config", aiter_config},
                                                 {"aiter_csv", aiter_csv},
                                                 {"hipblaslt_results", hipblaslt_results},
                                                 {"bench_arguments", bench_arguments}});

}  // namespace

bool Parser::accepts(std::string_view bytes) const {
  return succeeds([&] { read(bytes); });
}

std::span<const Parser> parsers() { return kParsers; }

}  // namespace gemmsmith::fuzz
