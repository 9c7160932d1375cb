// Plays seeded random driver calls, and describes each step in a line that holds no address, id or amount of
// free memory. Two allocators behave alike if they give the same lines, so no choice may depend on an
// address, and no step may read memory that was not written or race with another.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <deque>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "tests/contract/common/partner.h"

namespace hbmshim::test {

class Player {
 public:
  struct Kind {
    const char* name;
    unsigned weight;
    void (Player::*play)();
  };
  struct Step {
    size_t kind;   // in kinds()
    bool refused;  // by the driver, in at least one call
    std::string text;
  };

  static std::span<const Kind> kinds();

  // Throws std::runtime_error, as step() does, if a call fails that the play cannot do without.
  explicit Player(uint64_t seed);
  Step step();
  // Gives everything back.
  void finish();

 private:
  struct Range {
    size_t offset;
    size_t bytes;
  };
  struct Block {
    unsigned number;
    CUdeviceptr address;
    size_t bytes;
    // All work on the block goes to this stream, which keeps it free of races.
    size_t stream;
    std::vector<Range> written;
    // An import's address in the partner process.
    CUdeviceptr origin = 0;
    bool made_in_capture = false;
  };
  // Both of its ends are always written.
  struct OrderedBlock {
    unsigned number;
    CUdeviceptr address;
    size_t bytes;
    size_t stream;      // in ordered_streams_
    CUmemoryPool pool;  // may have been destroyed
    size_t pool_index;
  };
  struct Pool {
    CUmemoryPool handle;
    // A live byte, so that the driver's pool keeps its addresses.
    CUdeviceptr anchor;
  };
  // An address, and where the block around it starts (0 if there is none).
  struct Target {
    CUdeviceptr address;
    CUdeviceptr base;
  };

  // player.cpp
  size_t below(size_t limit) { return random_() % limit; }
  bool one_in(size_t times) { return below(times) == 0; }
  size_t log_uniform(unsigned lowest_bit, unsigned highest_bit);
  size_t any_size();
  Range any_range(const Block& block);
  Block& any_block();
  size_t any_own_index();
  Target any_target();
  CUdeviceptr invalid_address();
  void note_new_block(CUdeviceptr address, size_t bytes);
  [[nodiscard]] bool overlaps_live_block(CUdeviceptr address, size_t bytes) const;
  void add_block(CUdeviceptr address, size_t bytes, CUdeviceptr origin = 0);
  void forget_block(size_t index, bool pending);
  void keep_within_bounds();
  void wait_for(size_t stream);
  static void mark_written(Block& block, Range range);
  static void need(CUresult result, const char* what);
  void note(const std::string& text) { text_ += ' ' + text; }
  void note(const char* name, uint64_t value) { note(name + ('=' + std::to_string(value))); }
  bool report(const char* call, CUresult result);

  // memory_steps.cpp
  static std::string without_addresses(int attribute, uint64_t value, CUdeviceptr address, CUdeviceptr base,
                                       CUcontext context);
  void maybe_leave_context();
  void allocate();
  void allocate_pitched();
  void free();
  void free_async();
  void query_attribute();
  void query_range();
  void query_other();
  void set();
  void write();
  void copy();
  void read();

  // sharing_steps.cpp
  void lend();
  void borrow();
  void give_back();
  void close_import(size_t index);
  void open_stale();
  void capture();
  void act_in_capture();
  void run_graph(CUgraph graph, Block& block, Range range);

  // stream_ordered_steps.cpp
  void open_stream_ordered();
  void open_ordered_stream(size_t index);
  void open_pool(size_t index);
  size_t any_ordered_index();
  void paint_ends(const OrderedBlock& block);
  void allocate_ordered();
  void free_ordered();
  void read_ordered();
  void query_ordered();
  void use_pool();
  void replace_stream_or_pool();

  std::mt19937_64 random_;
  Partner partner_;
  CUcontext context_ = nullptr;
  std::array<CUstream, 2> streams_{};
  CUstream capture_stream_ = nullptr;
  bool capturing_ = false;
  // The source of all copies from the host. It never changes, so a copy may read it at any time.
  std::vector<uint8_t> pattern_;

  // A step always finds a few.
  std::vector<Block> blocks_;
  std::vector<Block> imports_;
  // Freed asynchronously in a stream that has not been waited for since.
  std::vector<Block> pending_;
  std::deque<CUdeviceptr> stale_;
  unsigned blocks_made_ = 0;

  std::array<CUstream, 5> ordered_streams_{nullptr, nullptr, nullptr, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
  // The first is the default pool.
  std::array<Pool, 3> pools_{};
  std::vector<OrderedBlock> ordered_;
  CUevent handover_ = nullptr;

  std::string text_;
  bool refused_ = false;
};

}  // namespace hbmshim::test
