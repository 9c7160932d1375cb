// Opens a trace, checks its header and its checksum, and gives its records.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "shim/base/descriptor.h"
#include "tracer/format/header.h"
#include "tracer/format/record_reader.h"

namespace hbmshim::analysis {

// Everything here throws TraceError, without the file's name.
class TraceFile {
 public:
  // Checks the header. What a running process appends from now on is not read.
  explicit TraceFile(const std::string& path);

  // For before the first record. It lets damage pass if next() will fail where that begins. What a truncated
  // file holds cannot be checked.
  void check_sum();
  // False after the last whole record.
  bool next(trace::RawRecord& record);

  [[nodiscard]] trace::Ending ending() const { return ending_; }
  [[nodiscard]] bool truncated() const { return readable_bytes() < commit_.length; }
  [[nodiscard]] std::uint64_t committed_bytes() const { return commit_.length; }
  [[nodiscard]] std::uint64_t readable_bytes() const { return records_->end(); }
  // Where the record that next() gave, or failed at, starts.
  [[nodiscard]] std::uint64_t position() const { return records_->position(); }

 private:
  Descriptor file_;
  trace::Ending ending_ = trace::Ending::kNone;
  trace::Commit commit_{};
  std::optional<trace::RecordReader> records_;
};

}  // namespace hbmshim::analysis
