// An allocator under measurement. Every peer is called through this interface, by the same compiled loops.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <memory>

namespace peers {

// For any number of threads, on device 0. A failure ends the program. The destructor returns the memory to
// the driver, as the peers share the card. Only a pool of the shim that has a fixed size stays.
class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  virtual void* allocate(std::size_t bytes, CUstream stream) = 0;
  virtual void free(void* block, std::size_t bytes, CUstream stream) = 0;
};

// A pool may take `ahead` bytes at its start. Where memory is measured, that is 0.
using Maker = std::unique_ptr<Peer> (*)(std::size_t ahead);

template <typename Kind>
std::unique_ptr<Peer> make(std::size_t ahead) {
  return std::make_unique<Kind>(ahead);
}

// Makes a context, then carries out one request for each line of the input. After the context and after each
// request it reports as support/protocol.h says, and says "done".
//   open <pace> <ahead> <workload>   sets up the workload on a new peer
//   turn                             takes one turn at it
//   close                            destroys the peer
//   weigh <pace> <script>            measures the memory that a new peer takes for the script
// The pace is `full` or `brief`. A script is `mixed <live blocks>` or `replay <trace file>`. A workload is a
// script, or one of
//   pair <bytes>   launch <bytes>   busy <bytes>   threads <count>...   varied <count>...
void run(Maker maker);

}  // namespace peers
