// The meeting place, with this process in all roles.
#include <fcntl.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "shim/base/runtime_dir.h"
#include "shim/base/units.h"
#include "shim/meeting/request.h"
#include "tests/unit/config/scratch_folder.h"

namespace hbmshim::meeting {
namespace {

class Meeting : public testing::Test {
 protected:
  static constexpr const char* kUuid = "aaaaaaaa-0000-0000-0000-000000000000";

  Neighbours arrive(const std::string& group = "", uid_t user = 1) const {
    return {folder_.path(), {kUuid, kGiB, group, user}};
  }
  std::filesystem::path seat_file() const { return *std::filesystem::directory_iterator(folder_.path()); }

  static std::size_t locks_held() {
    std::size_t count = 0;
    for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fdinfo")) {
      std::ifstream info(descriptor.path());
      for (std::string line; std::getline(info, line);) count += line.starts_with("lock:") ? 1 : 0;
    }
    return count;
  }

  test::ScratchFolder folder_;
};

TEST_F(Meeting, ARosterListsExactlyTheOthersMarksOnOneTopic) {
  Roster writer(folder_.path());
  Roster reader(folder_.path());
  ASSERT_EQ(writer.attach() + reader.attach(), 0);
  std::mt19937 random(1);
  std::set<Id> ids = {0, 1, 2, (Id{1} << kIdBits) - 1};
  while (ids.size() < 16) ids.insert(random() % (Id{1} << kIdBits));
  for (const Id id : ids) {
    writer.set({Mark::kPresent, 7, id}, true);
    writer.set({Mark::kPresent, 8, id ^ 1}, true);
    writer.set({Mark::kOffersIdle, 7, id ^ 2}, true);
  }
  reader.set({Mark::kPresent, 7, 99}, true);
  const Roster::List listed = reader.list(Mark::kPresent, 7);
  EXPECT_EQ(std::set(listed.ids.begin(), listed.ids.end()), ids);
  EXPECT_FALSE(listed.is_jammed);
}

TEST_F(Meeting, ARequestWaitsOnlyForThoseThatOffer) {
  Neighbours holder = arrive();
  Neighbours asker = arrive();
  EXPECT_TRUE(Request(asker, Request::To::kCard, Offer::kIdleChunks).is_answered());
  holder.offer(Offer::kIdleChunks, true);
  EXPECT_TRUE(Request(asker, Request::To::kCard, Offer::kHoles).is_answered());

  Request request(asker, Request::To::kCard, Offer::kIdleChunks);
  EXPECT_FALSE(request.is_answered());
  holder.answer(Offer::kIdleChunks, holder.open_requests(Offer::kIdleChunks).ids.at(0));
  EXPECT_TRUE(request.is_answered());
  EXPECT_TRUE(holder.open_requests(Offer::kIdleChunks).ids.empty());
}

TEST_F(Meeting, AGroupOfThatNameIsAnotherOneForAnotherUser) {
  Neighbours holder = arrive("train", 1);
  Neighbours member = arrive("train", 1);
  Neighbours namesake = arrive("train", 2);
  holder.offer(Offer::kIdleChunks, true);
  EXPECT_FALSE(Request(member, Request::To::kGroup, Offer::kIdleChunks).is_answered());
  EXPECT_TRUE(Request(namesake, Request::To::kGroup, Offer::kIdleChunks).is_answered());
  EXPECT_FALSE(Request(namesake, Request::To::kCard, Offer::kIdleChunks).is_answered());
}

TEST_F(Meeting, AnswersDoNotPileUpWhileSomeRequestIsAlwaysOpen) {
  Neighbours holder = arrive();
  Neighbours asker = arrive();
  holder.offer(Offer::kIdleChunks, true);
  Request lasting(asker, Request::To::kCard, Offer::kIdleChunks);
  lasting.is_answered();
  const std::size_t before = locks_held();
  for (int turn = 0; turn < 200; ++turn) {
    Request request(asker, Request::To::kCard, Offer::kIdleChunks);
    request.is_answered();
    for (const Id id : holder.open_requests(Offer::kIdleChunks).ids) holder.answer(Offer::kIdleChunks, id);
    ASSERT_TRUE(request.is_answered());
  }
  EXPECT_LE(locks_held(), before + 2);
}

TEST_F(Meeting, ALockOnEverythingHoldsUpNobodyAndIsNoticed) {
  const Descriptor jammer(open(folder_.path().c_str(), O_RDONLY | O_DIRECTORY));
  struct flock all = {.l_type = F_RDLCK};
  ASSERT_EQ(fcntl(jammer.get(), F_OFD_SETLK, &all), 0);
  Neighbours own = arrive();
  EXPECT_TRUE(Request(own, Request::To::kCard, Offer::kIdleChunks).is_answered());
  EXPECT_TRUE(own.open_requests(Offer::kIdleChunks).is_jammed);
}

TEST_F(Meeting, ASeatWithAnyByteChangedIsPassedOverUntilItIsWrittenAgain) {
  Neighbours own = arrive();
  for (std::size_t at = 0; at < sizeof(SeatRecord); ++at) {
    ASSERT_EQ(read_all_seats(folder_.path()).size(), 1U);
    std::fstream file(seat_file(), std::ios::in | std::ios::out);
    const int byte = file.seekg(static_cast<std::streamoff>(at)).get();
    file.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(byte ^ 4)).flush();
    EXPECT_TRUE(read_all_seats(folder_.path()).empty()) << at;
    own.keep_seat();
  }
}

