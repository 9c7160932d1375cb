#include "shim/config/text_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <optional>
#include <utility>

#include "shim/config/utf16.h"
#include "text/size.h"

namespace hbmshim::config {
namespace {

class OpenFile {
 public:
  // Without O_NONBLOCK, opening a FIFO waits for a writer.
  explicit OpenFile(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

TextFile failure(int error) {
  std::array<char, 128> buffer{};
  return {.error = strerror_r(error, buffer.data(), buffer.size()), .is_missing = error == ENOENT};
}

TextFile read_bytes(const std::string& path) {
  const OpenFile file(path);
  struct stat status {};
  if (file.descriptor() < 0 || fstat(file.descriptor(), &status) != 0) return failure(errno);
  if (!S_ISREG(status.st_mode)) return {.error = "not a regular file"};

  std::string bytes(kLargestTextFile + 1, '\0');
  std::size_t size = 0;
  while (size < bytes.size()) {
    const ssize_t count = read(file.descriptor(), bytes.data() + size, bytes.size() - size);
    if (count == 0) {
      bytes.resize(size);
      return {.text = std::move(bytes)};
    }
    if (count < 0 && errno != EINTR) return failure(errno);
    if (count > 0) size += static_cast<std::size_t>(count);
  }
  return {.error = "larger than the limit of " + size_text(kLargestTextFile)};
}

}  // namespace

TextFile read_text_file(const std::string& path) {
  TextFile file = read_bytes(path);
  if (has_utf16_mark(file.text)) {
    std::optional<std::string> text = utf16_to_utf8(file.text);
    if (!text) return {.error = "not valid UTF-16; save it as UTF-8"};
    file.text = std::move(*text);
  }
  if (file.text.find('\0') != std::string::npos) {
    return {.error = "holds NUL bytes, so it is binary, UTF-32 or unmarked UTF-16; save it as UTF-8"};
  }
  return file;
}

}  // namespace hbmshim::config
