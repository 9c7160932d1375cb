#include "tracer/record/trace_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <system_error>
#include <tuple>
#include <utility>

#include "shim/base/descriptor.h"
#include "tracer/format/error.h"

namespace hbmshim::trace {
namespace {

// The file grows by its own length within these bounds, so a short trace stays small after a kill too.
constexpr std::uint64_t kSmallestStep = 16 << 10;
constexpr std::uint64_t kLargestStep = 4 << 20;
constexpr int kMostNamesakes = 10000;

// A process has its trace, and at times a draft.
constinit std::array<std::atomic<const TraceFile*>, 2> open_files{};

void replace_open_file(const TraceFile* from, const TraceFile* to) {
  for (auto& slot : open_files) {
    if (const TraceFile* expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

std::string error_text(int number) { return std::generic_category().message(number); }

// Whatever goes wrong here shows when the file is opened, unless it is the folder itself that is refused.
int make_folders(const std::string& folder) {
  for (std::size_t end = folder.find('/', 1); end != std::string::npos; end = folder.find('/', end + 1))
    mkdir(folder.substr(0, end).c_str(), 0777);
  return mkdir(folder.c_str(), 0777) == 0 || errno == EEXIST ? 0 : errno;
}

// Puts one name after another into `path`, for as long as `take` says EEXIST. Pids come again: after an exec,
// and in each new container.
template <typename Take>
int with_free_name(const std::string& start, std::string_view end, std::string& path, const Take& take) {
  int error = EEXIST;
  for (int number = 1; number <= kMostNamesakes && error == EEXIST; ++number) {
    path = start;
    if (number > 1) path += "." + std::to_string(number);
    path += end;
    error = take();
  }
  return error;
}

int open_draft(const std::string& start, std::string& path, int& fd) {
  return with_free_name(start, ".new", path, [&] {
    fd = above_standard_streams(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    return fd >= 0 ? 0 : errno;
  });
}

// Never replaces a file. Returns 0 or an errno.
int move_file(const std::string& from, const std::string& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return 0;
  // The name is taken, or the file system lacks that flag, as NFS does. An empty file then holds the name for
  // a moment.
  const int holder = open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (holder < 0) return errno;
  close(holder);
  const int error = rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;
  if (error != 0) unlink(to.c_str());
  return error;
}

// Growing a file past this kills the process with SIGXFSZ.
std::uint64_t largest_file() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

// Null, with errno set, if it cannot.
char* reserve_and_map(int fd, std::uint64_t start, std::uint64_t end) {
  int error = end > largest_file() ? EFBIG : EINTR;
  while (error == EINTR)
    error = posix_fallocate(fd, static_cast<off_t>(start), static_cast<off_t>(end - start));
  errno = error;
  if (error != 0) return nullptr;
  void* mapping =
      mmap(nullptr, end - start, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(start));
  if (mapping == MAP_FAILED) return nullptr;
  madvise(mapping, end - start, MADV_DONTFORK);
  return static_cast<char*>(mapping);
}

}  // namespace

// The file gets its name only once it has its header: a kill must leave nothing that a report would refuse.
std::unique_ptr<TraceFile> TraceFile::create(const std::string& folder, const std::string& stem,
                                             std::uint64_t cap, std::string& why_not) {
  std::string draft;
  int fd = -1;
  int error = make_folders(folder);
  if (error == 0) error = open_draft(folder + "/." + stem, draft, fd);
  if (error == 0) {
    std::unique_ptr<TraceFile> file(new TraceFile(fd, cap));
    std::string& path = file->path_;
    error = file->begin();
    if (error == 0)
      error = with_free_name(folder + "/" + stem, kExtension, path, [&] { return move_file(draft, path); });
    if (error == 0) return file;
    unlink(draft.c_str());
  }
  why_not = error_text(error);
  return nullptr;
}

// The file may have been moved, and the program may have changed its directory.
std::string TraceFile::present_path() const {
  std::string path(PATH_MAX, '\0');
  const std::string link = "/proc/self/fd/" + std::to_string(fd_);
  path.resize(std::max<ssize_t>(0, readlink(link.c_str(), path.data(), path.size())));
  if (struct stat status{};
      stat(path.c_str(), &status) != 0 || status.st_dev != device_ || status.st_ino != inode_)
    throw TraceError("its file is no longer there");
  return path;
}

std::unique_ptr<TraceFile> TraceFile::make_draft() const {
  std::string start = present_path();
  start.insert(start.rfind('/') + 1, ".");
  std::string path;
  int fd = -1;
  if (const int error = open_draft(start, path, fd); error != 0) throw TraceError(error_text(error));
  std::unique_ptr<TraceFile> draft(new TraceFile(fd, cap_));
  draft->draft_path_ = std::move(path);
  if (struct stat status{}; fstat(fd_, &status) == 0) fchmod(fd, status.st_mode & ACCESSPERMS);
  if (const int error = draft->begin(); error != 0) throw TraceError(error_text(error));
  draft->header_->version = kThinnedVersion;
  return draft;
}

void TraceFile::replace(const TraceFile& file) {
  path_ = file.present_path();
  if (rename(draft_path_.c_str(), path_.c_str()) != 0) throw TraceError(error_text(errno));
  draft_path_.clear();
}

void TraceFile::discard() {
  if (!draft_path_.empty()) unlink(std::exchange(draft_path_, {}).c_str());
}

TraceFile::TraceFile(int fd, std::uint64_t cap) : fd_(fd), cap_(cap) {
  struct stat status {};
  fstat(fd, &status);
  device_ = status.st_dev;
  inode_ = status.st_ino;
  replace_open_file(nullptr, this);
}

void TraceFile::close_inherited() noexcept {
  for (auto& slot : open_files) {
    if (const TraceFile* file = slot.exchange(nullptr); file != nullptr && file->descriptor_is_ours())
      close(file->fd_);
  }
}

TraceFile::~TraceFile() {
  discard();
  drop_window();
  if (header_ != nullptr) munmap(header_, sizeof(Header));
  if (descriptor_is_ours()) close(fd_);
  replace_open_file(this, nullptr);
}

int TraceFile::begin() {
  char* start = reserve_and_map(fd_, 0, sizeof(Header));
  if (start == nullptr) return errno;
  header_ = new (start) Header;
  return 0;
}

void TraceFile::commit(const char* end) {
  const char* start = window_ + (length_ - window_start_);
  checksum_.add({start, end});
  length_ += end - start;
  std::atomic_ref(header_->commit)
      .store(Commit{length_, checksum_.value()}.word(), std::memory_order_release);
}

void TraceFile::note_exit() { end_with(Ending::kExited); }

bool TraceFile::move_window(std::size_t bytes) {
  drop_window();
  if (length_ + bytes > cap_) {
    why_ended_ = "it has reached its cap of " + std::to_string(cap_) + " bytes (HBMSHIM_TRACE_CAP)";
    end_with(Ending::kSizeCap);
    return false;
  }
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const std::uint64_t step =
      header_->ending == Ending::kExited ? page : std::clamp(length_, kSmallestStep, kLargestStep);
  const std::uint64_t start = length_ / page * page;
  const std::uint64_t end = std::min(cap_, length_ + bytes + step);
  errno = EBADF;
  window_ = descriptor_is_ours() ? reserve_and_map(fd_, start, end) : nullptr;
  if (window_ == nullptr) {
    why_ended_ = error_text(errno);
    end_with(Ending::kWriteFailed);
    return false;
  }
  window_start_ = start;
  window_end_ = end;
  return true;
}

void TraceFile::end_with(Ending ending) {
  drop_window();
  header_->ending = ending;
  // If this fails, the file only stays longer than it need be.
  if (descriptor_is_ours()) std::ignore = ftruncate(fd_, static_cast<off_t>(length_));
}

void TraceFile::drop_window() {
  if (window_ != nullptr) munmap(window_, window_end_ - window_start_);
  window_ = nullptr;
  window_start_ = window_end_ = 0;
}

// A program may close descriptors that it did not open, and the number then goes to a file of its own.
bool TraceFile::descriptor_is_ours() const {
  struct stat status {};
  return fstat(fd_, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_;
}

}  // namespace hbmshim::trace
