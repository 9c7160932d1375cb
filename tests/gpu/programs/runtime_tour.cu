// runtime_tour: the common uses of cudaMalloc memory, built with the static and with the shared runtime.
#include "digest.h"
#include "support/memory.h"

using namespace support;

namespace {

constexpr unsigned kThreads = 256;

__global__ void mix(unsigned* words, std::size_t count, unsigned salt) {
  const std::size_t i = blockIdx.x * std::size_t{kThreads} + threadIdx.x;
  if (i < count) words[i] = words[i] * 31 + static_cast<unsigned>(i) * salt;
}

__global__ void read_backwards(cudaTextureObject_t texture, unsigned* words, int count) {
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i < count) words[i] = tex1Dfetch<unsigned>(texture, count - 1 - i);
}

unsigned grid_for(std::size_t count) { return (count + kThreads - 1) / kThreads; }

unsigned* mixed_words(std::size_t count, unsigned salt) {
  auto* words = static_cast<unsigned*>(allocate(count * sizeof(unsigned)));
  CHECK(cudaMemset(words, 1, count * sizeof(unsigned)));
  mix<<<grid_for(count), kThreads>>>(words, count, salt);
  CHECK(cudaGetLastError());
  return words;
}

// All are written before any is read, so blocks that overlap would show. The largest spans chunks.
void use_many_sizes(const std::string& name) {
  const std::vector<std::size_t> counts{1, 127, 129, 70'000, 262'144, 262'145, 5'000'000, 80'000'000};
  std::vector<unsigned*> blocks;
  for (const std::size_t count : counts) blocks.push_back(mixed_words(count, blocks.size() + 1));
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    digest_device(name + "." + std::to_string(counts[i]), blocks[i], counts[i]);
    CHECK(cudaFree(blocks[i]));
  }
}

void use_pitch() {
  constexpr std::size_t kWidth = 1001;
  constexpr std::size_t kHeight = 777;
  char* rows = nullptr;
  std::size_t pitch = 0;
  CHECK(cudaMallocPitch(&rows, &pitch, kWidth, kHeight));
  CHECK(cudaMemset2D(rows, pitch, 3, kWidth, kHeight));
  CHECK(cudaMemset2D(rows + pitch + 5, pitch, 9, kWidth / 2, kHeight / 2));
  std::vector<char> packed(kWidth * kHeight);
  CHECK(cudaMemcpy2D(packed.data(), kWidth, rows, pitch, kWidth, kHeight, cudaMemcpyDeviceToHost));
  digest("pitched", packed);
  say("digest pitch " + std::to_string(pitch));
  CHECK(cudaFree(rows));
}

void use_texture() {
  constexpr int kCount = 100'000;
  unsigned* source = mixed_words(kCount, 11);
  unsigned* reversed = mixed_words(kCount, 12);
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeLinear;
  resource.res.linear = {source, cudaCreateChannelDesc<unsigned>(), kCount * sizeof(unsigned)};
  const cudaTextureDesc sampling{};
  cudaTextureObject_t texture = 0;
  CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  read_backwards<<<grid_for(kCount), kThreads>>>(texture, reversed, kCount);
  CHECK(cudaGetLastError());
  digest_device("texture", reversed, kCount);
  CHECK(cudaDestroyTextureObject(texture));
  CHECK(cudaFree(source));
  CHECK(cudaFree(reversed));
}

void use_graph() {
  constexpr std::size_t kCount = 100'000;
  unsigned* words = mixed_words(kCount, 13);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  auto* copy = static_cast<unsigned*>(allocate(kCount * sizeof(unsigned)));
  mix<<<grid_for(kCount), kThreads, 0, stream>>>(words, kCount, 14);
  CHECK(cudaMemcpyAsync(copy, words, kCount * sizeof(unsigned), cudaMemcpyDefault, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&executable, graph));
  for (int replay = 0; replay < 3; ++replay) CHECK(cudaGraphLaunch(executable, stream));
  CHECK(cudaStreamSynchronize(stream));
  digest_device("graph", copy, kCount);
  CHECK(cudaFreeAsync(words, stream));
  CHECK(cudaFree(copy));
}

void use_attributes() {
  unsigned* words = mixed_words(100, 15);
  cudaPointerAttributes attributes{};
  CHECK(cudaPointerGetAttributes(&attributes, words + 50));
  digest("attributes", std::vector<int>{attributes.type, attributes.device, attributes.hostPointer == nullptr,
                                        attributes.devicePointer == words + 50});
  CHECK(cudaFree(words));
}

}  // namespace

int main() {
  int version = 0;
  CHECK(cudaRuntimeGetVersion(&version));
  say("version cudart " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10));
  use_many_sizes("sizes");
  use_pitch();
  use_texture();
  use_graph();
  use_attributes();
  CHECK(cudaDeviceReset());
  use_many_sizes("after_reset");
}
