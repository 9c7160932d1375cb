// Takes GPU memory by every route that the driver has, in the current context of device 0, and keeps it.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "tests/preload/support/calls.h"

// A call that failed because of an injected fault has had no effect, and is made again.
#define DESPITE_FAULT(call) ::hbmshim::test::despite_fault([&] { return call; }, #call)

namespace hbmshim::test {

void despite_fault(const std::function<CUresult()>& call, const char* text);

enum Route : uint8_t {
  kBlocks,
  kSmallBlocks,
  kRoundedBlocks,
  kPitched,
  kManaged,
  kAsync,
  kAsyncPerThread,
  kOwnPool,
  kCapturedGraph,
  kGraphNode,
  kFlatArray,
  kSolidArray,
  kMipmap,
  kPhysical,
  kRouteCount
};
inline constexpr std::array<const char*, kRouteCount> kRouteNames = {
    "blocks",           "blocks of 1 MiB", "blocks of 1 MiB + 512 B", "pitched",    "managed",  "async",
    "async per thread", "own pool",        "captured graph",          "graph node", "2D array", "3D array",
    "mipmap",           "cuMemCreate"};

class Hoard {
 public:
  // About this many bytes, which are whole pages. False if refused for lack of memory.
  bool take(Route route, size_t bytes);
  // Trims nothing: stream-ordered pools and graphs keep their reserves.
  void release();

  // On the card for this process, plus the managed bytes, which it would hold once they were touched.
  struct Reach {
    size_t most = 0;  // after any call
    size_t last = 0;
    size_t useful = 0;  // what was asked for and granted
  };
  // Takes ever smaller pieces until the smallest is refused. kRouteCount stands for all routes in turn.
  Reach exhaust(Route route);

 private:
  void take_or_throw(Route route, size_t bytes);
  void take_async(Route route, size_t bytes);
  void take_by_graph(Route route, size_t bytes);
  void take_array(Route route, size_t bytes);
  void take_physical(size_t bytes);
  void keep_block(CUdeviceptr block);
  CUstream stream();

  std::vector<std::function<void()>> undo_;
  CUstream stream_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  size_t managed_ = 0;
};

inline constexpr CUmemLocation kFirstDevice{CU_MEM_LOCATION_TYPE_DEVICE, 0};
inline constexpr CUmemAllocationProp kShareable{
    .type = CU_MEM_ALLOCATION_TYPE_PINNED,
    .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
    .location = kFirstDevice};
inline constexpr CUmemPoolProps kPoolProperties{.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                .location = kFirstDevice};

}  // namespace hbmshim::test
