// The blocks of PyTorch's cache and of other sub-allocators in a trace, and NVTX's ranges.
#include <dlfcn.h>

#include <filesystem>

#include "tests/preload/support/c_api.h"
#include "tests/preload/support/recorded.h"
#include "tests/preload/support/swap_test.h"
#include "tracer/holdings/card_table.h"

namespace hbmshim::test {
namespace {

// programs/c10_cuda.c, loaded as Python loads it.
struct TorchCache {
  explicit TorchCache(const std::string& way = "lazy")
      : library(dlopen((PROGRAMS "/libc10_cuda_" + way + ".so").c_str(), RTLD_LAZY | RTLD_LOCAL)) {}

  void* library;
  CUdeviceptr (*take_segment)(size_t) = reinterpret_cast<decltype(take_segment)>(dlsym(library,
                                                                                       "take_segment"));
  void (*report)(CUdeviceptr, int64_t) = reinterpret_cast<decltype(report)>(dlsym(library, "report"));
  const int& reports = *static_cast<int*>(dlsym(library, "c10_reports"));
};

const void* pointer_to(CUdeviceptr address) { return reinterpret_cast<const void*>(address); }

class TraceOfPyTorch : public TraceTest, public testing::WithParamInterface<const char*> {};

TEST_P(TraceOfPyTorch, HasItsTensorsAndPassesEachReportOn) {
  start();
  allocate(kMiB);  // another library comes first
  const TorchCache cache(GetParam());
  const CUdeviceptr segment = cache.take_segment(20 * kMiB);
  cache.report(segment, 3 * kMiB);
  cache.report(segment + 3 * kMiB, 512);
  cache.report(segment, -3 * static_cast<int64_t>(kMiB));
  EXPECT_EQ(cache.take_segment(kGiB), 0U);
  EXPECT_EQ(cache.reports, 4);
  EXPECT_EQ(dlerror(), nullptr);  // NOLINT(concurrency-mt-unsafe): each thread has its own

  const analysis::ProcessSummary process = analysed();
  EXPECT_EQ(process.tensors.peak_bytes, 3 * kMiB + 512);
  EXPECT_EQ(process.refusal_count, 2U);
  const analysis::LastRefusal last = process.last_refusal.value_or(analysis::LastRefusal{});
  EXPECT_TRUE(last.is_raised && process.ended_by_refusal());
  EXPECT_EQ(last.card.free_in_cache(), 20 * kMiB - 512);
  EXPECT_EQ(logged("out of memory for"), 1);
  for (const std::string& line : card_lines(last.card)) EXPECT_EQ(logged(line), 1) << line;
}

INSTANTIATE_TEST_SUITE_P(, TraceOfPyTorch, testing::Values("lazy", "hardened"));

using TraceOfCaches = TraceTest;

TEST_F(TraceOfCaches, PyTorchIsLeftAloneWithoutATrace) {
  start({"HBMSHIM_TRACE", "HBMSHIM_UVM=1"});
  const TorchCache cache;
  cache.report(cache.take_segment(kMiB), 512);
  cache.take_segment(kGiB);
  EXPECT_EQ(cache.reports, 2);
  EXPECT_EQ(logged("out of memory for"), 0);
}

TEST_F(TraceOfCaches, AForkedChildOnlyPassesReportsOn) {
  start();
  const TorchCache cache;
  const CUdeviceptr segment = cache.take_segment(kMiB);
  cache.report(segment, 512);
  EXPECT_EQ(in_forked_child([&] { return cache.report(segment, -512), cache.reports; }), 2);
  EXPECT_EQ(analysed().tensors.live_bytes, 512U);
}

TEST_F(TraceOfCaches, ThreadsThatStartTogetherMissNoTensor) {
  start();
  const TorchCache cache;
  std::mutex mutex;
  std::array<std::future<void>, 4> threads;
  for (auto& thread : threads) {
    thread = on_thread([&] {
      const CUdeviceptr segment = cache.take_segment(kMiB);
      const std::lock_guard lock(mutex);
      cache.report(segment, 512);
    });
  }
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(analysed().cards_at_end.at(0).free_in_cache(), 4 * (kMiB - 512));
}

TEST_F(TraceOfCaches, TheLastRefusalIsLoggedAtTheExitIfItWasPassedOver) {
  Puppet puppet;
  puppet.run("start");
  for (const size_t bytes : {2 * kGiB, 3 * kGiB, 4 * kGiB})
    EXPECT_CU_EQ(puppet.attempt("allocate", {bytes}), CUDA_ERROR_OUT_OF_MEMORY);
  puppet.close_input();
  EXPECT_EQ(puppet.wait(), 0);
  EXPECT_EQ(logged("out of memory for 2.0 GiB"), 1);
  EXPECT_EQ(logged("out of memory for 3.0 GiB"), 0);
  EXPECT_EQ(logged("out of memory for 4.0 GiB"), 1);
  EXPECT_EQ(logged("in all, as nvidia-smi counts"), 2);
  EXPECT_FALSE(analysed().ended_by_refusal()) << "it has exited with 0";
}

TEST_F(TraceOfCaches, ASubAllocatorsBlocksLieInAnyKindOfAllocation) {
  start();
  CUdeviceptr ordered = 0;
  CUdeviceptr managed = 0;
  MUST(cuMemAllocAsync(&ordered, 2 * kMiB, nullptr));
  MUST(cuMemAllocManaged(&managed, 2 * kMiB, CU_MEM_ATTACH_GLOBAL));
  const OwnMapping own(2 * kMiB);
  for (const CUdeviceptr segment : {allocate(2 * kMiB), ordered, managed, own.address}) {
    succeed(hbmshim_block_allocated(pointer_to(segment + kMiB), kMiB));
    EXPECT_EQ(hbmshim_block_allocated(pointer_to(segment + 512), 2 * kMiB), HBMSHIM_ERROR_INVALID_ARGUMENT);
  }
  const analysis::CardUse card = analysed().cards_at_end.at(0);
  EXPECT_EQ(card.tensors.sum(), 4 * kMiB);
  EXPECT_EQ(card.free_in_cache(), 4 * kMiB);
  EXPECT_EQ(card.segments_elsewhere(), 2 * kMiB);
}

TEST_F(TraceOfCaches, ABlockEndsWithItsFreeOrWithItsSegment) {
  start({"HBMSHIM_POOL=off"});
  const CUdeviceptr segment = allocate(kMiB);
  for (const size_t offset : {0, 512, 1024})
    succeed(hbmshim_block_allocated(pointer_to(segment + offset), 512));
  succeed(hbmshim_block_freed(pointer_to(segment)));
  EXPECT_EQ(hbmshim_block_freed(pointer_to(segment)), HBMSHIM_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(analysed().tensors.live_bytes, 1024U);
  MUST(cuMemFree(segment));
  EXPECT_EQ(analysed().tensors.live_bytes, 0U);
}

TEST_F(TraceOfCaches, ABlockThatWouldCountTwiceOrLiesNowhereIsRefused) {
  int on_host = 0;
  succeed(hbmshim_block_allocated(&on_host, 4));  // there is no trace yet
  start();
  const TorchCache cache;
  const CUdeviceptr tensor = cache.take_segment(kMiB);
  cache.report(tensor, 1024);
  for (const void* block : {pointer_to(tensor), static_cast<const void*>(&on_host), pointer_to(0)})
    EXPECT_EQ(hbmshim_block_allocated(block, 4), HBMSHIM_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(hbmshim_block_freed(pointer_to(tensor)), HBMSHIM_ERROR_INVALID_ARGUMENT);
  succeed(hbmshim_block_freed(nullptr));
  EXPECT_EQ(analysed().tensors.live_bytes, 1024U);
}

class TraceOfNvtx : public TraceTest {
 protected:
  static constexpr const char* kUser = PROGRAMS "/nvtx_user";

  void SetUp() override {
    TraceTest::SetUp();
    if (!std::filesystem::exists(kUser)) GTEST_SKIP() << "the build has found no nvtx3/nvToolsExt.h";
  }
};

TEST_F(TraceOfNvtx, HasItsMarksAndRanges) {
  output_of({kUser});
  std::string marks;
  const Recorded trace = recorded();
  for (const trace::Mark& mark : trace.marks)
    marks += std::to_string(mark.thread) + "!()"[static_cast<int>(mark.kind)] + mark.name + " ";
  EXPECT_EQ(marks, "1!mark 1(wide \u00e9 1) 1(registered 1) 2(first 3(second 2) 3) ");
}

TEST_F(TraceOfNvtx, LeavesItToAProfilerAndToAnUntracedProcess) {
  output_of({kUser}, {"NVTX_INJECTION64_PATH=" PLUGIN});
  EXPECT_TRUE(recorded().marks.empty());
  EXPECT_EQ(output_of({"env"}, {"HBMSHIM_TRACE=off"}).find("NVTX"), std::string::npos);
}

}  // namespace
}  // namespace hbmshim::test
