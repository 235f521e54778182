#include "bench/sweep_file.hpp"

#include <algorithm>
#include <cmath>

#include "core/refuse.hpp"
#include "core/text.hpp"
#include "io/line_reader.hpp"
#include "io/text.hpp"

namespace gemmsmith::bench {
namespace {

constexpr std::string_view kMagic = "gemmsmith-sweep";
constexpr std::string_view kVersion = "1";
constexpr std::int64_t kMostLines = 4'000'000;

double parse_number(std::string_view text) {
  const double value = to_real(text).value_or(-1);
  if (!std::isfinite(value) || value < 0) refuse("{} is not a number from 0 up", excerpt(text));
  return value;
}

/// Each line is a word and its value.
class SweepParser {
 public:
  void take(std::string_view line) {
    const std::string_view word = line.substr(0, line.find_first_of(kBlanks));
    const std::string_view value = strip_blanks(line.substr(word.size()));
    if (ended_) refuse("there is more after the line 'end'");
    if (!started_) {
      start(word, value);
    } else if (word == "device") {
      sweep_.device = value;
    } else if (word == "efficiency") {
      sweep_.efficiency = parse_number(value);
    } else if (word == "problem") {
      close_problem();
      sweep_.problems.push_back({parse_problem(value)});
      validate(sweep_.problems.back().problem);
    } else if (word == "end") {
      close_problem();
      ended_ = true;
    } else {
      const double us = parse_number(word);
      add_time(us, Solution::parse(value));
    }
  }

  Sweep finish(const std::string& name) && {
    if (!started_) refuse("{} is empty", name);
    if (!ended_) refuse("{} is truncated: its last line is not 'end'", name);
    if (sweep_.device.empty()) refuse("{} names no device", name);
    if (sweep_.problems.empty()) refuse("{} holds no problem", name);
    return std::move(sweep_);
  }

 private:
  void start(std::string_view word, std::string_view version) {
    if (word != kMagic) refuse("this is not a recorded sweep, which starts with '{}'", kMagic);
    if (version != kVersion)
      refuse("the format has version {}, and only {} is known", excerpt(version), kVersion);
    started_ = true;
  }

  void add_time(double us, const Solution& solution) {
    if (sweep_.problems.empty()) refuse("a time comes before the first problem");
    if (us == 0) refuse("a time of 0 cannot have been measured");
    if (!sweep_.problems.back().times_us.emplace(solution, us).second)
      refuse("{} has two times for one problem", solution.name());
  }

  void close_problem() const {
    if (!sweep_.problems.empty() && sweep_.problems.back().times_us.empty())
      refuse("the problem before this line has no times");
  }

  Sweep sweep_;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace

std::string write_sweep(const Sweep& sweep) {
  std::string text =
      fmt::format("{} {}\ndevice {}\nefficiency {:.4f}\n", kMagic, kVersion, sweep.device, sweep.efficiency);
  for (const SweptProblem& swept : sweep.problems) {
    text += fmt::format("\nproblem {}\n", to_string(swept.problem));
    std::multimap<double, std::string> by_time;
    for (const auto& [solution, us] : swept.times_us) by_time.emplace(us, solution.name());
    for (const auto& [us, solution] : by_time) text += fmt::format("{:.5g} {}\n", us, solution);
  }
  return text + "\nend\n";
}

Sweep read_sweep(std::istream& input, const std::string& name) {
  io::LineReader reader(input, name);
  SweepParser parser;
  while (const std::optional<io::Line> line = reader.next()) {
    if (line->number > kMostLines) refuse("{} has more than {} lines", name, kMostLines);
    const std::string_view text = strip_blanks(line->text);
    if (text.empty() || text.starts_with('#')) continue;
    try {
      parser.take(text);
    } catch (const InputError& error) {
      refuse("{}:{}: {}{}", name, line->number, error.what(),
             line->ended ? "" : " (the file may be truncated)");
    }
  }
  return std::move(parser).finish(name);
}

}  // namespace gemmsmith::bench
