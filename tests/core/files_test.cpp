#include "core/files.hpp"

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

TEST(Files, AFailedWriteLeavesNothing) {
  const test::Scratch scratch;
  EXPECT_TRUE(refuses<Error>([&] { write_file(scratch / "no/file", "x"); }, "no/file: cannot be written"));
  EXPECT_TRUE(refuses<Error>([&] { write_file(scratch.path(), "x"); }, "cannot be written"));
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

}  // namespace
}  // namespace gemmsmith
