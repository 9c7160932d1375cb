// A wait for room is visible, and can be ended.
#include <csignal>

#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

class Waiting : public Quota {
 protected:
  void begin_wait() {
    holder_.emplace().run("start");
    block_ = holder_->run("allocate", {1500 * kMiB});
    waiter_.emplace(Settings{"HBMSHIM_WAIT=1h"}).run("start");
    for (const uint64_t signal : {SIGINT, SIGUSR1, SIGALRM}) waiter_->run("catch", {signal});
    waiter_->begin("allocate", {kGiB});
    ASSERT_TRUE(eventually([] { return waiting_calls() == 1; }));
  }

  static uint64_t waiting_calls() {
    uint64_t calls = 0;
    for (const meeting::Seat& seat : seats()) calls += seat.record.waiting_calls;
    return calls;
  }

  std::optional<Puppet> holder_;
  std::optional<Puppet> waiter_;
  uint64_t block_ = 0;
};

TEST_F(Waiting, IsLoggedAndShownWhileItLasts) {
  begin_wait();
  EXPECT_EQ(logged("waiting up to 3600.0 s for 1.0 GiB, as the limit is reached"), 1U);
  EXPECT_EQ(logged("Ctrl-C or kill " + std::to_string(waiter_->pid()) + " ends the wait"), 1U);
  const std::string status = output_of({COMMAND, "status"}, {kWithoutShim});
  EXPECT_NE(status.find("Process " + std::to_string(waiter_->pid()) + " has been waiting for 1024 MiB"),
            std::string::npos)
      << status;
  const std::string json = output_of({COMMAND, "status", "--json"}, {kWithoutShim});
  EXPECT_NE(json.find(R"("state": "waiting")"), std::string::npos) << json;

  holder_->run("free", {block_});
  EXPECT_CU(waiter_->finish());
  EXPECT_EQ(waiting_calls(), 0U);
}

TEST_F(Waiting, EndsOnCtrlCAndTheProgramsHandlerRuns) {
  begin_wait();
  waiter_->begin("allocate", {kGiB});  // as a framework does, after it has emptied its cache
  waiter_->signal(SIGINT);
  EXPECT_CU_EQ(waiter_->finish(), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_CU_EQ(waiter_->finish(), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(waiter_->run("signals"), 1U);
}

TEST_F(Waiting, OutlastsOtherSignals) {
  begin_wait();
  waiter_->signal(SIGUSR1);
  waiter_->signal(SIGALRM);
  waiter_->stop();
  waiter_->signal(SIGCONT);
  holder_->run("free", {block_});
  EXPECT_CU(waiter_->finish());
  EXPECT_EQ(waiter_->run("signals"), 2U);
}

TEST_F(Waiting, OnAnotherThreadNamesTheKillCommand) {
  start({"HBMSHIM_WAIT=1h"});
  const auto before = std::signal(SIGINT, [](int) {});
  const CUdeviceptr block = allocate(1500 * kMiB);
  auto waits = on_thread([] { allocate(kGiB); });
  EXPECT_TRUE(
      eventually([&] { return logged("and kill " + std::to_string(getpid()) + " ends the wait") == 1; }));
  MUST(cuMemFree(block));
  waits.get();
  std::signal(SIGINT, before);
}

}  // namespace
}  // namespace hbmshim::test
