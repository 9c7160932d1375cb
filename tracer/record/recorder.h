// The recording side of a trace: who calls, and what is alive.
#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tracer/record/journal.h"
#include "tracer/record/native_stacks.h"
#include "tracer/record/python_stacks.h"
#include "tracer/record/tensors.h"

namespace hbmshim::trace {

// What the call that frees an allocation knows it by.
struct Key {
  enum class Kind : std::uint8_t { kAddress, kArray, kOwnRecord };
  Kind kind;
  std::uint64_t value;

  bool operator==(const Key&) const = default;
};

struct Holder {
  std::string site;  // the program's own text: not yet safe to print
  std::uint64_t bytes = 0;
  std::uint64_t allocations = 0;
};

// One for each process, and thread-safe. Without a file, or once that has ended, it still knows what is
// alive.
class Recorder {
 public:
  Recorder(std::unique_ptr<TraceFile> file, Journal::OnEnd on_end);

  // Before the first origin(). It may wait for the loader, so the caller must keep no other thread waiting.
  void open_libraries();

  Journal& journal() { return journal_; }
  [[nodiscard]] bool unwinds_fast() const { return native_.is_fast(); }

  // How many objects the loader had ever loaded at the latest origin() of any thread, or more.
  [[nodiscard]] std::uint64_t loads_seen() const { return loads_seen_; }

  // For the records that have no method here. Any lock may be held.
  template <typename Record>
  void write(const Record& record) {
    Journal::Lock(journal_).write(record);
  }

  Id thread();
  // These four call the loader, so no lock of ours may be held.
  // Python frames say most, and unwinding is most of the cost. The default is enough to tell the library that
  // allocates.
  Origin origin(std::size_t depth_under_python = 12);
  // One line, of the program's own text.
  std::string describe(const Origin& origin);
  // The native frames that `describe` goes by; none if it names a line of Python.
  PlacedFrames frames_to_name(const Origin& origin);
  // The sites that hold the most on a device, the largest first. Tensors stand in for their segments.
  std::vector<Holder> largest_holders(std::int32_t device, std::size_t count);

  // `owner` is what it ends with, if anything. Whatever is still alive under `key` is recorded as freed
  // first: its free has given up the address, and has yet to return.
  void allocated(const Key& key, const Allocation& allocation, const void* owner, bool is_pooled = false);

  // A free takes this count before it gives up the address, and passes it once it has succeeded. That tells
  // its allocation from one that another thread has been given there meanwhile.
  [[nodiscard]] std::uint64_t allocations() const { return allocations_.load(std::memory_order_acquire); }
  void freed(const Key& key, std::uint64_t allocations_before);
  void owner_ended(const void* owner);
  // Returns whether it is a cache's, which tries again and says so if it gives up.
  bool refused(const Refusal& refusal);

  // For PyTorch's cache, whose segments are known by their stacks.
  void tensor_allocated(std::uint64_t address, const Tensor& tensor);
  void tensor_freed(std::uint64_t address) { tensors_.freed(Journal::Lock(journal_), address); }
  void raised(Raised record);
  // For any other, whose block lies in these allocations. False if none of them is alive outside PyTorch's
  // cache.
  bool block_allocated(std::uint64_t address, Tensor block, std::span<const Key> segments);
  // False if none is alive there.
  bool block_freed(std::uint64_t address);

  analysis::CardUse card_use(const Sample& sample, std::uint64_t pool_on_card);

  // A thread that does not exist, for a range that may end on any thread and in any order.
  Id begin_range(const std::string& name);
  void end_range(Id lane);

 private:
  struct Live {
    std::uint64_t number;
    Amount amount;
    Amount* sum;
    const void* owner;
    Origin origin;
    std::int32_t device;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return key.value + static_cast<std::size_t>(key.kind); }
  };
  using Table = std::unordered_map<Key, Live, KeyHash>;

  void end(const Journal::Lock& lock, const Table::value_type& entry, Id freer,
           FreeCause cause = FreeCause::kCall);
  void note_cache(const Journal::Lock& lock, Id native);
  bool note_if_cache(const Journal::Lock& lock, Id native);
  KindRules::Site& enter(const Journal::Lock& lock, const Origin& origin);

  Journal journal_;
  NativeStacks native_;
  PythonStacks python_;
  std::atomic<bool> has_libraries_ = false;
  std::atomic<std::uint64_t> loads_seen_ = 0;

  // The journal's lock guards the rest.
  Id threads_ = 0;
  std::atomic<std::uint64_t> allocations_ = 0;
  Table live_;
  std::map<std::tuple<std::int32_t, Id, Route>, Amount>
      sums_;  // of what is alive, by device and native stack
  Tensors tensors_;
  std::unordered_set<Id> caches_;  // native stacks
  // Without its cache, and with its cudaMallocAsync backend, PyTorch reports no tensors.
  bool pytorch_reports_ = false;
  std::set<std::uint64_t> blocks_;             // the addresses of the tensors that are not PyTorch's
  std::map<Id, bool> lanes_;                   // whether each is in use
  std::vector<Table::node_type> spare_nodes_;  // so that a program in a steady state causes no malloc
};

}  // namespace hbmshim::trace
