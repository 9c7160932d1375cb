#include "tests/sim/cards.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "tests/sim/error.h"
#include "tests/sim/settings.h"

namespace cudasim {
namespace {

constexpr int kSlots = 128;

struct Slot {
  std::atomic<int> pid;
  std::array<std::atomic<size_t>, kMaxCards> bytes;
};

// A sum over the slots is not of one instant, so the peak has a counter of its own.
struct Tide {
  std::atomic<size_t> level;
  std::atomic<size_t> peak;
};

// The file stays open for good: closing any descriptor of it would drop the process's locks.
struct Table {
  int file;
  Slot* slots;
  Tide* tides;  // by card
};

std::atomic<int> own_slot{-1};

Table open_table() {
  const std::string& path = settings().state_file;
  const int file = path.empty() ? memfd_create("cudasim-cards", MFD_CLOEXEC)
                                : open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  constexpr size_t kBytes = kSlots * sizeof(Slot) + kMaxCards * sizeof(Tide);
  if (file < 0 || ftruncate(file, kBytes) != 0) die("cannot open the state file", path.c_str());
  void* slots = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (slots == MAP_FAILED) die("cannot map the state file", path.c_str());
  auto* first = static_cast<Slot*>(slots);
  return {file, first, reinterpret_cast<Tide*>(first + kSlots)};
}

const Table& table() {
  static const Table kTable = open_table();
  return kTable;
}

// A slot has two locks, so that what its last owner left is cleared before it counts again. They are process
// locks, which a forked child does not inherit.
struct flock claim_lock(int slot) {
  return {.l_type = F_WRLCK, .l_start = slot, .l_len = 1};
}
struct flock alive_lock(int slot) {
  return claim_lock(kSlots + slot);
}

bool take(struct flock lock) { return fcntl(table().file, F_SETLK, &lock) == 0; }

size_t live_bytes(int slot, int card) {
  const auto& bytes = table().slots[slot].bytes[card];
  if (bytes == 0 || slot == own_slot) return bytes;
  auto lock = alive_lock(slot);
  return fcntl(table().file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? bytes.load() : 0;
}

}  // namespace

void join_cards() {
  for (int slot = 0; slot < kSlots; ++slot) {
    if (!take(claim_lock(slot))) continue;
    for (auto& bytes : table().slots[slot].bytes) bytes = 0;
    table().slots[slot].pid = getpid();
    take(alive_lock(slot));
    own_slot = slot;
    return;
  }
  die("too many processes", settings().state_file.c_str());
}

size_t used_bytes(int card) {
  size_t sum = settings().reserved_bytes;
  for (int slot = 0; slot < kSlots; ++slot) sum += live_bytes(slot, card);
  return sum;
}

size_t own_bytes(int card) { return own_slot < 0 ? 0 : live_bytes(own_slot, card); }

size_t peak_bytes(int card) { return table().tides[card].peak; }

std::vector<CardUser> card_users(int card) {
  std::vector<CardUser> users;
  for (int slot = 0; slot < kSlots; ++slot) {
    if (const size_t bytes = live_bytes(slot, card)) users.push_back({table().slots[slot].pid, bytes});
  }
  return users;
}

void Charge::resize(size_t bytes) {
  if (bytes <= bytes_) return shrink(bytes);
  const size_t total = settings().card_bytes[card_];
  const size_t more = bytes - bytes_;
  auto& own = table().slots[own_slot].bytes[card_];
  // Two processes that claim the last room at once both step back. One of them must get it in the end.
  for (;;) {
    require(more <= total && used_bytes(card_) <= total - more, CUDA_ERROR_OUT_OF_MEMORY);
    own += more;
    if (used_bytes(card_) <= total) break;
    own -= more;
    for (int turn = 0; turn < own_slot; ++turn) sched_yield();
  }
  Tide& tide = table().tides[card_];
  const size_t level = tide.level += more;
  for (size_t peak = tide.peak; peak < level && !tide.peak.compare_exchange_weak(peak, level);) {
  }
  bytes_ = bytes;
}

void Charge::shrink(size_t bytes) noexcept {
  if (bytes == bytes_) return;
  table().tides[card_].level -= bytes_ - bytes;
  table().slots[own_slot].bytes[card_] -= bytes_ - bytes;
  bytes_ = bytes;
}

}  // namespace cudasim
