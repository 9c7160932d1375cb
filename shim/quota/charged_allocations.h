// What was charged for each allocation that the driver served, so that its free can take it off the books.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "shim/driver/cuda.h"
#include "shim/quota/charge.h"

namespace hbmshim::runtime {

class Context;

// Booked memory. It comes off the books with the last reference to it, so a page that small blocks share, or
// a handle that is released while still mapped, stays charged for as long as the card holds it.
class ChargedAllocation {
 public:
  using Ref = std::shared_ptr<ChargedAllocation>;

  // `account` is null for memory that is only traced.
  ChargedAllocation(quota::Account* account, quota::Charge& charge, quota::Category book, std::uint64_t bytes)
      : account_(account), book_(book), bytes_(bytes) {
    charge.add(book, bytes);
  }
  ChargedAllocation(const ChargedAllocation&) = delete;
  ChargedAllocation& operator=(const ChargedAllocation&) = delete;
  ~ChargedAllocation() {
    quota::Charge(account_).remove(book_, bytes_);
    if (on_end_) on_end_();
  }

  quota::Account* account() const { return account_; }
  // Before the reference is shared.
  void on_end(std::function<void()> action) { on_end_ = std::move(action); }

 private:
  quota::Account* account_;
  std::function<void()> on_end_;
  quota::Category book_;
  std::uint64_t bytes_;
};

// References by name. A name is taken out before the driver frees it, since another thread can then get the
// same name, and is put back if the driver refuses.
class ChargedAllocations {
 public:
  enum class Kind { kAddress, kArray, kHandle, kMapping };
  struct Name {
    Kind kind;
    std::uint64_t value;

    auto operator<=>(const Name&) const = default;  // NOLINT(modernize-use-nullptr): its implicit 0
  };
  struct Entry {
    ChargedAllocation::Ref holding;
    const Context* owner;  // null if it outlives every context
  };
  using Entries = std::multimap<Name, Entry>;

  // Until the first add(), a free need not look.
  bool ever_had_any() const { return ever_had_any_.load(std::memory_order_relaxed); }
  void add(const Name& name, Entry entry);
  ChargedAllocation::Ref find(const Name& name) const;

  // One entry of that name; a handle has one for each time it was retained.
  Entries take(const Name& name);
  Entries take_mappings(CUdeviceptr address, std::uint64_t bytes);
  void put_back(Entries entries);
  void context_ended(const Context& context);

  // The page that the driver cut a small block from, which is booked through `charge` if it is new.
  ChargedAllocation::Ref page_of(CUdeviceptr address, quota::Account& account, quota::Charge& charge);

 private:
  std::atomic<bool> ever_had_any_ = false;
  mutable std::mutex mutex_;
  Entries entries_;
  std::unordered_map<CUdeviceptr, std::weak_ptr<ChargedAllocation>> pages_;
};

}  // namespace hbmshim::runtime
