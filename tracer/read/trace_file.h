// Reads one trace record by record, through a buffer of bounded size.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shim/base/descriptor.h"
#include "tracer/format/header.h"
#include "tracer/read/decoding.h"

namespace hbmshim::analysis {

// Everything here throws TraceError, without the file's name.
class TraceFile {
 public:
  static constexpr std::size_t kLongestRecord = std::size_t{4} << 20;

  // Checks the header. What a running process appends from now on is not read.
  explicit TraceFile(const std::string& path);

  // For before the first record. It lets damage pass if next() will fail where that begins. What a truncated
  // file holds cannot be checked.
  void check_sum();
  // False after the last whole record.
  bool next(RawRecord& record);

  [[nodiscard]] trace::Ending ending() const { return ending_; }
  [[nodiscard]] bool truncated() const { return readable_ < commit_.length; }
  [[nodiscard]] std::uint64_t committed_bytes() const { return commit_.length; }
  [[nodiscard]] std::uint64_t readable_bytes() const { return readable_; }
  // Where the record that next() gave, or failed at, starts.
  [[nodiscard]] std::uint64_t position() const { return position_; }

 private:
  // Appends to `unread_`; false at the end.
  bool read_more();
  void rewind();

  Descriptor file_;
  trace::Ending ending_ = trace::Ending::kNone;
  trace::Commit commit_{};
  std::uint64_t readable_ = 0;
  std::uint64_t fetched_ = sizeof(trace::Header);
  std::uint64_t position_ = sizeof(trace::Header);
  std::uint64_t time_ns_ = 0;
  std::string buffer_;
  std::string_view unread_;  // the end of `buffer_`
};

}  // namespace hbmshim::analysis
