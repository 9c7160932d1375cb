// Run under a limit with spill. Uses a block that lies partly on each side, and one that is all on the host.
#include <hbmshim.h>

#include <algorithm>
#include <vector>

#include "support/memory.h"
#include "support/protocol.h"

using namespace support;

namespace {

constexpr std::size_t kBytes = 16 * kMiB;
constexpr std::size_t kWords = kBytes / sizeof(unsigned);

// Slow enough that a copy which did not wait for it would be early.
__global__ void fill_late(unsigned* words, unsigned value) {
  for (int i = 0; i < 20; ++i) __nanosleep(1'000'000);
  for (std::size_t i = threadIdx.x; i < kWords; i += blockDim.x) words[i] = value;
}

__global__ void count(unsigned* counter) { atomicAdd(counter, 1); }

std::size_t spilled_bytes() {
  hbmshim_stats stats{};
  CHECK(hbmshim_get_stats(0, &stats, sizeof stats) == HBMSHIM_SUCCESS);
  return stats.spilled_bytes;
}

bool all_are(const unsigned* words, unsigned value) {
  return std::all_of(words, words + kWords, [&](unsigned word) { return word == value; });
}

bool holds(const unsigned* words, unsigned value) {
  std::vector<unsigned> copy(kWords);
  CHECK(cudaMemcpy(copy.data(), words, kBytes, cudaMemcpyDeviceToHost));
  return all_are(copy.data(), value);
}

void check_queries(const void* address, const void* block, std::size_t block_bytes) {
  cudaPointerAttributes attributes{};
  CHECK(cudaPointerGetAttributes(&attributes, address));
  CHECK(attributes.type == cudaMemoryTypeDevice && attributes.device == 0);
  CHECK(attributes.devicePointer == address && attributes.hostPointer == nullptr);
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  CHECK(cuMemGetAddressRange(&base, &bytes, reinterpret_cast<CUdeviceptr>(address)));
  CHECK(base == reinterpret_cast<CUdeviceptr>(block) && bytes == block_bytes);
}

void check_memsets(unsigned* words, cudaStream_t stream) {
  CHECK(cudaMemset(words, 1, kBytes));
  CHECK(holds(words, 0x01010101));
  CHECK(cudaMemset2DAsync(words, 4096, 2, 4096, kBytes / 4096, stream));
  CHECK(holds(words, 0x02020202));
  count<<<64, 256, 0, stream>>>(words + kWords - 1);
  unsigned counted = 0;
  CHECK(cudaMemcpy(&counted, words + kWords - 1, sizeof counted, cudaMemcpyDefault));
  CHECK(counted == 0x02020202 + 64 * 256);
}

// With cudaMemcpyDefault the driver sees the host's part as host memory, and must still keep the order.
void check_copies(unsigned* words, unsigned* other, unsigned* pinned, cudaStream_t stream) {
  unsigned value = 10;
  for (const bool guess : {false, true}) {
    const auto kind = [&](cudaMemcpyKind named) { return guess ? cudaMemcpyDefault : named; };
    std::vector<unsigned> pageable(kWords, ++value);
    CHECK(cudaMemcpy(words, pageable.data(), kBytes, kind(cudaMemcpyHostToDevice)));
    CHECK(holds(words, value));

    for (unsigned* host : {pinned, pageable.data()}) {
      fill_late<<<1, 1024, 0, stream>>>(words, ++value);
      CHECK(cudaMemcpyAsync(host, words, kBytes, kind(cudaMemcpyDeviceToHost), stream));
      CHECK(cudaStreamSynchronize(stream));
      CHECK(all_are(host, value));
    }

    fill_late<<<1, 1024, 0, stream>>>(words, ++value);
    CHECK(cudaMemcpyAsync(other, words, kBytes, kind(cudaMemcpyDeviceToDevice), stream));
    CHECK(holds(other, value));
    fill_late<<<1, 1024, 0, stream>>>(other, ++value);
    CHECK(cudaMemcpy2DAsync(words, 4096, other, 4096, 4096, kBytes / 4096, kind(cudaMemcpyDeviceToDevice),
                            stream));
    CHECK(holds(words, value));

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMemsetAsync(words, 3, kBytes, stream));
    CHECK(cudaMemcpyAsync(other, words, kBytes, kind(cudaMemcpyDeviceToDevice), stream));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&runnable, graph));
    CHECK(cudaGraphLaunch(runnable, stream));
    CHECK(holds(other, 0x03030303));
  }
}

}  // namespace

int main() {
  cudaStream_t stream = nullptr;
  unsigned* pinned = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaMallocHost(&pinned, kBytes));
  // A whole chunk on any card. A hole beside a smaller block could take the one that is meant to spill.
  auto* on_card = static_cast<unsigned*>(allocate(512 * kMiB));

  const std::size_t mixed_bytes = card_bytes() / (32 * kMiB) * (32 * kMiB);  // whole chunks
  auto* mixed = static_cast<char*>(allocate(mixed_bytes));
  const std::size_t host_part = spilled_bytes();
  CHECK(host_part > kBytes && host_part < mixed_bytes / 2);
  auto* across = reinterpret_cast<unsigned*>(mixed + mixed_bytes - host_part - kBytes / 2);
  auto* on_host = static_cast<unsigned*>(allocate(8 * kBytes));
  CHECK(spilled_bytes() >= host_part + 7 * kBytes);
  on_host += 7 * kWords;
  report("spilled", spilled_bytes());
  pause_at("holding");

  for (const char* address : {mixed, mixed + mixed_bytes - 1}) check_queries(address, mixed, mixed_bytes);
  check_queries(on_host, on_host - 7 * kWords, 8 * kBytes);
  for (unsigned* words : {across, on_host}) {
    say(words == across ? "across the border" : "on the host");
    check_memsets(words, stream);
    check_copies(words, on_card, pinned, stream);
    check_copies(words, words == across ? on_host : across, pinned, stream);
  }

  say("stream-ordered");
  unsigned* ordered = nullptr;
  const std::size_t before = spilled_bytes();
  CHECK(cudaMallocAsync(&ordered, 32 * kBytes, stream));
  CHECK(spilled_bytes() > before);
  check_memsets(ordered + 31 * kWords, stream);
  CHECK(cudaFreeAsync(ordered, stream));
  CHECK(cudaStreamSynchronize(stream));

  CHECK(cudaFree(mixed));
  CHECK(cudaFree(on_host - 7 * kWords));
  CHECK(hbmshim_trim(0, 0, nullptr) == HBMSHIM_SUCCESS);
  CHECK(spilled_bytes() == 0);
  pause_at("freed");
}
