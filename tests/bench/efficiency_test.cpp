#include "bench/efficiency.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <sstream>

#include "core/files.hpp"
#include "gemmsmith/error.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::bench {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string kHead = "gemmsmith-sweep 1\ndevice Some GPU\nefficiency 0.5000\n";
const std::string kProblem = "\nproblem m=8 n=64 k=32 a=bf16 b=bf16 d=bf16\n";
const std::string kSweep = kHead + kProblem + "8 cuda.best\n10 cuda.fair.stages4\n16 cuda.poor\n\nend\n";

Sweep read(const std::string& text) {
  std::istringstream input(text);
  return read_sweep(input, "x.sweep");
}

std::optional<Pick> replay_ranking(std::initializer_list<const char*> names, std::size_t top) {
  std::vector<Candidate> ranking;
  for (const char* name : names) ranking.push_back({Solution::parse(name), 12});
  return replay(read(kSweep).problems.at(0), ranking, top);
}

TEST(SweepFile, IsWrittenAsItWasRead) { EXPECT_EQ(write_sweep(read(kSweep)), kSweep); }

TEST(SweepFile, ReadsTheSameWithABomCommentsAndCarriageReturns) {
  std::string saved = "\xEF\xBB\xBF# A remark\r\n";
  for (const char letter : kSweep) saved += letter == '\n' ? std::string(" \r\n") : std::string(1, letter);
  EXPECT_EQ(read(saved), read(kSweep));
}

TEST(SweepFile, NamesTheLineAndTheCauseOfAFault) {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"", "empty"},
      {"M,N,K\n", "x.sweep:1: this is not a recorded sweep"},
      {"gemmsmith-sweep 2\n", "version '2'"},
      {kHead + kProblem + "8 cuda.best\n", "truncated"},
      {kHead + "8 cuda.best\n", "x.sweep:4: a time comes before"},
      {kHead + kProblem + "nan cuda.best\n", "x.sweep:6: 'nan' is not a number"},
      {kHead + kProblem + "8 cuda.best\n9 cuda.best\n", "x.sweep:7: cuda.best has two times"},
      {kHead + kProblem + "end\n", "has no times"},
      {kSweep + kSweep, "more after the line 'end'"}};
  for (const auto& fault : faults)
    EXPECT_THAT([&] { read(fault.first); }, ThrowsMessage<InputError>(HasSubstr(fault.second)));
}

TEST(Replay, ScoresThePickAndTheFirstFew) {
  const std::vector picks{replay_ranking({"cuda.poor", "cuda.fair.stages4", "cuda.best"}, 2).value(),
                          replay_ranking({"cuda.best", "cuda.poor"}, 2).value()};
  EXPECT_EQ(picks[0].efficiency(), 0.5);
  EXPECT_EQ(picks[0].top_us, 10);
  EXPECT_THAT(picks_text(picks), ContainsRegex("all +2 +0.750 +0.525 +0.500 +0.900 +0.375"));
}

TEST(Replay, HoldsAWinnerThatIsNoLongerListedAgainstTheModel) {
  EXPECT_EQ(replay_ranking({"cuda.fair.stages4"}, 5).value().efficiency(), 0.8);
}

TEST(Replay, SaysWhenThePickWasNotRecorded) {
  const std::array picks{replay_ranking({"cuda.new", "cuda.poor"}, 5).value()};
  EXPECT_EQ(picks[0].picked.solution.name(), "cuda.poor");
  EXPECT_THAT(picks_text(picks), HasSubstr("For 1 of 1 problems the model's pick was not recorded"));
  EXPECT_FALSE(replay_ranking({"cuda.new"}, 5).has_value());
}

TEST(Replay, RunsTheHopperModelWithoutTheHardware) {
  Sweep sweep{.device = "NVIDIA H100 80GB HBM3",
              .problems = {{make_problem(8, 4096, 4096, Precision::bf16)}}};
  const model::Profile profile = profile_for(sweep);
  const std::vector<Candidate> ranking = predict(sweep.problems[0].problem, profile);
  sweep.problems[0].times_us = {{ranking.at(0).solution, 20}, {ranking.at(1).solution, 15}};
  EXPECT_EQ(mean_efficiency(replay(sweep, profile, 5)), 0.75);
  EXPECT_THAT([&] { replay(read(kSweep), profile, 5); },
              ThrowsMessage<InputError>(HasSubstr("record the sweep again")));
  EXPECT_THAT([] { profile_for(read(kSweep)); }, ThrowsMessage<InputError>(HasSubstr("'Some GPU'")));
}

/// After improving the model, raise a file's figure with `gemmsmith bench --replay FILE --record FILE`.
TEST(Replay, TheModelRanksRecordedSweepsAsWellAsItDid) {
  const std::filesystem::path folder = GEMMSMITH_SWEEPS;
  ASSERT_FALSE(std::filesystem::is_empty(folder)) << "no sweep is recorded in " << folder;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::ifstream input = open_input(file.path());
    const Sweep sweep = read_sweep(input, file.path().string());
    const std::vector<Pick> picks = replay(sweep, profile_for(sweep), 5);
    EXPECT_GE(mean_efficiency(picks), sweep.efficiency - 0.003) << file.path() << "\n" << picks_text(picks);
    EXPECT_LE(std::ranges::count_if(picks, &Pick::passed_over), std::ssize(picks) / 10)
        << file.path() << " lacks the times of too many picks; record it again";
  }
}

}  // namespace
}  // namespace gemmsmith::bench
