// beside_pool <use>: lets the pool take the card, then needs memory that does not come from the pool.
#include <algorithm>
#include <map>

#include "support/card.h"
#include "support/large_stack.h"

using namespace support;

namespace {

constexpr unsigned char kMark = 0x5a;

void use_array() {
  constexpr std::size_t kWidth = 32768;
  constexpr std::size_t kMaxRows = 65536;
  constexpr std::size_t kRowBytes = kWidth * sizeof(float4);
  const std::size_t rows = std::min(card_bytes() / 5 / kRowBytes, kMaxRows);
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
  cudaArray_t array = nullptr;
  CHECK(cudaMallocArray(&array, &format, kWidth, rows));

  const std::vector<unsigned char> written(kRowBytes, kMark);
  std::vector<unsigned char> read(kRowBytes);
  CHECK(cudaMemcpy2DToArray(array, 0, rows - 1, written.data(), kRowBytes, kRowBytes, 1, cudaMemcpyDefault));
  CHECK(cudaMemcpy2DFromArray(read.data(), kRowBytes, array, 0, rows - 1, kRowBytes, 1, cudaMemcpyDefault));
  CHECK(read == written);
  CHECK(cudaFreeArray(array));
}

void write_and_read(void* block, std::size_t bytes) {
  CHECK(cudaMemset(block, kMark, bytes));
  CHECK(both_ends_hold(block, bytes, kMark));
}

void use_malloc_async() {
  const std::size_t bytes = card_bytes() / 2;
  void* block = nullptr;
  CHECK(cudaMallocAsync(&block, bytes, nullptr));
  write_and_read(block, bytes);
  CHECK(cudaFreeAsync(block, nullptr));
}

void use_mem_create() {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  std::size_t granule = 0;
  CHECK(cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  const std::size_t bytes = card_bytes() / 2 / granule * granule;

  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK(cuMemCreate(&handle, bytes, &properties, 0));
  CHECK(cuMemAddressReserve(&address, bytes, 0, 0, 0));
  CHECK(cuMemMap(address, bytes, 0, handle, 0));
  CHECK(cuMemSetAccess(address, bytes, &access, 1));
  write_and_read(reinterpret_cast<void*>(address), bytes);
  CHECK(cuMemUnmap(address, bytes));
  CHECK(cuMemRelease(handle));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> uses{
      {"stack_16k", use_stack<16 * kKiB>},
      {"stack_64k", use_stack<64 * kKiB>},  // a 16 KiB stack may still fit in the headroom; this cannot
      {"array", use_array},
      {"malloc_async", use_malloc_async},
      {"mem_create", use_mem_create},
  };
  const auto use = uses.find(argument(argc, argv, 1));
  CHECK(use != uses.end());

  void* bystander = allocate(kMiB);
  CHECK(cudaMemset(bystander, 1, kMiB));
  const Card card;
  card.wait_until_steady();
  const nvmlMemory_t memory = card.memory();
  report("held_share", static_cast<double>(memory.used) / memory.total);

  use->second();
  CHECK(both_ends_hold(bystander, kMiB, 1));
  write_and_read(allocate(kGiB), kGiB);
}
