// Reads, writes and locks on an open ledger. It is never mapped, so a truncated file or a full disk is an
// error and not a SIGBUS.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "shim/ledger/format.h"

namespace hbmshim::ledger {

// Does not own the descriptor. Locks belong to the open file description, and its own locks are invisible to
// it: every question about locks is about those of others. If the kernel gives no answer, the lock is held.
class LedgerFile {
 public:
  explicit LedgerFile(int fd) : fd_(fd) {}

  int descriptor() const { return fd_; }

  // What cannot be read comes back as zeros, which no check word accepts.
  template <typename Record>
  void read(std::int64_t offset, std::span<Record> records) const {
    read_bytes(offset, std::as_writable_bytes(records));
  }
  template <typename Record>
  Record read(std::int64_t offset) const {
    Record record;
    read(offset, std::span(&record, 1));
    return record;
  }

  // These set errno on failure.
  template <typename Record>
  bool write(std::int64_t offset, const Record& record) const {
    const Record whole = sealed(record);
    return write_bytes(offset, std::as_bytes(std::span(&whole, 1)));
  }
  bool write_bytes(std::int64_t offset, std::span<const std::byte> bytes) const;
  // No other thread may write meanwhile.
  bool append(const CardEntry& entry) const;
  bool lock(std::int64_t byte) const;
  bool lock_shared(std::int64_t byte) const;

  std::int64_t size() const;
  void unlock_all() const;

  bool in_use() const;
  bool is_being_swept() const;
  bool is_alive(Token token) const;
  // Of any one member in the slots from `first` up to, and without, `end`.
  std::optional<Token> find_member(std::size_t first, std::size_t end) const;
  // In the order of their slots.
  std::vector<Token> members() const;

 private:
  void read_bytes(std::int64_t offset, std::span<std::byte> bytes) const;

  int fd_;
};

// A reader can meet a record that is half written. Pauses before the next look, and returns false once so
// much time has gone by that the record must be damaged. `looks` counts the earlier calls.
bool wait_for_writer(int looks);

// Pauses for a random time whose bound grows with `round`, up to 16 ms.
void back_off(int round);

}  // namespace hbmshim::ledger
