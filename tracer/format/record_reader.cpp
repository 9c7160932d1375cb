#include "tracer/format/record_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace hbmshim::trace {
namespace {

constexpr std::size_t kReadBytes = std::size_t{128} << 10;
constexpr std::uint64_t kLatestTime = std::uint64_t{1} << 62;  // 146 years

}  // namespace

std::size_t read_at(int file, void* target, std::size_t count, std::uint64_t offset) {
  std::size_t done = 0;
  while (done < count) {
    const ssize_t got =
        pread(file, static_cast<char*>(target) + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR)
      throw TraceError("cannot be read: " + std::generic_category().message(errno));
    if (got > 0) done += static_cast<std::size_t>(got);
  }
  return done;
}

bool RecordReader::read_more() {
  const std::size_t kept = unread_.size();
  const std::size_t wanted = std::min<std::uint64_t>(kReadBytes, end_ - fetched_);
  buffer_.erase(0, buffer_.size() - kept);
  buffer_.resize(kept + wanted);
  const std::size_t got = read_at(file_, buffer_.data() + kept, wanted, fetched_);
  buffer_.resize(kept + got);
  fetched_ += got;
  if (got < wanted) end_ = fetched_;
  unread_ = buffer_;
  return got > 0;
}

bool RecordReader::next(RawRecord& record) {
  position_ = fetched_ - unread_.size();
  do {
    if (unread_.empty()) continue;
    std::string_view rest = unread_.substr(1);
    std::uint64_t length = 0;
    if (!take_number(rest, length)) continue;
    if (length > kLongestRecord) throw TraceError("a record is longer than 4 MiB");
    if (length > rest.size() || (length == rest.size() && fetched_ < end_)) continue;
    // No tag is 0. A machine that crashes leaves pages of zeros, which may begin inside this record.
    if (length < rest.size() && rest[length] == 0) throw TraceError("a record runs into zeros");

    record.tag = static_cast<std::uint8_t>(unread_.front());
    record.fields = rest.substr(0, length);
    const std::uint64_t elapsed = take_number(record.fields);
    if (elapsed > kLatestTime - time_ns_) throw TraceError("a record's time is out of range");
    record.time_ns = time_ns_ += elapsed;
    unread_ = rest.substr(length);
    return true;
  } while (read_more());

  return false;
}

void RecordReader::rewind() {
  fetched_ = position_ = sizeof(Header);
  time_ns_ = 0;
  unread_ = {};
}

std::string_view RecordReader::next_bytes() {
  if (unread_.empty()) read_more();
  return std::exchange(unread_, {});
}

}  // namespace hbmshim::trace
