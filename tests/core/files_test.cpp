#include "core/files.hpp"

#include <fstream>
#include <iterator>

#include "support.hpp"

namespace gemmsmith {
namespace {

namespace fs = std::filesystem;
using test::refuses;

TEST(Files, ReadingNamesTheFileAndTheCause) {
  const test::Scratch scratch;
  const fs::path file = scratch.file("five", "12345");
  EXPECT_EQ(read_file(file, 5), "12345");
  EXPECT_TRUE(refuses([&] { read_file(file, 4); }, "five: is larger than the limit of 4 bytes"));
  EXPECT_TRUE(refuses([&] { read_file(scratch / "absent", 9); }, "absent: no such file"));
  EXPECT_TRUE(refuses([&] { read_file(scratch.path(), 9); }, "is a folder"));
}

TEST(Files, ReplacingKeepsLinksAndPermissionsAndLeavesNoOtherFile) {
  const test::Scratch scratch;
  const fs::path file = scratch.file("target", "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(file, scratch / "link");
  write_file(scratch / "link", "new");
  EXPECT_EQ(read_file(file, 9), "new");
  EXPECT_TRUE(fs::is_symlink(scratch / "link"));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 2);
}

TEST(Files, AnotherToolsFileIsReplacedOnlyIfWeWroteItOrNothingIsLost) {
  const test::Scratch scratch;
  const fs::path file = scratch.file("list", "a\n");
  EXPECT_TRUE(refuses([&] { write_for_other_tool(file, "b\n", "list"); }, "list would be replaced"));
  write_for_other_tool(file, "a\nb\n", "list");
  if (!has_stamp(file, "list")) GTEST_SKIP() << "this file system has no extended attributes";
  EXPECT_TRUE(refuses([&] { write_for_other_tool(file, "c\n", "other kind"); }, "would be replaced"));
  write_for_other_tool(file, "c\n", "list");
  std::ofstream(file, std::ios::app) << "theirs\n";
  EXPECT_TRUE(refuses([&] { write_for_other_tool(file, "d\n", "list"); }, "would be replaced"));
  EXPECT_EQ(read_file(file, 99), "c\ntheirs\n");
}

TEST(Files, AFailedWriteLeavesNothing) {
  const test::Scratch scratch;
  EXPECT_TRUE(refuses<Error>([&] { write_file(scratch / "no/file", "x"); }, "no/file: cannot be written"));
  EXPECT_TRUE(refuses<Error>([&] { write_file(scratch.path(), "x"); }, "cannot be written"));
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

}  // namespace
}  // namespace gemmsmith