TEST_F(Meeting, ASeatWithMoreThanTheCardIsPassedOver) {
  Neighbours own = arrive();
  own.publish([](SeatRecord& record) { record.unused.idle = record.mapped = 2 * kGiB; });
  EXPECT_TRUE(read_all_seats(folder_.path()).empty());
}

TEST_F(Meeting, ASeatWithoutASignOfLifeIsSilent) {
  Neighbours own = arrive();
  EXPECT_FALSE(read_all_seats(folder_.path()).at(0).is_silent);
  last_write_time(seat_file(), last_write_time(seat_file()) - std::chrono::seconds(5));
  EXPECT_TRUE(read_all_seats(folder_.path()).at(0).is_silent);
}

TEST_F(Meeting, OnlyTheSeatsOfEndedProcessesAreSwept) {
  folder_.write("hbmshim-seat-notes", "");
  {
    const Neighbours own = arrive();
    sweep_seats(folder_.path());
    EXPECT_EQ(read_all_seats(folder_.path()).size(), 1U);
  }
  sweep_seats(folder_.path());
  EXPECT_EQ(names_in(AT_FDCWD, folder_.path(), "hbmshim"), std::vector<std::string>{"hbmshim-seat-notes"});
}

TEST_F(Meeting, AFileThatTakesOverTheSeatsDescriptorIsNotWritten) {
  Neighbours own = arrive();
  const std::filesystem::path seat = seat_file();
  const std::string precious = folder_.write("precious", "");
  const Descriptor file(open(precious.c_str(), O_RDWR));
  int taken_over = -1;
  for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (equivalent(link, seat, closed)) taken_over = std::stoi(link.path().filename());
  }
  const Descriptor programs(dup2(file.get(), taken_over));
  ASSERT_TRUE(programs);
  own.publish([](SeatRecord& record) { record.limit = 5; });
  own.keep_seat();
  EXPECT_EQ(std::filesystem::file_size(precious), 0U);
  EXPECT_EQ(read_all_seats(folder_.path()).at(0).record.limit, 5U);
}

TEST_F(Meeting, UsersWithFoldersOfTheirOwnMeetAboveThemIfTheyCan) {
  const std::string setting = folder_.path() + "/quota-%u/ledgers";
  EXPECT_EQ(outermost_runtime_dir(setting),
            folder_.path() + "/quota-" + std::to_string(geteuid()) + "/ledgers");
  EXPECT_EQ(meeting_place(setting), meeting_place(""));
  std::filesystem::permissions(folder_.path(), std::filesystem::perms::all);
  EXPECT_EQ(meeting_place(setting), folder_.path());
}

}  // namespace
}  // namespace hbmshim::meeting
