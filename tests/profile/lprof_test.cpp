#include "profile/lprof.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "platform/error.h"
#include "profile/gzip.h"
#include "support/random_profile.h"

namespace layerprof::profile {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::vector<Profile> load(const std::string& bytes) {
  ByteStream stream = ByteStream::from_memory("a.lprof", bytes);
  return read_lprof(stream);
}

std::string save(const Profile& profile) { return to_lprof({&profile, 1}); }

TEST(Lprof, WhatIsSavedComesBack) {
  EXPECT_TRUE(rc::check([](unsigned seed) {
    const Profile original = testing::RandomProfile(seed).make();
    const Profile loaded = std::move(load(save(original)).at(0));
    RC_ASSERT(!!(loaded.spans == original.spans && loaded.runs == original.runs));
    RC_ASSERT(loaded.strings[loaded.layers.back().path] ==
              original.strings[original.layers.back().path]);
    RC_ASSERT(save(loaded) == save(original));
  }));
}

TEST(Lprof, TimesSinceTheEpochKeepEveryNanosecond) {
  Profile profile = testing::RandomProfile(1).make();
  profile.spans.assign(25'000, {1'798'196'008'123'456'789, 1, 0, 0});  // Several lines of them.
  EXPECT_TRUE(load(save(profile)).at(0).spans == profile.spans);
}

TEST(Lprof, NoCutOrChangedFileIsMisread) {
  const std::string whole = save(testing::RandomProfile(2).make());
  for (size_t place = 0; place < whole.size(); place += 3) {
    EXPECT_THROW(load(whole.substr(0, place)), Error) << place;
    std::string changed = whole;
    changed[place] = static_cast<char>(changed[place] ^ 0x10);
    try {
      EXPECT_EQ(save(load(changed).at(0)), whole) << place;  // A gzip header has unchecked bytes.
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("damaged"));
    }
  }
}

TEST(Lprof, ANewerVersionIsRefusedByName) {
  EXPECT_THAT([] { load(gzip("{\"lprof_version\":7}\nanything")); },
              ThrowsMessage<Error>(HasSubstr("format version 7")));
}

TEST(Lprof, MembersFromALaterReleaseAreIgnored) {
  const std::vector<Profile> profiles = load(
      "{\"lprof_version\":1}\n{\"profile\":{\"subject\":\"a\",\"new\":1}}\n{\"new\":[]}\n{\"end\":"
      "true}");
  EXPECT_EQ(profiles.at(0).context.subject, "a");
}

TEST(Lprof, ARowThatPointsNowhereIsRefused) {
  Profile profile = testing::RandomProfile(3).make();
  profile.spans.push_back({0, 1, 999, 0});
  EXPECT_THAT([&] { load(save(profile)); }, ThrowsMessage<Error>(HasSubstr("not there")));
}

TEST(ByteStream, GivesTheSameLinesPackedOrNot) {
  const std::string long_line(1'000'000, 'x');
  const std::string text = "first\n\n" + long_line + "\nlast";
  for (const std::string& bytes : {text, gzip(text.substr(0, 3)) + gzip(text.substr(3))}) {
    ByteStream stream = ByteStream::from_memory("text", bytes);
    EXPECT_EQ(stream.peek(5), "first");
    std::vector<std::string> lines;
    while (const auto line = stream.read_line()) lines.emplace_back(*line);
    EXPECT_TRUE((lines == std::vector<std::string>{"first", "", long_line, "last"}));
    EXPECT_EQ(stream.damage(), "");
  }
}

}  // namespace
}  // namespace layerprof::profile
