#include "shim/meeting/order.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "shim/base/timeouts.h"

namespace hbmshim::meeting {
namespace {

constexpr const char* kOrderPrefix = "hbmshim-order-";

// The Ids of the processes follow it.
struct Head {
  Terms terms;
  std::uint64_t check = 0;
};

// With the id, so that no other file of the same user passes for an order, under whatever name.
std::uint64_t check_of(const Terms& terms, Id order) {
  static_assert(std::has_unique_object_representations_v<Terms>);
  return Hash()
      .add(kOrderPrefix)
      .add(order)
      .add({reinterpret_cast<const char*>(&terms), sizeof terms})
      .value();
}

std::optional<Id> id_in(const std::string& name) {
  Id id = 0;
  std::from_chars(name.data() + std::string_view(kOrderPrefix).size(), name.data() + name.size(), id);
  return id >> kIdBits == 0 && name == kOrderPrefix + std::to_string(id) ? std::optional(id) : std::nullopt;
}

bool names_this_process(const Descriptor& file) {
  std::vector<Id> processes(kMostOrdered);
  const ssize_t bytes = pread(file.get(), processes.data(), processes.size() * sizeof(Id), sizeof(Head));
  processes.resize(std::max<ssize_t>(bytes, 0) / sizeof(Id));
  return std::ranges::count(processes, own_id()) > 0;
}

}  // namespace

void sweep_orders(const std::string& place) {
  Roster roster(place);
  if (roster.attach() != 0) return;
  for (const std::string& name : names_in(AT_FDCWD, place, kOrderPrefix)) {
    const std::string path = std::string(place).append("/").append(name);
    struct stat status {};
    const bool may_remove =
        geteuid() == 0 || (lstat(path.c_str(), &status) == 0 && status.st_uid == geteuid());
    if (const auto id = id_in(name); id && may_remove && !roster.may_have({Mark::kPresent, *id, *id}))
      unlink(path.c_str());
  }
}

IssuedOrder::IssuedOrder(const std::string& place, std::span<const Id> processes, const Terms& terms,
                         std::optional<uid_t> user)
    : path_(place + "/" + kOrderPrefix + std::to_string(id_)), roster_(place), terms_(terms) {
  sweep_orders(place);
  error_ = roster_.attach();
  if (error_ != 0) return;
  roster_.set({Mark::kPresent, id_, id_}, true);
  file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  if (!file_ || fchmod(file_.get(), S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH) != 0 ||
      pwrite(file_.get(), processes.data(), processes.size_bytes(), sizeof(Head)) < 0) {
    error_ = errno;
    return;
  }
  // If that is refused, it still reaches those who know root.
  if (user && geteuid() == 0) (void)!fchown(file_.get(), *user, static_cast<gid_t>(-1));
  renew(terms.step);
  if (error_ != 0) return;
  for (const Id process : processes) roster_.set({Mark::kAddresses, process, id_}, true);
  for (const Id process : processes) ring(process);
}

IssuedOrder::~IssuedOrder() {
  if (file_) unlink(path_.c_str());
}

bool IssuedOrder::renew(Step step) {
  const bool has_lapsed =
      terms_.expires_at != Clock::time_point{} && Clock::now() > terms_.expires_at - timeouts::kLookout;
  if (has_lapsed && terms_.step < Step::kLeave) return false;
  terms_.step = step;
  terms_.expires_at = Clock::now() + timeouts::kSilence;
  const Head head{terms_, check_of(terms_, id_)};
  if (pwrite(file_.get(), &head, sizeof head, 0) < 0) error_ = errno;
  return true;
}

std::vector<Order> Order::find(const Roster& roster) {
  std::vector<Order> found;
  const auto is_trusted = [](const struct stat& status) {
    return S_ISREG(status.st_mode) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
           (status.st_uid == 0 || status.st_uid == geteuid());
  };
  for (const std::string& name : names_in(AT_FDCWD, roster.path(), kOrderPrefix)) {
    const std::optional<Id> id = id_in(name);
    if (!id) continue;
    const std::string path = std::string(roster.path()).append("/").append(name);
    Descriptor file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0 || !is_trusted(status) || !names_this_process(file))
      continue;
    if (Order order(roster, *id, std::move(file)); order.stands()) found.push_back(std::move(order));
  }
  return found;
}

bool Order::stands() {
  // First, so that the last step of a command that has ended is never missed.
  const bool is_marked = roster_->may_have({Mark::kAddresses, own_id(), id_});
  constexpr int kLooks = 3;  // a reader can meet a head that is half written
  for (int look = 0; look < kLooks; ++look) {
    Head head;
    if (pread(file_.get(), &head, sizeof head, 0) != sizeof head || head.check != check_of(head.terms, id_))
      continue;
    terms_ = head.terms;
    break;
  }
  return is_marked && Clock::now() < terms_.expires_at;
}

}  // namespace hbmshim::meeting
