// A trace's file, written through a shared mapping, so that what was committed survives a kill.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>

#include "tracer/format/header.h"

namespace hbmshim::trace {

// Not thread-safe. Blocks are reserved on the disk before they are mapped: a full disk is a SIGBUS otherwise.
class TraceFile {
 public:
  // Makes the folder and a file in it named after `stem`, never replacing one. Null if it cannot, and
  // `why_not` then says why.
  static std::unique_ptr<TraceFile> create(const std::string& folder, const std::string& stem,
                                           std::uint64_t cap, std::string& why_not);
  // An empty trace of kThinnedVersion, under a hidden name beside this one, wherever that is by now. These
  // two throw TraceError.
  [[nodiscard]] std::unique_ptr<TraceFile> make_draft() const;
  // For a draft: it takes the other's name, in one step.
  void replace(const TraceFile& file);
  // Removes a draft's name, unless it has replaced its trace.
  void discard();

  // For a forked child, which would keep a file on the disk that its parent has replaced.
  static void close_inherited() noexcept;

  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  // Where to put up to `bytes`. Null ends the trace for good, and why_ended() says why.
  char* reserve(std::size_t bytes) {
    return length_ + bytes <= window_end_ || move_window(bytes) ? window_ + (length_ - window_start_)
                                                                : nullptr;
  }
  // Makes valid what lies between reserve()'s answer and `end`.
  void commit(const char* end);

  // Notes that the process is exiting, and frees the unused blocks. Records may still follow.
  void note_exit();

  [[nodiscard]] int descriptor() const { return fd_; }
  [[nodiscard]] std::uint64_t length() const { return length_; }
  [[nodiscard]] std::uint64_t cap() const { return cap_; }
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& why_ended() const { return why_ended_; }

 private:
  TraceFile(int fd, std::uint64_t cap);

  int begin();
  bool move_window(std::size_t bytes);
  void end_with(Ending ending);
  void drop_window();
  [[nodiscard]] bool descriptor_is_ours() const;
  [[nodiscard]] std::string present_path() const;

  const int fd_;
  std::string path_;
  std::string draft_path_;
  const std::uint64_t cap_;
  dev_t device_ = 0;
  ino_t inode_ = 0;

  Header* header_ = nullptr;
  char* window_ = nullptr;
  std::uint64_t window_start_ = 0;
  std::uint64_t window_end_ = 0;
  std::uint64_t length_ = sizeof(Header);
  Checksum checksum_;
  std::string why_ended_;
};

}  // namespace hbmshim::trace
