// Reads a stretch of a trace's file record by record, through a buffer of bounded size.
#pragma once

#include <string>

#include "tracer/format/decoding.h"
#include "tracer/format/header.h"

namespace hbmshim::trace {

// Fewer than `count` only at the end of the file. Throws TraceError.
std::size_t read_at(int file, void* target, std::size_t count, std::uint64_t offset);

// Everything here throws TraceError, without the file's name.
class RecordReader {
 public:
  static constexpr std::size_t kLongestRecord = std::size_t{4} << 20;

  RecordReader(int file, std::uint64_t end, std::uint64_t start = sizeof(Header))
      : file_(file), end_(end), fetched_(start), position_(start) {}
  RecordReader(const RecordReader&) = delete;
  RecordReader& operator=(const RecordReader&) = delete;

  // False after the last whole record.
  bool next(RawRecord& record);
  // The next bytes as they are; none at the end. They last until the next call.
  std::string_view next_bytes();
  void rewind();

  // Less than at first if the file has turned out to be shorter.
  [[nodiscard]] std::uint64_t end() const { return end_; }
  // Where the record that next() gave, or failed at, starts.
  [[nodiscard]] std::uint64_t position() const { return position_; }

 private:
  // Appends to `unread_`; false at the end.
  bool read_more();

  const int file_;
  std::uint64_t end_;
  std::uint64_t fetched_;
  std::uint64_t position_;
  std::uint64_t time_ns_ = 0;
  std::string buffer_;
  std::string_view unread_;  // the end of `buffer_`
};

}  // namespace hbmshim::trace
