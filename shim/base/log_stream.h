// Where the log's bytes go. Whatever the program has done to its descriptors, a message never lands in a file
// of the program's own, and never raises a signal.
#pragma once

#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>

#include "shim/base/descriptor.h"

namespace hbmshim::log {

// For a library's constructor. Later, the number of a standard stream may have gone to a file of the
// program's own.
void note_standard_streams() noexcept;

// Thread-safe.
class Stream {
 public:
  explicit Stream(std::FILE* standard) : standard_(standard) {}

  // Appends to a file from now on. Returns 0 or an errno.
  int use_file(const std::string& path);

  // Unless the user has asked for the text, it is dropped if the reader has stopped reading.
  void write(std::string_view text, bool is_asked_for) noexcept;

 private:
  int descriptor();

  std::FILE* const standard_;
  std::mutex mutex_;  // for the rest
  std::string path_;
  KeptDescriptor file_;
  bool is_stalled_ = false;
};

}  // namespace hbmshim::log
