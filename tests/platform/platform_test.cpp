#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <thread>

#include "platform/cleanup.h"
#include "platform/error.h"
#include "platform/files.h"
#include "platform/text.h"
#include "platform/unicode.h"

namespace layerprof {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Text, QuantitiesHaveThreeDigitsEvenWhereRoundingCarries) {
  EXPECT_EQ(format_quantity(999), "999");
  EXPECT_EQ(format_quantity(9'996), "10.0k");
  EXPECT_EQ(format_quantity(999'600), "1.00M");
  EXPECT_EQ(format_quantity(3.628e9), "3.63G");
  EXPECT_EQ(format_bytes(512), "512 B");
}

TEST(Text, IsDecodedFromTheEncodingsThatWindowsSaves) {
  using namespace std::string_view_literals;
  for (const auto bytes : {"2 µs"sv, "2 \xB5s"sv,
                           "\xFF\xFE"
                           "2\0 \0\xB5\0s\0"sv,
                           "\xFE\xFF\0"
                           "2\0 \0\xB5\0s"sv}) {
    EXPECT_EQ(decode_text(bytes), "2 µs");
  }
  EXPECT_EQ(decode_text(""), "");
}

TEST(Text, ACharacterTakesUpToTwoColumns) {
  EXPECT_EQ(columns_of(U'\u0301'), 0);  // A combining accent.
  EXPECT_EQ(columns_of(U'µ'), 1);
  EXPECT_EQ(columns_of(U'层'), 2);
}

TEST(Text, OnlyWhatIsNotUtf8IsReplaced) {
  EXPECT_EQ(to_valid_utf8("aé層😀"), "aé層😀");
  EXPECT_EQ(to_valid_utf8("a\xFFz"), "a\uFFFDz");
  EXPECT_EQ(to_valid_utf8("\xC0\x80"), "\uFFFD\uFFFD");            // Overlong.
  EXPECT_EQ(to_valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");  // A surrogate.
  EXPECT_EQ(to_valid_utf8("\xE5\xB1"), "\uFFFD\uFFFD");            // Cut off.
  EXPECT_TRUE(rc::check([](const std::string& bytes) {
    RC_ASSERT(to_valid_utf8(to_valid_utf8(bytes)) == to_valid_utf8(bytes));
  }));
}

TEST(Files, WritingReplacesTheContentAndLeavesNothingElse) {
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path file = folder.path() / "place" / "a.txt";
  fs::create_directory(file.parent_path());
  write_file(file, "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  check_writable(file);
  EXPECT_EQ(read_file(file), "old");
  write_file(file, "new");
  EXPECT_EQ(read_file(file), "new");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(file.parent_path()), {}), 1);
}

TEST(Files, WritingThroughALinkKeepsTheLink) {
  const TemporaryPath folder = TemporaryPath::folder();
  write_file(folder.path() / "target", "old");
  fs::create_symlink("target", folder.path() / "link");
  write_file(folder.path() / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder.path() / "link"));
  EXPECT_EQ(read_file(folder.path() / "target"), "new");
}

TEST(Files, ALinkToNothingGetsItsTarget) {
  const TemporaryPath folder = TemporaryPath::folder();
  fs::create_symlink("target", folder.path() / "link");
  write_file(folder.path() / "link", "new");
  EXPECT_EQ(read_file(folder.path() / "target"), "new");
}

TEST(Files, UpdatesAtTheSameTimeLoseNone) {
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path file = folder.path() / "count";
  {
    std::vector<std::jthread> writers(4);
    for (std::jthread& writer : writers) {
      writer = std::jthread([&file] {
        for (int turn = 0; turn < 10; ++turn) {
          update_file(file, [&file] { return try_read_file(file).value_or("") + "x"; });
        }
      });
    }
  }
  EXPECT_EQ(read_file(file), std::string(40, 'x'));
  EXPECT_FALSE(fs::exists(folder.path() / ".count.lock"));
}

TEST(Files, AFailedWriteSaysWhy) {
  const TemporaryPath folder = TemporaryPath::folder();
  EXPECT_THAT([&] { check_writable(folder.path() / "absent/a"); },
              ThrowsMessage<Error>(HasSubstr("there is no folder")));
  EXPECT_THAT([&] { check_writable(folder.path()); },
              ThrowsMessage<Error>(HasSubstr("it is a folder")));
  EXPECT_THAT([] { write_file("/dev/full", "text"); }, ThrowsMessage<Error>(HasSubstr("No space")));
}

TEST(TemporaryPath, TakesItsContentWithIt) {
  fs::path path;
  {
    const TemporaryPath folder = TemporaryPath::folder();
    path = folder.path();
    write_file(path / "a", "text");
  }
  EXPECT_FALSE(fs::exists(path));
}

}  // namespace
}  // namespace layerprof
