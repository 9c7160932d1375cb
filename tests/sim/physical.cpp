#include "tests/sim/physical.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <string>
#include <system_error>

#include "tests/sim/error.h"

namespace cudasim {

// One process's file, as this process opened it. Each holder of shared memory, be it a process or an exported
// descriptor, has a read lock on the memory's first byte, so the kernel does the reference counting.
struct Store {
  explicit Store(int descriptor) : file(descriptor) {}
  ~Store() { close(file); }
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  int file;
  std::map<int64_t, std::weak_ptr<Physical>> shared;  // by position
};

namespace {

constexpr int64_t kStoreBytes = int64_t{1} << 56;
constexpr int64_t kHeaderBytes = 4096;
constexpr uint64_t kMagic = 0x6d69'7361'6475'6321;

struct Header {
  uint64_t magic;
  Physical::Description description;
};

struct Orphan {
  size_t size;
  std::unique_ptr<Charge> charge;
};

struct Stores {
  std::shared_ptr<Store> own;
  std::map<uint64_t, std::weak_ptr<Store>> by_inode;
  std::map<int64_t, Orphan> orphans;  // by position in `own`
  int64_t next_position = kHeaderBytes;
  uint64_t next_id = 1;
};

uint64_t inode_of(int file) {
  struct stat status {};
  return fstat(file, &status) == 0 && status.st_size == kStoreBytes ? status.st_ino : 0;
}

Stores& stores() {
  static Stores* const kStores = [] {
    const int file = memfd_create("cudasim-memory", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, kStoreBytes) != 0)
      die("cannot create memory", std::generic_category().message(errno).c_str());
    auto* created = new Stores{.own = std::make_shared<Store>(file)};
    created->by_inode[inode_of(file)] = created->own;
    return created;
  }();
  return *kStores;
}

std::string path_of(const std::string& process, int file) {
  return "/proc/" + process + "/fd/" + std::to_string(file);
}

// Unlike dup, this gives a descriptor with a position and locks of its own.
int reopen(int file) {
  const int copy = ::open(path_of("self", file).c_str(), O_RDWR | O_CLOEXEC);
  require(copy >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  return copy;
}

void set_lock(int file, int64_t position, short type) {
  struct flock lock = {.l_type = type, .l_start = position, .l_len = 1};
  fcntl(file, F_OFD_SETLK, &lock);
}

bool held_by_others(int file, int64_t position) {
  struct flock lock = {.l_type = F_WRLCK, .l_start = position, .l_len = 1};
  return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void punch(int file, int64_t position, size_t bytes) {
  if (fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, position, static_cast<off_t>(bytes)) != 0) {
    die("cannot clear memory", std::generic_category().message(errno).c_str());
  }
}

void write_all(int file, int64_t position, const void* from, size_t bytes) {
  if (pwrite(file, from, bytes, position) != static_cast<ssize_t>(bytes)) {
    die("cannot write memory", std::generic_category().message(errno).c_str());
  }
}

int64_t contents(int64_t position, size_t offset) {
  return position + kHeaderBytes + static_cast<int64_t>(offset);
}

}  // namespace

std::shared_ptr<Physical> Physical::create(const Description& description, size_t charged) {
  collect_orphans();
  auto charge = charged != 0 ? std::make_unique<Charge>(description.card, charged) : nullptr;
  auto memory = std::make_shared<Physical>(stores().own, stores().next_position, description);
  stores().next_position = contents(stores().next_position, description.size);
  memory->charge_ = std::move(charge);
  return memory;
}

std::shared_ptr<Physical> Physical::from_descriptor(int descriptor) {
  return open(descriptor, lseek(descriptor, 0, SEEK_CUR));
}

std::shared_ptr<Physical> Physical::from_name(const Name& name) {
  // O_PATH, since the number may by now belong to any other file.
  const Store found(::open(path_of(std::to_string(name.pid), name.file).c_str(), O_PATH | O_CLOEXEC));
  return inode_of(found.file) == name.inode ? open(found.file, name.position) : nullptr;
}

std::shared_ptr<Physical> Physical::open(int descriptor, int64_t position) {
  const uint64_t inode = inode_of(descriptor);
  if (inode == 0) return nullptr;
  std::erase_if(stores().by_inode, [](const auto& entry) { return entry.second.expired(); });
  auto store = stores().by_inode[inode].lock();
  if (!store) stores().by_inode[inode] = store = std::make_shared<Store>(reopen(descriptor));
  if (const auto known = store->shared.find(position); known != store->shared.end()) {
    return known->second.lock();
  }
  Header header{};
  if (pread(store->file, &header, sizeof header, position) < 0 || header.magic != kMagic) return nullptr;
  auto memory = std::make_shared<Physical>(store, position, header.description);
  memory->hold();
  return memory;
}

void Physical::collect_orphans() {
  const int file = stores().own->file;
  std::erase_if(stores().orphans, [file](const auto& entry) {
    if (stores().own->shared.contains(entry.first) || held_by_others(file, entry.first)) return false;
    punch(file, entry.first, kHeaderBytes + entry.second.size);
    return true;
  });
}

Physical::Physical(std::shared_ptr<Store> store, int64_t position, const Description& description)
    : store_(std::move(store)), position_(position), description_(description), id_(stores().next_id++) {}

Physical::~Physical() {
  if (store_->shared.erase(position_) != 0) {
    set_lock(store_->file, position_, F_UNLCK);
    if (held_by_others(store_->file, position_)) {
      if (charge_) stores().orphans[position_] = {size(), std::move(charge_)};
      return;
    }
  }
  punch(store_->file, position_, kHeaderBytes + size());
}

void Physical::hold() {
  set_lock(store_->file, position_, F_RDLCK);
  store_->shared[position_] = weak_from_this();
}

void Physical::publish() {
  if (store_->shared.contains(position_)) return;
  const Header header{kMagic, description_};
  write_all(store_->file, position_, &header, sizeof header);
  hold();
}

int Physical::export_descriptor() {
  publish();
  const int descriptor = reopen(store_->file);
  set_lock(descriptor, position_, F_RDLCK);
  lseek(descriptor, position_, SEEK_SET);
  return descriptor;
}

Physical::Name Physical::export_name() {
  publish();
  return {getpid(), store_->file, inode_of(store_->file), position_};
}

void Physical::read(size_t offset, void* to, size_t bytes) const {
  if (pread(store_->file, to, bytes, contents(position_, offset)) != static_cast<ssize_t>(bytes)) {
    die("cannot read memory", std::generic_category().message(errno).c_str());
  }
}

void Physical::write(size_t offset, const void* from, size_t bytes) const {
  // Copying untouched memory must not use up the host's.
  const auto* first = static_cast<const char*>(from);
  if (bytes >= kHeaderBytes && *first == 0 && std::memcmp(first, first + 1, bytes - 1) == 0) {
    return clear(offset, bytes);
  }
  write_all(store_->file, contents(position_, offset), from, bytes);
}

void Physical::clear(size_t offset, size_t bytes) const {
  punch(store_->file, contents(position_, offset), bytes);
}

}  // namespace cudasim
