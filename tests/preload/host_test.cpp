// Programs that do as they like with their descriptors, threads, environment and addresses.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/preload/support/quota_test.h"

namespace hbmshim::test {
namespace {

using Host = Quota;

// It gives a warning at cuInit.
constexpr const char* kWarning = "HBMSHIM_NO_SUCH_SETTING=1";

std::vector<std::string> shell(const std::string& setup) { return {"sh", "-c", setup + "; exec $0"}; }

TEST_F(Host, ReusesEveryDescriptorOfTheLibrary) {
  Puppet member;
  member.run("start");
  const std::vector<int> inherited = descriptors();
  start({"HBMSHIM_TRACE=" + path("traces"), "HBMSHIM_LOG=debug"});
  const CUdeviceptr block = allocate(4 * kMiB);
  stamp(block, 4 * kMiB, 1);
  const Puppet::Numbers handle = export_block(block);
  let_keeper_run();

  const int own = memfd_create("the program's own", 0);
  std::vector<int> taken = descriptors("socket:");
  std::erase_if(taken, [&](int fd) { return std::ranges::count(inherited, fd) > 0; });
  for (const char* name : {"run", "log", "traces"}) {
    const std::vector<int> files = descriptors(path(name));
    taken.insert(taken.end(), files.begin(), files.end());
  }
  // The keeper also has files open for a moment, and no program may replace one that a thread is using.
  for (int look = 0; look < 5; ++look) {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    const std::vector<int> open = descriptors("");
    std::erase_if(taken, [&](int fd) { return std::ranges::count(open, fd) == 0; });
  }
  ASSERT_GE(taken.size(), 5U);
  for (const int fd : taken) ASSERT_EQ(dup2(own, fd), fd);

  const size_t lines = logged();
  EXPECT_TRUE(member.run("has_stamp", {member.run("open", handle), 4 * kMiB, 1}));
  for (int i = 0; i < 20'000; ++i) MUST(cuMemFree(allocate(512)));
  allocate(1500 * kMiB);
  EXPECT_CU_EQ(try_allocate(600 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(eventually([&] { return charged() > 1500 * kMiB; }));
  EXPECT_CU_EQ(member.attempt("allocate", {600 * kMiB}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_GT(logged(), lines);

  const auto are_untouched = [&] {
    return lseek(own, 0, SEEK_END) == 0 && descriptors("the program's own").size() == taken.size() + 1;
  };
  EXPECT_TRUE(are_untouched()) << lseek(own, 0, SEEK_END) << " bytes were written";
  EXPECT_EQ(in_forked_child([&] { return are_untouched() ? 0 : 1; }), 0);
}

TEST_F(Host, StartsWithoutStandardError) {
  if (kSanitized) GTEST_SKIP() << "a sanitized library needs a sanitized shell";
  Puppet program(shell("exec 2>&-"), {kWarning, "HBMSHIM_LOG_FILE"});
  const uint64_t file = program.run("open_own_file");
  ASSERT_EQ(file, STDERR_FILENO);
  program.run("start");
  EXPECT_EQ(program.run("file_size", {file}), 0U);
}

TEST_F(Host, GetsMessagesInThePlaceOfStandardErrorOnlyIfItAppends) {
  for (const int flags : {0, O_APPEND}) {
    const auto run = [&] {
      close(STDERR_FILENO);
      if (open(path("data").c_str(), O_WRONLY | O_CREAT | flags, 0600) != STDERR_FILENO) return 1;
      if (open(path("data").c_str(), O_RDONLY) < 0) return 1;
      start({kWarning, "HBMSHIM_LOG_FILE"});
      return 0;
    };
    ASSERT_EQ(in_forked_child(run), 0);
    EXPECT_EQ(std::filesystem::file_size(path("data")) > 0, flags == O_APPEND);
  }
}

TEST_F(Host, HasNoStandardStreamsAndMayLaterWriteToTheirNumbers) {
  const auto run = [&] {
    for (const int fd : {0, 1, 2}) close(fd);
    const auto has_low = [](const std::string& name) {
      return std::ranges::any_of(descriptors(name), [](int fd) { return fd <= STDERR_FILENO; });
    };
    start({"HBMSHIM_TRACE=" + path("traces"), "CUDASIM_STATE"});
    export_block(allocate(4 * kMiB));
    let_keeper_run();
    // A new descriptor has a low number for an instant, until it has been moved up.
    return eventually([&] { return !has_low(path("")) && !has_low("socket:") && !has_low("anon_inode:"); })
               ? 0
               : 1;
  };
  EXPECT_EQ(in_forked_child(run), 0);
}

TEST_F(Host, HasLostTheReaderOfItsStandardError) {
  for (const bool has_left : {true, false}) {
    const auto run = [&] {
      std::array<int, 2> ends{};
      if (pipe2(ends.data(), O_NONBLOCK) != 0) return 2;
      while (write(ends[1], "full", 4) > 0) continue;
      fcntl(ends[1], F_SETFL, 0);
      if (has_left) close(ends[0]);
      dup2(ends[1], STDERR_FILENO);
      std::signal(SIGPIPE, SIG_DFL);
      start({kWarning, "HBMSHIM_LOG_FILE"});
      return in_pool(allocate(kMiB)) ? 0 : 1;
    };
    EXPECT_EQ(in_forked_child(run), 0) << has_left;
  }
}

TEST_F(Host, CancelsAThreadThatIsInTheLibrary) {
  struct Shared {
    CUcontext context;
    std::atomic<int> calls_finished = 0;
  } shared{start({"HBMSHIM_WAIT=0.05", "HBMSHIM_TRACE=" + path("traces")})};
  const auto body = [](void* argument) -> void* {
    auto& [context, calls_finished] = *static_cast<Shared*>(argument);
    cuCtxSetCurrent(context);
    pthread_cancel(pthread_self());
    CUdeviceptr block = 0;
    CUdeviceptr second = 0;
    CUipcMemHandle handle{};
    calls_finished += cuMemAlloc(&block, 1500 * kMiB) == CUDA_SUCCESS ? 1 : 0;
    calls_finished += cuMemAlloc(&second, 1500 * kMiB) == CUDA_ERROR_OUT_OF_MEMORY ? 1 : 0;
    calls_finished += cuIpcGetMemHandle(&handle, block) == CUDA_SUCCESS ? 1 : 0;
    calls_finished += cuMemFree(block) == CUDA_SUCCESS ? 1 : 0;
    pthread_testcancel();
    return nullptr;
  };
  pthread_t thread{};
  void* result = nullptr;
  ASSERT_EQ(pthread_create(&thread, nullptr, body, &shared), 0);
  ASSERT_EQ(pthread_join(thread, &result), 0);
  EXPECT_EQ(result, PTHREAD_CANCELED);
  EXPECT_EQ(shared.calls_finished, 4);
  EXPECT_TRUE(is_at_limit(Hoard().exhaust(kBlocks).last));
}

TEST_F(Host, EmptiesItsEnvironmentAndKeepsItsLimit) {
  for (const Settings& limit : {Settings{}, Settings{"HBMSHIM_LIMIT", "CUDA_DEVICE_MEMORY_LIMIT=2g"}}) {
    Puppet program(limit);
    program.run("clear_environment");
    program.run("start");
    EXPECT_EQ(program.run("card_size"), kLimit);
    EXPECT_CU_EQ(program.attempt("allocate", {kLimit}), CUDA_ERROR_OUT_OF_MEMORY);
  }
}

TEST_F(Host, CanStillUnsetASettingOfItsOwn) {
  Puppet program;
  program.run("drop_limit");
  program.run("start");
  EXPECT_EQ(program.run("card_size"), 8 * kGiB);
}

TEST_F(Host, HasFewAddressesReservedUnderASmallLimit) {
  start({"CUDASIM_DEVICES=80G", "HBMSHIM_LIMIT=10G"});
  EXPECT_TRUE(in_pool(allocate(9 * kGiB)));
  EXPECT_LE(cudasim_live().reserved_bytes, 81 * kGiB);
}

TEST_F(Host, KeepsItsAddressesUnderAnAddressLimit) {
  if (kSanitized) GTEST_SKIP() << "sanitizers need terabytes of addresses";
  set({"HBMSHIM_LIMIT", "HBMSHIM_GROUP"});
  const auto launcher = shell("ulimit -v " + std::to_string(16 * kGiB / kKiB));
  Puppet by_default(launcher, {"HBMSHIM_POOL"});
  by_default.run("start");
  by_default.run("free", {by_default.run("allocate", {4 * kGiB})});
  EXPECT_EQ(by_default.run("reserved"), 0U);

  Puppet with_pool(launcher, {});
  with_pool.run("start");
  EXPECT_TRUE(with_pool.run("in_pool", {with_pool.run("allocate", {kGiB})}));
  EXPECT_CU(with_pool.attempt("allocate", {6 * kGiB}));
  EXPECT_LE(with_pool.run("reserved"), 2 * kGiB + 64 * kMiB);
}

}  // namespace
}  // namespace hbmshim::test
