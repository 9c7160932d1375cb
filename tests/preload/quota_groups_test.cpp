// Processes that share a limit: passing memory on, waiting, racing, dying and standing still.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <random>

#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

constexpr size_t kMostOfIt = 1500 * kMiB;

// A forked member that counts its steps where the test can see them. It is killed with the object.
class Worker {
 public:
  using Steps = std::atomic<unsigned>;

  explicit Worker(const std::function<void(Steps&)>& work)
      : steps_(static_cast<Steps*>(
            mmap(nullptr, sizeof(Steps), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))),
        pid_(fork()) {
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      MUST(cuInit(0));
      work(*steps_);
      for (;;) pause();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "in a worker: %s\n", error.what());
      _exit(1);
    }
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  ~Worker() {
    int status = 0;
    kill(pid_, SIGKILL);
    waitpid(pid_, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "a worker ended by itself";
    munmap(steps_, sizeof(Steps));
  }

  [[nodiscard]] Steps& steps() const { return *steps_; }
  [[nodiscard]] bool reaches(unsigned step) const {
    return eventually([&] { return *steps_ >= step; });
  }

  void stop() const {
    siginfo_t info{};
    kill(pid_, SIGSTOP);
    waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
  }
  void resume() const { kill(pid_, SIGCONT); }

 private:
  Steps* steps_;
  pid_t pid_;
};

// Takes and frees up to 200 MiB or so by random routes, without end.
auto churn(unsigned seed) {
  return [seed](Worker::Steps& steps) {
    std::minstd_rand random(seed);
    use_device(0);
    for (Hoard hoard;;) {
      if (++steps % 4 == 0) hoard.release();
      hoard.take(static_cast<Route>(random() % kRouteCount), (1 + random() % 8) * 2 * kMiB);
      usleep(random() % 100);
    }
  };
}

TEST_F(Quota, ChildrenOfAScriptShareALimitAndJobsApartDoNot) {
  set({"HBMSHIM_GROUP"});
  Puppet apart;
  apart.run("start");
  ASSERT_TRUE(is_at_limit(fill(apart)));

  const std::string script = R"(exec 3> >("$0"); printf 'start\nallocate 1073741824\n' >&3; "$0"; exit)";
  Puppet ranks({"bash", "-c", script}, {});
  ASSERT_CU(ranks.finish());
  ASSERT_CU(ranks.finish());
  ranks.run("start");
  EXPECT_TRUE(is_at_limit(fill(ranks) + kGiB + kContext));
  ranks.close_input();
  ranks.read_rest();
}

TEST_F(Quota, ProcessesShareALimitByTheNameOfTheirGroup) {
  Puppet first;
  Puppet second;
  Puppet stranger({"HBMSHIM_GROUP=other"});
  for (Puppet* puppet : {&first, &second, &stranger}) puppet->run("start");
  first.run("allocate", {kGiB});
  fill(second);
  EXPECT_TRUE(is_at_limit(first.run("held") + second.run("held")));
  EXPECT_TRUE(is_at_limit(fill(stranger)));
}

TEST_F(Quota, IdleMemoryPassesToAnotherMemberAlsoForItsContext) {
  set({"HBMSHIM_WAIT=20s"});  // a busy machine may keep the owner from answering in time
  for (const char* pool : {"HBMSHIM_POOL=auto", "HBMSHIM_POOL=2G"}) {
    Puppet owner({pool});
    owner.run("start");
    owner.run("free", {owner.run("allocate", {kLimit - 2 * kContext + 2 * kMiB})});
    Puppet member;
    ASSERT_CU(member.attempt("start")) << pool;
    EXPECT_CU(member.attempt("allocate", {kMostOfIt})) << pool;
    EXPECT_LE(member.run("held") + owner.run("held"), kLimit);
  }
}

