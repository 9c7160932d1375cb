// The native and Python stacks in a trace.

#include <dlfcn.h>
#include <glob.h>

#include <filesystem>
#include <set>
#include <thread>

#include "tests/preload/support/recorded.h"

namespace hbmshim::test {
namespace {

using TraceStacks = TraceTest;

[[gnu::noinline]] void allocate_at_depth(int depth) {
  CUdeviceptr block = 0;
  depth > 0 ? allocate_at_depth(depth - 1) : MUST(cuMemAlloc(&block, 1));
}

TEST_F(TraceStacks, AreWholeOrSayThatTheyAreCut) {
  start();
  for (const int depth : {0, 30, 30, 500}) allocate_at_depth(depth);
  const Recorded now = recorded();
  ASSERT_EQ(now.native_stacks.size(), 3);
  EXPECT_EQ(now.native_stacks[1].frames.size(), now.native_stacks[0].frames.size() + 30);
  EXPECT_FALSE(now.native_stacks[1].cut);
  EXPECT_TRUE(now.native_stacks[2].cut);
  EXPECT_GE(now.native_stacks[2].frames.size(), 128);
  EXPECT_EQ(logged("libunwind"), 0);
}

TEST_F(TraceStacks, AreTheSameWithTheCompilersUnwinder) {
  start();
  allocate(1);
  let_keeper_run();  // it loads NVML
  for (int round = 0; round < 2; ++round) {
    allocate_at_depth(3);
    // After one library has taken another's place, libunwind is no longer trusted.
    for (const char* file : {SMALL_FRAME_LIBRARY, LARGE_FRAME_LIBRARY}) {
      void* library = dlopen(file, RTLD_NOW);
      MUST(reinterpret_cast<CUresult (*)(size_t)>(dlsym(library, "allocate_in_library"))(1));
      dlclose(library);
    }
  }
  const Recorded now = recorded();
  EXPECT_EQ(now.blocks.at(4).origin.native, now.blocks.at(1).origin.native);
}

[[gnu::noinline]] void allocate_on_new_pages(int pages) {
  [[maybe_unused]] volatile char room[9000] = {};
  pages > 0 ? allocate_on_new_pages(pages - 1) : allocate_at_depth(0);
}

// libunwind as it comes would read from a pipe of its own, and write to it.
TEST_F(TraceStacks, NeedNoPipeThatTheProgramCouldClose) {
  const std::vector<int> inherited = descriptors("pipe:");
  start();
  allocate_at_depth(0);
  allocate_on_new_pages(6);
  EXPECT_EQ(descriptors("pipe:"), inherited);
  const Recorded now = recorded();
  EXPECT_EQ(now.native_stacks.at(1).frames.size(), now.native_stacks.at(0).frames.size() + 7);
}

TEST_F(TraceStacks, FollowLibrariesThatTakeEachOthersPlace) {
  start();
  allocate(1);
  let_keeper_run();  // it loads NVML
  for (const char* file : {SMALL_FRAME_LIBRARY, LARGE_FRAME_LIBRARY, SMALL_FRAME_LIBRARY}) {
    void* library = dlopen(file, RTLD_NOW);
    ASSERT_NE(library, nullptr);
    MUST(reinterpret_cast<CUresult (*)(size_t)>(dlsym(library, "allocate_in_library"))(1));
    dlclose(library);
  }

  const Recorded now = recorded();
  ASSERT_EQ(now.blocks.size(), 4);
  for (size_t i = 1; i < 4; ++i) {
    EXPECT_EQ(now.caller_of(now.blocks[i]), i == 2 ? "libframe_20000.so" : "libframe_200.so");
    const auto& frames = now.native_stacks.at(now.blocks[i].origin.native - 1).frames;
    EXPECT_EQ(frames.size(), now.native_stacks[0].frames.size());
    EXPECT_EQ(frames.at(1).module, 1) << "the test's own";
  }
}

TEST_F(TraceStacks, StartingNeverHoldsUpAConstructorThatAlsoStarts) {
  MUST(cuGetProcAddress("cuInit", &*std::make_unique<void*>(), 12000, 0, nullptr));  // finds the driver
  cudasim_block("cuGetProcAddress");
  std::jthread loader([] { EXPECT_NE(dlopen(ALLOCATING_LIBRARY, RTLD_NOW), nullptr); });
  ASSERT_TRUE(cudasim_wait_until_blocked("cuGetProcAddress", 20'000));
  std::jthread releaser([&] {
    EXPECT_TRUE(eventually([&] { return std::filesystem::exists(path("deep/traces")); }));
    cudasim_unblock("cuGetProcAddress");
  });
  EXPECT_CU(cuInit(0));
}

TEST_F(TraceStacks, AForkedChildCanLoadLibraries) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers' own locks do not survive such forks";
  start();
  std::atomic<bool> done = false;
  auto allocator = on_thread([&] {
    while (!done) MUST(cuMemFree(allocate(1)));
  });
  for (int child = 0; child < 200 && !HasFailure(); ++child)
    EXPECT_EQ(in_forked_child([] { return dlopen(SMALL_FRAME_LIBRARY, RTLD_NOW) != nullptr ? 0 : 1; }), 0);
  done = true;
  allocator.get();
}

// The one on the PATH, pyenv's, or one that was put in .deps/pythons.
std::string find_python(const std::string& version) {
  const std::string name = "python" + version;
  std::vector<std::string> candidates = {name};
  for (const std::string& pattern :
       {DEPS_FOLDER "/pythons/*/bin/" + name, "~/.pyenv/versions/*/bin/" + name}) {
    glob_t found{};
    if (glob(pattern.c_str(), GLOB_TILDE, nullptr, &found) == 0)  // NOLINT(concurrency-mt-unsafe)
      candidates.insert(candidates.begin(), found.gl_pathv[0]);
    globfree(&found);
  }
  ChildProcess python(
      {"sh", "-c", R"(exec "$0" -c 'import ctypes, sys; print(sys.executable)')", candidates[0]},
      {kWithoutShim}, ChildProcess::Stderr::kCapture);
  const std::string path = python.read_line().value_or("");
  return python.wait() == 0 ? path : "";
}

struct PythonVersion {
  const char* name;
  const char* number;
};

class TracePython : public TraceTest, public testing::WithParamInterface<PythonVersion> {
 protected:
  void SetUp() override {
    TraceTest::SetUp();
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer needs an instrumented interpreter";
#endif
    python_ = find_python(GetParam().number);
    if (python_.empty()) GTEST_SKIP() << "there is no python" << GetParam().number;
  }

  std::string run(const std::string& scenario, std::vector<std::string> changes = {}) {
    changes.emplace_back("FRAMED_LIBRARY=" SMALL_FRAME_LIBRARY);
    changes.emplace_back("ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0");
    return output_of({python_, "-I", "-S", PYTHON_PROGRAM, scenario}, changes);
  }

 private:
  std::string python_;
};

// As programs/python_frames.py prints it.
std::string spelled(const Recorded& trace, const Recorded::Block& block) {
  const trace::PythonStack& stack = trace.python_stacks.at(block.origin.python - 1);
  std::string text = stack.cut ? "cut;" : stack.gap == trace::PythonGap::kNoPythonThread ? "no thread;" : "";
  for (const trace::Id id : stack.frames) {
    const trace::PythonFrame& frame = trace.python_frames.at(id - 1);
    text += frame.file + ":" + frame.function + ":" + std::to_string(frame.line) + ";";
  }
  return text;
}

TEST_P(TracePython, FramesAreThoseThatPythonShows) {
  const std::vector<std::string> expected = lines_of(run("frames"));
  const Recorded now = recorded();
  ASSERT_EQ(now.blocks.size(), expected.size());
  ASSERT_GT(expected.size(), 500);
  for (size_t i = 0; i < expected.size(); ++i) ASSERT_EQ(spelled(now, now.blocks[i]), expected[i]) << i;
  EXPECT_EQ(now.python_stacks.size(), std::set(expected.begin(), expected.end()).size())
      << "each is stored once";
}

TEST_P(TracePython, OutOfMemoryNamesTheUsersLine) {
  const std::string line = lines_of(run("refusal")).at(0);
  EXPECT_EQ(logged("100.0 MiB in 1 allocation from refusal at " PYTHON_PROGRAM ":" + line), 1);
}

TEST_P(TracePython, DaemonThreadsStopReadingFramesBeforeTheInterpreterFreesThem) {
  // Python does not join daemon threads, so one may still be in its cuMemAlloc at exit.
  EXPECT_EQ(run("daemons", {"CUDASIM_EXIT_WAITS=1"}), "");
  const Recorded now = recorded();
  const auto gap_of = [&](uint64_t bytes) {
    const auto block = std::ranges::find(now.blocks, bytes, &Recorded::Block::requested);
    return now.python_stacks.at(now.blocks.at(block - now.blocks.begin()).origin.python - 1).gap;
  };
  EXPECT_EQ(gap_of(1), trace::PythonGap::kNone) << "a daemon, early on";
  EXPECT_EQ(gap_of(2), trace::PythonGap::kShuttingDown) << "a daemon, during the last atexit callback";
  EXPECT_EQ(gap_of(3), trace::PythonGap::kNone) << "that callback";
}

INSTANTIATE_TEST_SUITE_P(, TracePython,
                         testing::Values(PythonVersion{"V310", "3.10"}, PythonVersion{"V311", "3.11"},
                                         PythonVersion{"V312", "3.12"}, PythonVersion{"V313", "3.13"},
                                         PythonVersion{"V314", "3.14"}),
                         kByName);

class TraceOldPython : public TracePython {};

TEST_P(TraceOldPython, GetsNativeFramesAndAReason) {
  run("refusal");
  const Recorded now = recorded();
  EXPECT_EQ(now.python_stacks.at(0).gap, trace::PythonGap::kUnknownInterpreter);
  EXPECT_GT(now.native_stacks.at(0).frames.size(), 5);
}

INSTANTIATE_TEST_SUITE_P(, TraceOldPython, testing::Values(PythonVersion{"V39", "3.9"}), kByName);

}  // namespace
}  // namespace hbmshim::test
