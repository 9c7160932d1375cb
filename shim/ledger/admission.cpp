#include "shim/ledger/admission.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <bitset>
#include <cerrno>

#include "shim/base/log.h"
#include "shim/base/poll.h"
#include "shim/base/processes.h"
#include "shim/base/random.h"
#include "shim/ledger/snapshot.h"

namespace hbmshim::ledger {
namespace {

constexpr int kJoinAttempts = 64;
// To remove a dead ledger, lose the race to create the next, and join the winner's takes no pause.
constexpr int kAttemptsWithoutPause = 3;

MemberRecord this_process(const Folder& folder) {
  MemberRecord identity{.pid = getpid()};
  if (folder.is_shared()) {
    const SharedIdentity shared{.pid_namespace = pid_namespace(), .user = geteuid()};
    std::memcpy(identity.command.data(), &shared, sizeof shared);
    return identity;
  }
  const std::string command = command_of(identity.pid, identity.command.size());
  (command.empty() ? std::string_view(program_invocation_name) : command)
      .copy(identity.command.data(), identity.command.size());
  return identity;
}

// Going past that limit is a SIGXFSZ, which would end the program.
bool file_size_limit_allows_ledger() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= static_cast<rlim_t>(2 * kLargestFile);
}

std::optional<std::size_t> lock_free_slot(const LedgerFile& file, const Snapshot& snapshot,
                                          std::string& why_not) {
  std::bitset<kMaxMembers> taken;
  for (const Snapshot::Member& member : snapshot.members) taken.set(slot_of(member.identity.token));
  for (std::size_t slot = 0; slot < kMaxMembers; ++slot) {
    if (taken[slot]) continue;
    if (file.lock(slot_lock(slot))) return slot;
    if (errno != EAGAIN && errno != EACCES) {
      why_not = "cannot be locked: " + log::error_text(errno);
      return std::nullopt;
    }
  }
  why_not = "is full: a group can have at most " + std::to_string(kMaxMembers) + " processes";
  return std::nullopt;
}

// Whether the limit that the ledger has for a card stands against the one that a joiner brings.
bool limit_stands(const MemberSlot& member, const Snapshot& snapshot, std::size_t index,
                  std::uint64_t brought) {
  const CardEntry& entry = snapshot.log.cards()[index];
  if (entry.limit == brought || entry.author == member.identity.token) return true;
  // The author may not have flagged its own record yet.
  const bool author_lives = member.file.is_alive(entry.author);
  if (brought == kNoLimit || entry.author == 0) {
    return author_lives || snapshot.any_has(index, ChargeRecord::kSeesCard);
  }
  return entry.limit != kNoLimit && (author_lives || snapshot.any_has(index, ChargeRecord::kBroughtLimit));
}

bool bring_cards(MemberSlot& member, Snapshot snapshot, const std::vector<Card>& cards,
                 std::string& why_not) {
  for (const Card& card : cards) {
    CardEntry entry{.ordinal = card.ordinal,
                    .card_bytes = card.card_bytes,
                    .limit = card.limit,
                    .author = member.identity.token};
    card.uuid.copy(entry.uuid.data(), entry.uuid.size());
    std::optional<std::size_t> index = snapshot.log.index_of(text_of(entry.uuid));
    // A proposal loses only to another that has won, so some joiner always gets on.
    while (!index || !limit_stands(member, snapshot, *index, card.limit)) {
      if (!snapshot.log.propose(member.file, entry, why_not)) return false;
      std::optional<Snapshot> next = Snapshot::read(member.file, member.identity.token, why_not);
      if (!next) return false;
      snapshot = std::move(*next);
      index = snapshot.log.index_of(text_of(entry.uuid));
    }
    member.indexes.push_back(*index);
    member.charges[*index].flags =
        ChargeRecord::kSeesCard | (card.limit != kNoLimit ? ChargeRecord::kBroughtLimit : 0);
    if (!member.write_charge(*index)) {
      why_not = "cannot be written: " + log::error_text(errno);
      return false;
    }
  }
  member.log = std::move(snapshot.log);
  return true;
}

// Nothing, and no `why_not`, if another attempt is due.
std::optional<MemberSlot> sit_down(const Folder& folder, const std::string& name, const LedgerFile& file,
                                   const std::vector<Card>& cards, std::string& why_not) {
  std::optional<Snapshot> snapshot = Snapshot::read(file, 0, why_not);
  if (!snapshot) {
    if (!file.in_use()) why_not.clear();
    return std::nullopt;
  }
  const std::optional<std::size_t> slot = lock_free_slot(file, *snapshot, why_not);
  if (!slot) return std::nullopt;
  // A sweeper may have decided before the slot was locked, but not while a member was there.
  if (file.is_being_swept() && !file.find_member(0, kMaxMembers)) return std::nullopt;
  if (!folder.still_names(name, file)) return std::nullopt;

  const std::optional<std::uint64_t> random = random_number();
  MemberSlot member{.file = file, .identity = this_process(folder)};
  member.identity.token = first_token(*slot) + (random.value_or(0) >> (64 - kTokenRandomBits));
  member.charges.fill({.token = member.identity.token});
  if (!random || !member.write_records() || !file.lock(static_cast<std::int64_t>(member.identity.token))) {
    why_not = "cannot be joined: " + log::error_text(errno);
    return std::nullopt;
  }
  if (!bring_cards(member, std::move(*snapshot), cards, why_not)) return std::nullopt;
  return member;
}

// The ledgers of groups that have ended may be what fills the folder.
Descriptor create_ledger(const Folder& folder, const std::string& name, std::string& why_not) {
  if (Descriptor created = folder.create(name, why_not); why_not.empty()) return created;
  why_not.clear();
  folder.sweep();
  return folder.create(name, why_not);
}

// `why_not` completes the sentence "the ledger ...".
std::optional<MemberSlot> take_slot_in(const Folder& folder, const std::string& name,
                                       const std::vector<Card>& cards, std::string& why_not) {
  if (!file_size_limit_allows_ledger()) {
    why_not = "cannot be written: the file size limit (ulimit -f) is too low";
    return std::nullopt;
  }
  std::optional<MemberSlot> member;
  bool created = false;
  // Forks wait for the whole of an attempt, so that no child keeps a lock of one that failed either.
  const auto try_once = [&]() -> int {
    Descriptor opened = folder.open(name, why_not);
    created = !opened && why_not.empty();
    if (created) opened = create_ledger(folder, name, why_not);
    if (!opened) return -1;
    const LedgerFile file(opened.get());
    if (!created && !file.in_use()) {
      folder.retire(name, file, why_not);
      // In a sticky folder only its owner can remove it, and the others go on using it.
      if (why_not.empty() || !folder.is_shared()) return -1;
      why_not.clear();
    }
    member = sit_down(folder, name, file, cards, why_not);
    if (!member) return -1;
    const int kept = fcntl(opened.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (kept < 0) why_not = "cannot be opened: " + log::error_text(errno);
    member->file = LedgerFile(kept);
    return kept;
  };

  for (int attempt = 0; attempt < kJoinAttempts && why_not.empty(); ++attempt) {
    if (attempt >= kAttemptsWithoutPause) back_off(attempt - kAttemptsWithoutPause);
    if (open_for_this_process(try_once) < 0) continue;
    if (created) folder.sweep();
    return member;
  }
  if (why_not.empty()) why_not = "is held by stopped processes that were joining and removing it";
  return std::nullopt;
}

}  // namespace

bool MemberSlot::write_records() const {
  bool written = file.write(member_offset(slot()), identity);
  for (std::size_t index = 0; index < kMaxCards; ++index) written = write_charge(index) && written;
  return written;
}

void MemberSlot::take_over(const MemberSlot& before) {
  const auto sees = [](const ChargeRecord& record) { return (record.flags & ChargeRecord::kSeesCard) != 0; };
  for (std::size_t card = 0; card < indexes.size(); ++card) {
    const std::size_t index = indexes[card];
    const std::size_t old_index = before.indexes[card];
    charges[index] = before.charges[old_index];
    if (!sees(charges[split_place(index)]) && !sees(before.charges[split_place(old_index)]))
      charges[split_place(index)] = before.charges[split_place(old_index)];

    // It was the group's before a newcomer brought another, but `hbmshim limit` may have come since.
    CardEntry entry = before.log.cards()[old_index];
    const CardEntry& present = log.cards()[index];
    if (present.author == 0 || (entry.limit == present.limit && entry.author != 0)) continue;
    if (entry.author != 0) entry.author = identity.token;
    std::string ignored;
    log.propose(file, entry, ignored);
  }
  for (ChargeRecord& record : charges) record.token = identity.token;
  write_records();
}

std::optional<MemberSlot> take_slot(const Home& home, const std::string& name, const std::vector<Card>& cards,
                                    std::string& why_not) {
  constexpr const char* kOtherFolder = "; HBMSHIM_RUNTIME_DIR names another folder";
  constexpr auto kTimeToCreate = std::chrono::milliseconds(100);
  std::optional<MemberSlot> member;
  why_not.clear();
  const auto enter = [&](const Folder& folder) {
    std::string cause;
    member = take_slot_in(folder, name, cards, cause);
    if (member) {
      member->description = folder.describe(name);
    } else if (why_not.empty()) {
      why_not =
          folder.describe(name) + " " + cause + (cause.starts_with("cannot be created") ? kOtherFolder : "");
    }
  };
  // A group stays in the folder where it is, also if an earlier choice has become usable since.
  const auto enter_live = [&] {
    std::string ignored;
    const std::vector<Folder> folders = Folder::find(home, ignored);
    const auto live = std::ranges::find_if(folders, [&](const Folder& one) { return one.has_live(name); });
    if (live != folders.end()) enter(*live);
    return live != folders.end();
  };
  const auto use = [&](Descriptor opened) {
    // The last of the room in the folder before may have gone to another member, for this very ledger.
    if (!why_not.empty()) sleep_for(kTimeToCreate);
    if (enter_live()) return true;
    enter(Folder(std::move(opened), home));
    return member.has_value();
  };
  if (std::string problem; !try_runtime_dirs(home, problem, use) && !enter_live() && why_not.empty())
    why_not = "the folder for the ledger cannot be used: " + problem + kOtherFolder;
  if (member) why_not.clear();
  return member;
}

}  // namespace hbmshim::ledger
