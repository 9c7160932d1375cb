// Driver calls in short form, for the tests and for the puppet. They throw CallFailed, so they can return
// values and run on any thread.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tests/sim/cudasim.h"
#include "tests/support/driver.h"

#define MUST(call) ::hbmshim::test::must(call, #call)

namespace hbmshim::test {

struct CallFailed : std::runtime_error {
  CallFailed(CUresult error, const std::string& call);
  CUresult result;
};

void must(CUresult result, const char* call);

// Retains the device's primary context and makes it current.
CUcontext use_device(CUdevice device);
// It does not synchronise with the default stream.
CUstream new_stream();

CUdeviceptr allocate(size_t bytes);
CUresult try_allocate(size_t bytes);
CUdeviceptr allocate_managed(size_t bytes);
// Until the card is full.
std::vector<CUdeviceptr> allocate_all(size_t bytes_each);
bool in_pool(CUdeviceptr address);
size_t mapped_bytes();

void write_word(CUdeviceptr address, uint32_t value);
uint32_t read_word(CUdeviceptr address);

// Writes a word that depends on `seed` into each 2 MiB of a block, and into its end. Filling it would take
// as much host memory.
void stamp(CUdeviceptr block, size_t bytes, uint32_t seed);
bool has_stamp(CUdeviceptr block, size_t bytes, uint32_t seed);

// The block's IPC handle, as the numbers that a puppet takes.
std::vector<uint64_t> export_block(CUdeviceptr block);

// The driver's own function, or null.
void* driver_symbol(const char* name);
// As the program is told, and as the driver counts.
size_t reported_free();
size_t driver_free();

// The open descriptors whose target's name contains `part`.
std::vector<int> descriptors(std::string_view part = "");

}  // namespace hbmshim::test
