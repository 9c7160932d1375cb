#include "shim/ledger/ledger_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "shim/base/random.h"

namespace hbmshim::ledger {
namespace {

constexpr std::int64_t kToTheEnd = 0;

bool set_lock(int fd, short type, std::int64_t start, std::int64_t length) {
  struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

std::optional<std::int64_t> find_lock(int fd, std::int64_t start, std::int64_t length) {
  struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  if (fcntl(fd, F_OFD_GETLK, &range) != 0) return start;
  if (range.l_type == F_UNLCK) return std::nullopt;
  return std::max<std::int64_t>(range.l_start, start);
}

// The kernel names any one lock of a range, not the lowest.
void collect_members(const LedgerFile& file, std::size_t first, std::size_t end, std::vector<Token>& tokens) {
  while (const std::optional<Token> token = file.find_member(first, end)) {
    collect_members(file, first, slot_of(*token), tokens);
    tokens.push_back(*token);
    first = slot_of(*token) + 1;
  }
}

}  // namespace

void LedgerFile::read_bytes(std::int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(fd_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    bytes = bytes.subspan(count);
    offset += count;
  }
  std::fill(bytes.begin(), bytes.end(), std::byte{0});
}

bool LedgerFile::write_bytes(std::int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(fd_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
    offset += count;
  }
  // Of two processes that each write and then read, at least one must see what the other wrote.
  __sync_synchronize();
  return true;
}

bool LedgerFile::append(const CardEntry& entry) const {
  const CardEntry whole = sealed(entry);
  if (fcntl(fd_, F_SETFL, O_APPEND) != 0) return false;
  const bool written = TEMP_FAILURE_RETRY(::write(fd_, &whole, sizeof whole)) == sizeof whole;
  return fcntl(fd_, F_SETFL, 0) == 0 && written;
}

bool LedgerFile::lock(std::int64_t byte) const { return set_lock(fd_, F_WRLCK, byte, 1); }

bool LedgerFile::lock_shared(std::int64_t byte) const { return set_lock(fd_, F_RDLCK, byte, 1); }

std::int64_t LedgerFile::size() const {
  struct stat status {};
  return fstat(fd_, &status) == 0 ? status.st_size : 0;
}

void LedgerFile::unlock_all() const { set_lock(fd_, F_UNLCK, 0, kToTheEnd); }

bool LedgerFile::in_use() const { return find_lock(fd_, kSweepLock + 1, kToTheEnd).has_value(); }

bool LedgerFile::is_being_swept() const { return find_lock(fd_, kSweepLock, 1).has_value(); }

bool LedgerFile::is_alive(Token token) const {
  return token != 0 && find_lock(fd_, static_cast<std::int64_t>(token), 1).has_value();
}

std::optional<Token> LedgerFile::find_member(std::size_t first, std::size_t end) const {
  if (first >= end) return std::nullopt;
  return find_lock(fd_, first_token(first), first_token(end) - first_token(first));
}

std::vector<Token> LedgerFile::members() const {
  std::vector<Token> tokens;
  collect_members(*this, 0, kMaxMembers, tokens);
  return tokens;
}

bool wait_for_writer(int looks) {
  // A writer cannot be stopped within a write, only lose its processor. The pauses add up to 33 ms.
  if (looks > 10) return false;
  if (looks > 0) usleep(16U << looks);
  return true;
}

void back_off(int round) {
  const std::uint64_t bound = std::uint64_t{64} << std::min(round, 8);
  usleep(random_number().value_or(getpid()) % bound);
}

}  // namespace hbmshim::ledger
