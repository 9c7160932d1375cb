#include "tracer/read/trace_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace hbmshim::analysis {
namespace {

constexpr std::size_t kReadBytes = std::size_t{128} << 10;
constexpr std::uint64_t kLatestTime = std::uint64_t{1} << 62;  // 146 years

[[noreturn]] void fail_with_errno(const char* action) {
  throw TraceError(action + (": " + std::generic_category().message(errno)));
}

// Fewer than `count` only at the end of the file.
std::size_t read_at(int file, void* target, std::size_t count, std::uint64_t offset) {
  std::size_t done = 0;
  while (done < count) {
    const ssize_t got =
        pread(file, static_cast<char*>(target) + done, count - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_with_errno("cannot be read");
    if (got > 0) done += static_cast<std::size_t>(got);
  }
  return done;
}

trace::Header read_header(int file) {
  trace::Header header;
  const std::size_t length = read_at(file, &header, sizeof header, 0);
  if (length == 0) throw TraceError("the file is empty");
  if (header.magic != trace::kMagic) throw TraceError("this is not a trace of hbmshim");
  if (header.version > trace::kVersion) {
    throw TraceError("the trace has format version " + std::to_string(header.version) +
                     ", and this hbmshim reads up to version " + std::to_string(trace::kVersion) +
                     "; use a newer hbmshim");
  }
  if (length < sizeof header) throw TraceError("the trace is truncated inside its header");
  if (header.version == 0 || trace::Commit::of(header.commit).length < sizeof header) {
    throw TraceError("the trace is corrupt: its header is not valid");
  }
  return header;
}

std::uint64_t size_of_plain_file(int file) {
  struct stat status {};
  if (fstat(file, &status) != 0) fail_with_errno("cannot be read");
  if (!S_ISREG(status.st_mode)) throw TraceError("this is not a plain file");
  return static_cast<std::uint64_t>(status.st_size);
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
TraceFile::TraceFile(const std::string& path) : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (!file_) fail_with_errno("cannot be opened");
  size_of_plain_file(file_.get());
  const trace::Header header = read_header(file_.get());
  ending_ = header.ending;
  commit_ = trace::Commit::of(header.commit);
  // The size is taken after the header, since a running process makes the file longer before it commits.
  readable_ = std::clamp<std::uint64_t>(size_of_plain_file(file_.get()), sizeof header, commit_.length);
}

bool TraceFile::read_more() {
  const std::size_t kept = unread_.size();
  const std::size_t wanted = std::min<std::uint64_t>(kReadBytes, readable_ - fetched_);
  buffer_.erase(0, buffer_.size() - kept);
  buffer_.resize(kept + wanted);
  const std::size_t got = read_at(file_.get(), buffer_.data() + kept, wanted, fetched_);
  buffer_.resize(kept + got);
  fetched_ += got;
  if (got < wanted) readable_ = fetched_;
  unread_ = buffer_;
  return got > 0;
}

bool TraceFile::next(RawRecord& record) {
  position_ = fetched_ - unread_.size();
  do {
    if (unread_.empty()) continue;
    std::string_view rest = unread_.substr(1);
    std::uint64_t length = 0;
    if (!take_number(rest, length)) continue;
    if (length > kLongestRecord) throw TraceError("a record is longer than 4 MiB");
    if (length > rest.size() || (length == rest.size() && fetched_ < readable_)) continue;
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

  if (!unread_.empty() && !truncated()) throw TraceError("a record runs past the end of the trace");
  return false;
}

void TraceFile::rewind() {
  fetched_ = position_ = sizeof(trace::Header);
  time_ns_ = 0;
  unread_ = {};
}

void TraceFile::check_sum() {
  trace::Checksum checksum;
  for (; read_more(); unread_ = {}) checksum.add(unread_);
  rewind();
  if (truncated() || checksum.value() == commit_.checksum) return;
  try {
    for (RawRecord record; next(record);) continue;
  } catch (const TraceError&) {
    return rewind();
  }
  throw TraceError("the trace is corrupt: its checksum does not match");
}

}  // namespace hbmshim::analysis
