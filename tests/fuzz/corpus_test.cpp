// Each parser's folder holds the seeds of its fuzzer, and as `found-*` the inputs that once broke it.
#include "fuzz/parsers.hpp"
#include "support.hpp"

namespace gemmsmith::fuzz {
namespace {

TEST(FuzzCorpus, SeedsAreAcceptedAndNeitherTheirPiecesNorFindingsDoHarm) {
  const std::filesystem::path corpus = GEMMSMITH_SOURCE_DIR "/tests/fuzz/corpus";
  for (const Parser& parser : parsers()) {
    int seeds = 0;
    for (const auto& entry : std::filesystem::directory_iterator(corpus / parser.name)) {
      SCOPED_TRACE(entry.path());
      const std::string bytes = read_file(entry.path(), 1 << 20);
      bool accepted = false;
      EXPECT_NO_THROW(accepted = parser.accepts(bytes));
      if (entry.path().filename().string().starts_with("found-")) continue;
      ++seeds;
      EXPECT_TRUE(accepted);
      for (std::size_t length = 0; length < bytes.size(); length += 7)
        EXPECT_NO_THROW(static_cast<void>(parser.accepts(bytes.substr(0, length)))) << length;
    }
    EXPECT_GT(seeds, 0) << parser.name;
  }
}

}  // namespace
}  // namespace gemmsmith::fuzz
