// stacks: under a limit of 4 GiB, asks for stacks and a heap that do not fit, and then for some that do.
#include "support/large_stack.h"
#include "support/protocol.h"

using namespace support;

namespace {

unsigned* sum = nullptr;

template <std::size_t kBytes>
cudaError_t launch(cudaStream_t stream = nullptr) {
  sum_on_stack<kBytes / sizeof(unsigned)><<<1, 1, 0, stream>>>(sum, 7);
  return cudaGetLastError();
}

template <std::size_t kBytes>
cudaError_t run_graph() {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(launch<kBytes>(stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  const cudaError_t status = cudaGraphInstantiate(&executable, graph);
  return status != cudaSuccess ? status : cudaGraphLaunch(executable, stream);
}

void tell(const char* name, cudaError_t status) {
  cudaGetLastError();
  CHECK(cudaDeviceSynchronize());
  say(std::string("answer ") + name + " " + cudaGetErrorName(status));
}

}  // namespace

int main() {
  sum = static_cast<unsigned*>(allocate(sizeof *sum));
  tell("large.launch", launch<32 * kKiB>());
  tell("large.limit", cudaDeviceSetLimit(cudaLimitStackSize, 32 * kKiB));
  tell("large.heap", cudaDeviceSetLimit(cudaLimitMallocHeapSize, 8 * kGiB));
  tell("large.graph", run_graph<32 * kKiB>());
  pause_at("ready");
  tell("small.heap", cudaDeviceSetLimit(cudaLimitMallocHeapSize, 256 * kMiB));
  tell("small.graph", run_graph<3 * kKiB>());
  tell("small.limit", cudaDeviceSetLimit(cudaLimitStackSize, 5 * kKiB));
  tell("small.launch", launch<8 * kKiB>());
  fill_card(16 * kMiB);
  tell("small.again", launch<8 * kKiB>());
  pause_at("full");
}