TEST_F(Quota, OpeningAPoolAtAFullLimitTakesNothing) {
  Puppet owner({"HBMSHIM_POOL=off"});
  Puppet member;
  owner.run("start");
  member.run("start");
  owner.run("allocate", {kLimit - 2 * kContext});
  EXPECT_CU_EQ(member.attempt("allocate", {2 * kMiB}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cudasim_card_peak(0), kLimit);
}

TEST_F(Quota, AnAllocationWaitsForRoom) {
  Puppet owner;
  Puppet waiter({"HBMSHIM_WAIT=1h"});
  owner.run("start");
  waiter.run("start");
  const uint64_t block = owner.run("allocate", {kMostOfIt});
  EXPECT_CU_EQ(waiter.attempt("allocate", {kLimit + 2 * kMiB}), CUDA_ERROR_OUT_OF_MEMORY) << "can never fit";
  waiter.begin("allocate", {kMostOfIt});
  ASSERT_EQ(waiter.read_line(std::chrono::milliseconds(200)), std::nullopt);
  owner.run("free", {block});
  EXPECT_CU(waiter.finish());
}

TEST_F(Quota, AWaitEndsInARefusalAfterItsTime) {
  start({"HBMSHIM_WAIT=200ms"});
  allocate(kMostOfIt);
  const auto began = std::chrono::steady_clock::now();
  EXPECT_CU_EQ(try_allocate(kMostOfIt), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_GE(std::chrono::steady_clock::now() - began, std::chrono::milliseconds(200));
}

TEST_F(Quota, AForkedChildDoesNotFreeItsParentsShare) {
  start({"HBMSHIM_POOL=off"});
  const CUdeviceptr block = allocate(kMostOfIt);
  EXPECT_EQ(in_forked_child([&] { return cuMemFree(block); }), CUDA_ERROR_NOT_INITIALIZED);
  Puppet member;
  member.run("start");
  EXPECT_TRUE(is_at_limit(fill(member) + cudasim_process_bytes(0)));
}

TEST_F(Quota, AForkedChildDoesNotKeepItsParentsShareAlive) {
  Puppet member;
  Puppet parent;
  member.run("start");
  parent.run("start");
  parent.run("allocate", {kMostOfIt});
  parent.run("fork");
  parent.signal(SIGKILL);
  parent.wait();
  EXPECT_TRUE(settles_at(kContext));
  EXPECT_TRUE(is_at_limit(fill(member)));
}

TEST_F(Quota, RacingProcessesNeverExceedIt) {
  constexpr unsigned kRacers = kSanitized ? 16 : 64;
  constexpr size_t kGroupLimit = kRacers * (34 * kMiB) + 512 * kMiB;
  set({"CUDASIM_CONTEXT_BYTES=32M", "HBMSHIM_LOG=error", "HBMSHIM_LIMIT=" + std::to_string(kGroupLimit)});
  std::deque<Worker> workers;
  for (unsigned i = 0; i < kRacers; ++i) {
    set({i % 2 == 0 ? "HBMSHIM_POOL=grow" : "HBMSHIM_POOL=off"});
    workers.emplace_back([i](Worker::Steps& steps) {
      use_device(0);
      for (++steps; steps < 2;) usleep(10'000);
      Hoard hoard;
      const Route route = std::array{kBlocks, kPhysical, kAsync}.at(i % 3);
      while (hoard.take(route, 4 * kMiB)) sched_yield();
      ++steps;
    });
  }
  for (const Worker& worker : workers) ASSERT_TRUE(worker.reaches(1));
  for (const Worker& worker : workers) ++worker.steps();
  for (const Worker& worker : workers) ASSERT_TRUE(worker.reaches(3));
  EXPECT_LE(cudasim_card_peak(0), kGroupLimit);
  EXPECT_TRUE(is_at_limit(cudasim_card_peak(0), kGroupLimit));
}

TEST_F(Quota, KillsAtRandomMomentsBlockNobodyAndLeaveNothing) {
  Puppet survivor;
  survivor.run("start");
  std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure should repeat
  std::deque<Worker> workers;
  for (unsigned kills = 0; kills < (kSanitized ? 60 : 1000);) {
    workers.emplace_back(churn(random()));
    if (workers.size() < 2) continue;
    // Either the newcomer, perhaps while it joins, or one that is at work.
    const bool newest = random() % 2 == 0;
    ASSERT_TRUE(newest || workers.front().reaches(1 + random() % 8)) << "after " << kills << " kills";
    usleep(random() % 1500);
    newest ? workers.pop_back() : workers.pop_front();
    ++kills;
  }
  workers.clear();
  EXPECT_TRUE(settles_at(kContext));
  EXPECT_TRUE(is_at_limit(fill(survivor)));
}

TEST_F(Quota, AMemberStoppedAtAnyMomentBlocksNobody) {
  Puppet member({"HBMSHIM_POOL=off"});
  member.run("start");
  const Worker worker(churn(1));
  for (int i = 0; i < 50; ++i) {
    ASSERT_TRUE(worker.reaches(worker.steps() + 1));
    worker.stop();
    member.run("free", {member.run("allocate", {kGiB})});
    worker.resume();
  }
}

TEST_F(Quota, AStoppedOwnerOfIdleMemoryDelaysARefusalByABoundedTime) {
  Puppet owner({"HBMSHIM_POOL=1500M"});
  Puppet member;
  owner.run("start");
  member.run("start");
  owner.run("free", {owner.run("allocate", {kMostOfIt})});
  owner.stop();
  EXPECT_CU_EQ(member.attempt("allocate", {kMostOfIt}), CUDA_ERROR_OUT_OF_MEMORY);
  owner.signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return member.attempt("allocate", {kMostOfIt}) == CUDA_SUCCESS; }));
}

}  // namespace
}  // namespace hbmshim::test
