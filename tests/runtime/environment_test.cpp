// The variables are read once, so each test sets them in a fresh process.
#include <array>
#include <cstdio>
#include <sstream>

#include "gemmsmith/gemmsmith.hpp"
#include "runtime/call_record.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using test::refuses;

Problem problem_of(std::int64_t m) { return make_problem(m, 2, 2, Precision::f32); }

void multiply(std::int64_t m) {
  alignas(16) const std::array<float, 4> in = {};
  alignas(16) std::array<float, 4> out = {};
  matmul(problem_of(m), {.a = in.data(), .b = in.data(), .d = out.data()}, {}, find_device("cpu"));
}

/// Runs `body` in a fresh process, which must print something that matches `pattern` on standard error.
template <typename Body>
void expect_in_fresh_process(const Body& body, const std::string& pattern) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  const auto run = [&] {
    try {
      const test::Scratch scratch;
      body(scratch);
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), pattern);
}

TEST(Environment, TheFirstTableDecidesAndTheLogShowsIt) {
  const auto body = [](const test::Scratch& scratch) {
    const Device& cpu = find_device("cpu");
    const std::string solution = candidates(problem_of(1), cpu).back().solution.name();
    for (const auto& [file, name] : {std::pair{"first", solution}, {"second", "cpu.gone"}}) {
      Table table;
      table.add({.device = cpu.name, .key = table_key(problem_of(1)), .m = 1, .solution = name});
      table.save(scratch / file);
    }
    ::setenv("GEMMSMITH_TABLE", ((scratch / "first").string() + ":" + (scratch / "second").string()).c_str(),
             1);
    ::setenv("GEMMSMITH_LOG", (scratch / "%i.log").c_str(), 1);
    for (const int m : {1, 1, 2}) multiply(m);

    std::istringstream log(read_file(scratch / (std::to_string(::getpid()) + ".log"), 4096));
    std::string line;
    if (!std::getline(log, line) || !is_call_log_header(line)) return;
    while (std::getline(log, line)) {
      const CallRecord call = parse_call_record(line);
      const bool tuned = call.source == Source::table && call.solution == solution;
      std::fprintf(stderr, "%s;", tuned ? "tuned" : call.passed_over.c_str());
    }
  };
  expect_in_fresh_process(body, "^tuned;tuned;no row for this problem covers m=2;$");
}

void expect_with_variable(const char* name, const char* value, const std::string& pattern) {
  const auto body = [&](const test::Scratch& scratch) {
    std::filesystem::current_path(scratch.path());
    ::setenv(name, value, 1);
    multiply(1);
    std::fputs("ran", stderr);
  };
  expect_in_fresh_process(body, pattern);
}

TEST(Environment, AMissingTableIsAnError) {
  expect_with_variable("GEMMSMITH_TABLE", "absent.json", "^GEMMSMITH_TABLE: absent.json: no such file$");
}

TEST(Environment, NoneTurnsTablesOff) { expect_with_variable("GEMMSMITH_TABLE", "none", "^ran$"); }

TEST(Environment, ALogThatCannotBeWrittenIsAnError) {
  expect_with_variable("GEMMSMITH_LOG", "no/calls.log", "^GEMMSMITH_LOG: no/calls.log: cannot be written");
}

TEST(Environment, VerbosePrintsTheChoice) {
  expect_with_variable("GEMMSMITH_VERBOSE", "1", "m=1 n=2 k=2 .*solution=cpu.*source=model\nran");
}

TEST(CallRecord, ReadsBackAndSkipsUnknownFields) {
  const CallRecord record{
      make_problem(8, 64, 32, Precision::nvfp4), "A card", "cuda.k", Source::forced, "a=b", 7};
  EXPECT_TRUE(looks_like_call_record(to_line(record)));
  EXPECT_TRUE(parse_call_record(to_line(record) + " | newer=1\r") == record);
}

TEST(CallRecord, ALineCutShortNeverPassesForAnotherProblem) {
  const std::string line = to_line({make_problem(8, 64, 32, Precision::fp8_block), "card", "cuda.k"});
  for (std::size_t length = 0; length < line.size(); ++length) {
    EXPECT_THROW(parse_call_record(line.substr(0, length)), InputError) << length;
  }
  EXPECT_TRUE(refuses([&] { parse_call_record(line + " | count=0"); }, "count is '0'"));
  EXPECT_TRUE(refuses([] { is_call_log_header("# gemmsmith call log, version 2"); }, "has version '2'"));
}

}  // namespace
}  // namespace gemmsmith
