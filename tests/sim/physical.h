// Device memory: a range of one sparse in-memory file per process, read and written by system calls.
//
// Nothing is mapped into the host's address space. So the host cannot follow a device pointer, a terabyte of
// reservations is nothing to a sanitizer, and a handle needs neither a descriptor nor a kernel mapping.
// Ranges are never reused, which makes fresh memory zero. All of this is guarded by the driver's lock.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tests/sim/cards.h"

namespace cudasim {

struct Store;

class Physical : public std::enable_shared_from_this<Physical> {
 public:
  // What another process learns about the memory. It is kept in the file, in front of the contents.
  struct Description {
    uint64_t size;
    int card;  // kHost for host memory
    CUmemAllocationProp properties;
  };
  static constexpr int kHost = -1;

  // Names the memory to another process, for as long as its creator lives and holds it.
  struct Name {
    int pid;
    int file;
    uint64_t inode;
    int64_t position;
  };

  // Takes `charged` bytes from the card, or refuses.
  static std::shared_ptr<Physical> create(const Description& description, size_t charged);
  // These two return null if the argument names no live memory.
  static std::shared_ptr<Physical> from_descriptor(int descriptor);
  static std::shared_ptr<Physical> from_name(const Name& name);

  // Memory that its creator let go stays charged to it while another process or a descriptor holds it. This
  // gives back what is no longer held.
  static void collect_orphans();

  Physical(std::shared_ptr<Store> store, int64_t position, const Description& description);
  ~Physical();
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;

  int export_descriptor();
  Name export_name();

  void read(size_t offset, void* to, size_t bytes) const;
  void write(size_t offset, const void* from, size_t bytes) const;
  void clear(size_t offset, size_t bytes) const;

  [[nodiscard]] const Description& description() const { return description_; }
  [[nodiscard]] size_t size() const { return description_.size; }
  [[nodiscard]] uint64_t id() const { return id_; }

 private:
  static std::shared_ptr<Physical> open(int descriptor, int64_t position);
  void hold();
  void publish();

  std::shared_ptr<Store> store_;
  int64_t position_;
  Description description_;
  uint64_t id_;
  std::unique_ptr<Charge> charge_;
};

}  // namespace cudasim
