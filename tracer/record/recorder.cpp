#include "tracer/record/recorder.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "shim/base/loaded_objects.h"

namespace hbmshim::trace {
namespace {

constexpr std::size_t kMostSpareNodes = 4096;

constexpr std::size_t kMostLanes = 1024;
// Naming a stack can mean reading a symbol table.
constexpr std::size_t kMostStacksNamed = 64;

}  // namespace

Recorder::Recorder(std::unique_ptr<TraceFile> file, Journal::OnEnd on_end)
    : journal_(std::move(file), std::move(on_end)), native_(journal_), python_(journal_) {
  spare_nodes_.reserve(kMostSpareNodes);
}

void Recorder::open_libraries() {
  if (has_libraries_) return;
  python_.open();
  has_libraries_ = true;
}

Id Recorder::thread() {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local Id id = 0;
  if (id != 0) return id;
  std::array<char, 17> name{};
  prctl(PR_GET_NAME, name.data());
  const Thread record{static_cast<std::uint64_t>(syscall(SYS_gettid)), name.data()};
  const Journal::Lock lock(journal_);
  lock.write(record);
  return id = ++threads_;
}

Origin Recorder::origin(std::size_t depth_under_python) {
  const LoaderWalk walk;
  const LoaderCounts counts = loader_counts();
  for (std::uint64_t seen = loads_seen_; seen < counts.loads;)
    loads_seen_.compare_exchange_weak(seen, counts.loads);
  const PythonStacks::Captured python = python_.capture(counts);
  const Id native = native_.capture(python.has_frames ? depth_under_python : NativeStacks::kDeepest, counts);
  return {thread(), native, python.id};
}

std::string Recorder::describe(const Origin& origin) {
  std::string site = python_.describe(origin.python);
  return site.empty() ? native_.describe(origin.native) : site;
}

PlacedFrames Recorder::frames_to_name(const Origin& origin) {
  return python_.describe(origin.python).empty() ? native_.innermost(origin.native) : PlacedFrames();
}

std::vector<Holder> Recorder::largest_holders(std::int32_t device, std::size_t count) {
  const auto add = [](Holder& sum, std::uint64_t bytes, std::uint64_t allocations) {
    sum.bytes += bytes;
    sum.allocations += allocations;
  };
  std::map<std::pair<Id, Id>, Holder> by_stacks;
  {
    const Journal::Lock lock(journal_);
    for (const auto& [key, live] : live_) {
      if (live.device == device && !caches_.contains(live.origin.native))
        add(by_stacks[{live.origin.native, live.origin.python}], live.amount.bytes, 1);
    }
    tensors_.for_each([&](const Tensors::Live& live) {
      if (live.device == device) add(by_stacks[{live.origin.native, live.origin.python}], live.bytes, 1);
    });
  }

  std::map<std::string, Holder> by_site;
  std::map<Id, Holder> by_native;
  for (const auto& [stacks, sum] : by_stacks) {
    const std::string site = python_.describe(stacks.second);
    add(site.empty() ? by_native[stacks.first] : by_site[site], sum.bytes, sum.allocations);
  }
  std::vector<std::pair<Id, Holder>> native(by_native.begin(), by_native.end());
  std::ranges::sort(native, std::greater(), [](const auto& entry) { return entry.second.bytes; });
  for (std::size_t i = 0; i < native.size(); ++i) {
    const std::string site = i < kMostStacksNamed ? native_.describe(native[i].first) : "many smaller stacks";
    add(by_site[site], native[i].second.bytes, native[i].second.allocations);
  }

  std::vector<Holder> holders;
  holders.reserve(by_site.size());
  for (const auto& [site, sum] : by_site) holders.push_back({site, sum.bytes, sum.allocations});
  std::ranges::sort(holders, std::greater(), &Holder::bytes);
  holders.resize(std::min(count, holders.size()));
  return holders;
}

void Recorder::allocated(const Key& key, const Allocation& allocation, const void* owner, bool is_pooled) {
  const Journal::Lock lock(journal_);
  note_if_cache(lock, allocation.origin.native);
  Amount& sum = sums_[{allocation.device, allocation.origin.native, allocation.route}];
  const Amount amount{1, allocation.requested, allocation.taken, allocation.spilled,
                      is_pooled ? allocation.taken - allocation.spilled : 0};
  const std::uint64_t before = allocations_.load(std::memory_order_relaxed);
  auto entry = live_.find(key);
  if (entry != live_.end()) {
    end(lock, *entry, 0);
  } else if (spare_nodes_.empty()) {
    entry = live_.try_emplace(key).first;
  } else {
    spare_nodes_.back().key() = key;
    entry = live_.insert(live_.end(), std::move(spare_nodes_.back()));
    spare_nodes_.pop_back();
  }
  entry->second = {before + 1, amount, &(sum += amount), owner, allocation.origin, allocation.device};
  allocations_.store(before + 1, std::memory_order_release);
  lock.write(allocation);
}

void Recorder::freed(const Key& key, std::uint64_t allocations_before) {
  const Id freer = thread();
  const Journal::Lock lock(journal_);
  const auto entry = live_.find(key);
  if (entry == live_.end() || entry->second.number > allocations_before) return;
  end(lock, *entry, freer);
  Table::node_type node = live_.extract(entry);
  if (spare_nodes_.size() < kMostSpareNodes) spare_nodes_.push_back(std::move(node));
}

void Recorder::owner_ended(const void* owner) {
  const Id freer = thread();
  const Journal::Lock lock(journal_);
  std::erase_if(live_, [&](const auto& entry) {
    const bool ends = entry.second.owner == owner;
    if (ends) end(lock, entry, freer, FreeCause::kContextEnded);
    return ends;
  });
}

void Recorder::end(const Journal::Lock& lock, const Table::value_type& entry, Id freer, FreeCause cause) {
  const auto& [key, live] = entry;
  // An arena is freed with its blocks in it.
  for (auto block = blocks_.lower_bound(key.value);
       key.kind == Key::Kind::kAddress && block != blocks_.end() && *block - key.value < live.amount.bytes;
       block = blocks_.erase(block))
    tensors_.freed(lock, *block);
  *live.sum -= live.amount;
  lock.write(Free{freer, allocations() - live.number, cause});
}

bool Recorder::refused(const Refusal& refusal) {
  const Journal::Lock lock(journal_);
  const bool is_pytorchs = note_if_cache(lock, refusal.origin.native);
  lock.write(refusal);
  return is_pytorchs;
}

Id Recorder::begin_range(const std::string& name) {
  const Journal::Lock lock(journal_);
  auto lane = std::ranges::find(lanes_, false, &std::pair<const Id, bool>::second);
  if (lane == lanes_.end()) {
    if (lanes_.size() == kMostLanes) return 0;
    lane = lanes_.try_emplace(threads_ + 1).first;
    ++threads_;
    lock.write(Thread{0, "NVTX ranges"});
  }
  lane->second = true;
  lock.write(Mark{lane->first, MarkKind::kRangeBegin, name});
  return lane->first;
}

void Recorder::end_range(Id lane) {
  const Journal::Lock lock(journal_);
  const auto found = lanes_.find(lane);
  if (found != lanes_.end() && std::exchange(found->second, false))
    lock.write(Mark{lane, MarkKind::kRangeEnd});
}

}  // namespace hbmshim::trace
