// device_barrier: what cuCtxRecordEvent + cuCtxWaitEvent would do in place of holding a freed block back.
// An old kernel spins until the new work has ended or it gives up, and then writes to the block. For each
// case `<barrier|none>.<new work>` it reports:
//   .spoiled  whether the old kernel had the last word in the block
//   .held_up  whether the new work had to wait for the old kernel to give up
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "device_work.h"
#include "support/memory.h"
#include "support/timing.h"

using namespace support;

namespace {

constexpr unsigned kOld = 0x11111111;
constexpr unsigned kNew = 0x22222222;
constexpr unsigned long long kPatienceNanoseconds = 150'000'000;

struct Signals {
  volatile int started;
  volatile int new_work_ended;
  volatile int gave_up;
};

__global__ void write_last(unsigned* word, Signals* signals) {
  const unsigned long long give_up_at = device_nanoseconds() + kPatienceNanoseconds;
  signals->started = 1;
  __threadfence_system();
  while (signals->new_work_ended == 0 && device_nanoseconds() < give_up_at) __nanosleep(1000);
  signals->gave_up = signals->new_work_ended == 0;
  *word = kOld;
}

__global__ void write_new(unsigned* word) { *word = kNew; }

void write_and_wait(unsigned* word, cudaStream_t stream) {
  write_new<<<1, 1, 0, stream>>>(word);
  CHECK(cudaGetLastError());
  CHECK(cudaStreamSynchronize(stream));
}

// Forked before CUDA is started, which a child could not use afterwards.
class OtherProcess {
 public:
  OtherProcess() {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    child_ = fork();
    CHECK(child_ >= 0);
    socket_ = ends[child_ == 0];
    close(ends[child_ != 0]);
    if (child_ == 0) serve();
  }

  ~OtherProcess() {
    close(socket_);
    waitpid(child_, nullptr, 0);
  }

  void share(unsigned* word) {
    cudaIpcMemHandle_t handle{};
    CHECK(cudaIpcGetMemHandle(&handle, word));
    CHECK(write(socket_, &handle, sizeof handle) == sizeof handle);
  }

  void write_and_wait() {
    char turn = 0;
    CHECK(write(socket_, &turn, 1) == 1);
    CHECK(read(socket_, &turn, 1) == 1);
  }

 private:
  [[noreturn]] void serve() {
    cudaIpcMemHandle_t handle{};
    void* word = nullptr;
    CHECK(recv(socket_, &handle, sizeof handle, MSG_WAITALL) == sizeof handle);
    CHECK(cudaIpcOpenMemHandle(&word, handle, cudaIpcMemLazyEnablePeerAccess));
    for (char turn = 0; read(socket_, &turn, 1) == 1;) {
      ::write_and_wait(static_cast<unsigned*>(word), nullptr);
      CHECK(write(socket_, &turn, 1) == 1);
    }
    CHECK(cudaIpcCloseMemHandle(word));
    std::exit(EXIT_SUCCESS);
  }

  pid_t child_ = 0;
  int socket_ = -1;
};

class Trial {
 public:
  explicit Trial(unsigned* word) : word_(word) {
    CHECK(cudaHostAlloc(&signals_, sizeof(Signals), cudaHostAllocMapped));
    CHECK(cuCtxGetCurrent(&context_));
    CHECK(cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING));
  }

  void run(const std::string& name, const std::function<void()>& new_work) {
    new_work();  // loading a kernel waits for the GPU, and would hide a race
    run_once("none." + name, new_work, false);
    run_once("barrier." + name, new_work, true);
  }

 private:
  void run_once(const std::string& name, const std::function<void()>& new_work, bool barrier) {
    signals_->started = 0;
    signals_->new_work_ended = 0;
    write_last<<<1, 1, 0, stream_>>>(word_, signals_);
    CHECK(cudaGetLastError());
    for (const Stopwatch watch; signals_->started == 0;) CHECK(watch.seconds() < 5);
    if (barrier) {
      CHECK(cuCtxRecordEvent(context_, event_));
      CHECK(cuCtxWaitEvent(context_, event_));
    }
    new_work();
    signals_->new_work_ended = 1;
    CHECK(cudaDeviceSynchronize());

    unsigned last = 0;
    CHECK(cudaMemcpy(&last, word_, sizeof last, cudaMemcpyDeviceToHost));
    report(name + ".spoiled", last != kNew);
    report(name + ".held_up", signals_->gave_up);
  }

  unsigned* const word_;
  const cudaStream_t stream_ = make_stream(cudaStreamNonBlocking);
  Signals* signals_ = nullptr;
  CUcontext context_ = nullptr;
  CUevent event_ = nullptr;
};

cudaGraphExec_t graph_that_writes(unsigned* word, cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  write_new<<<1, 1, 0, stream>>>(word);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

}  // namespace

int main() {
  OtherProcess other_process;
  auto* const word = static_cast<unsigned*>(allocate(2 * kMiB));
  auto* const unrelated = static_cast<unsigned*>(allocate(2 * kMiB));
  other_process.share(word);
  unsigned* source = nullptr;
  CHECK(cudaMallocHost(&source, sizeof *source));
  *source = kNew;
  const cudaStream_t stream = make_stream(cudaStreamNonBlocking);
  const cudaGraphExec_t graph = graph_that_writes(word, stream);
  const auto wait_for = [stream](cudaError_t queued) {
    CHECK(queued);
    CHECK(cudaStreamSynchronize(stream));
  };

  Trial trial(word);
  trial.run("kernel", [&] { write_and_wait(word, stream); });
  trial.run("copy",
            [&] { wait_for(cudaMemcpyAsync(word, source, sizeof *word, cudaMemcpyDefault, stream)); });
  trial.run("memset", [&] { wait_for(cudaMemsetAsync(word, kNew & 0xff, sizeof *word, stream)); });
  trial.run("graph", [&] { wait_for(cudaGraphLaunch(graph, stream)); });
  trial.run("new_thread", [&] { std::thread(write_and_wait, word, cudaStreamPerThread).join(); });
  trial.run("later_stream", [&] { write_and_wait(word, make_stream(cudaStreamNonBlocking)); });
  trial.run("unrelated", [&] { write_and_wait(unrelated, stream); });
  trial.run("other_process", [&] { other_process.write_and_wait(); });
}
