// pairs <malloc|all> <bytes>...: the cost of allocating and freeing one block on an idle GPU.
// `all` adds the two references: the stream-ordered allocator, and the floor of a free that waits.
#include <cudaTypedefs.h>

#include "support/async_pair.h"
#include "support/card.h"

using namespace support;

namespace {

void time_floor() {
  void* entry = nullptr;
  CHECK(cudaGetDriverEntryPointByVersion("cuCtxSynchronize", &entry, 12000, cudaEnableDefault));
  CHECK(entry != nullptr);
  const auto synchronize = reinterpret_cast<PFN_cuCtxSynchronize_v2000>(entry);
  report_batches("floor", [&] {
    CHECK(cudaFree(nullptr));
    CHECK(cudaFree(nullptr));
    CHECK(synchronize());
  });
}

}  // namespace

int main(int argc, char** argv) {
  const bool with_references = argument(argc, argv, 1) == "all";
  std::vector<std::size_t> sizes;
  for (int i = 2; i < argc; ++i) sizes.push_back(std::stoull(argv[i]));

  // Without a live neighbour, the driver would map and unmap 2 MiB for each small block.
  allocate(1);
  settle();
  pin_this_thread();
  for (const std::size_t bytes : sizes) {
    report_batches("malloc." + std::to_string(bytes), [&] { CHECK(cudaFree(allocate(bytes))); });
  }
  if (!with_references) return 0;

  time_floor();
  keep_async_pool_warm();
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreate(&stream));
  for (const std::size_t bytes : sizes) time_async_pair(bytes, stream);
}
