#include "tracer/read/trace_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace hbmshim::analysis {
namespace {

[[noreturn]] void fail_with_errno(const char* action) {
  throw trace::TraceError(action + (": " + std::generic_category().message(errno)));
}

trace::Header read_header(int file) {
  trace::Header header;
  const std::size_t length = trace::read_at(file, &header, sizeof header, 0);
  if (length == 0) throw trace::TraceError("the file is empty");
  if (header.magic != trace::kMagic) throw trace::TraceError("this is not a trace of hbmshim");
  if (header.version > trace::kThinnedVersion) {
    throw trace::TraceError("the trace has format version " + std::to_string(header.version) +
                            ", and this hbmshim reads up to version " +
                            std::to_string(trace::kThinnedVersion) + "; use a newer hbmshim");
  }
  if (length < sizeof header) throw trace::TraceError("the trace is truncated inside its header");
  if (header.version == 0 || trace::Commit::of(header.commit).length < sizeof header) {
    throw trace::TraceError("the trace is corrupt: its header is not valid");
  }
  return header;
}

std::uint64_t size_of_plain_file(int file) {
  struct stat status {};
  if (fstat(file, &status) != 0) fail_with_errno("cannot be read");
  if (!S_ISREG(status.st_mode)) throw trace::TraceError("this is not a plain file");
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
  records_.emplace(file_.get(),
                   std::clamp<std::uint64_t>(size_of_plain_file(file_.get()), sizeof header, commit_.length));
}

bool TraceFile::next(trace::RawRecord& record) {
  if (records_->next(record)) return true;
  if (position() < readable_bytes() && !truncated())
    throw trace::TraceError("a record runs past the end of the trace");
  return false;
}

void TraceFile::check_sum() {
  trace::Checksum checksum;
  for (std::string_view bytes; !(bytes = records_->next_bytes()).empty();) checksum.add(bytes);
  records_->rewind();
  if (truncated() || checksum.value() == commit_.checksum) return;
  try {
    for (trace::RawRecord record; next(record);) continue;
  } catch (const trace::TraceError&) {
    return records_->rewind();
  }
  throw trace::TraceError("the trace is corrupt: its checksum does not match");
}

}  // namespace hbmshim::analysis
