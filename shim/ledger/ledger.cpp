#include "shim/ledger/ledger.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <mutex>

#include "shim/base/runtime_dir.h"
#include "shim/base/units.h"
#include "shim/config/printable.h"
#include "shim/ledger/admission.h"
#include "shim/ledger/file_names.h"
#include "shim/ledger/ledger_check.h"
#include "shim/ledger/snapshot.h"
#include "shim/ledger/tally.h"

namespace hbmshim::ledger {
namespace {

constexpr const char* kOtherFolder = "; HBMSHIM_RUNTIME_DIR names another folder";
constexpr int kClaimAttempts = 16;
constexpr std::chrono::milliseconds kLivenessPeriod{100};

enum class Verdict { kFits, kContested, kTooMuch };

}  // namespace

struct Ledger::State {
  struct Account {
    std::size_t index;  // the card's, in the ledger
    std::uint64_t cap;
    Tally others;
    std::chrono::steady_clock::time_point next_liveness_check{};
  };

  State(std::string name, MemberSlot taken, std::string description)
      : group(std::move(name)), member(std::move(taken)), checker(member, std::move(description)) {}

  // Asked before the mutex is taken, which a forked child may have inherited locked.
  bool is_forked_child() const { return getpid() != member.identity.pid; }

  std::uint64_t limit(const Account& account) const {
    return std::min(member.log.cards()[account.index].limit, account.cap);
  }

  void check() { connected = checker.check(member); }

  bool write(const Account& account) const { return !connected || member.write_charge(account.index); }

  void refresh(Account& account) {
    if (connected && !account.others.refresh(member.file, member.charges[account.index]))
      checker.mend(member);
  }

  Verdict judge(Account& account, std::uint64_t charge) {
    refresh(account);
    const std::uint64_t allowed = limit(account);
    if (charge <= saturating_sub(allowed, account.others.sums().claimed)) return Verdict::kFits;
    if (connected) account.others.drop_dead(member.file);
    const Tally::Sums others = account.others.sums();
    if (charge <= saturating_sub(allowed, others.claimed)) return Verdict::kFits;
    return charge <= saturating_sub(allowed, others.charged) ? Verdict::kContested : Verdict::kTooMuch;
  }

  Verdict claim(Account& account, std::uint64_t charge) {
    const std::lock_guard lock(mutex);
    check();
    ChargeRecord& own = member.charges[account.index];
    Verdict verdict = Verdict::kFits;
    if (charge > own.charge) {
      // A claim that has no chance is never published, where it would be in the way of those that have.
      verdict = judge(account, charge);
      if (verdict == Verdict::kFits) {
        own.claim = charge;
        verdict = write(account) ? judge(account, charge) : Verdict::kTooMuch;
        own.claim = 0;
      }
    }
    if (verdict == Verdict::kFits) own.charge = charge;
    if (charge > 0) own.flags |= ChargeRecord::kHasAsked;
    write(account);
    return verdict;
  }

  GroupReport last_good_report() const {
    GroupReport report{.name = group};
    for (const Account& account : accounts) {
      CardReport card = report_card(member.log.cards()[account.index]);
      card.members.push_back(report_member(member.identity, member.charges[account.index]));
      for (const ChargeRecord& record : account.others.records()) {
        if (record.charge > 0) card.members.push_back(report_member({}, record));
      }
      report.cards.push_back(std::move(card));
    }
    return report;
  }

  const std::string group;
  // Guards what follows, since mending the file touches every card. Not held while a claim backs off.
  std::mutex mutex;
  MemberSlot member;
  LedgerCheck checker;
  std::vector<Account> accounts;
  bool connected = true;
};

std::unique_ptr<Ledger> Ledger::join(const std::string& runtime_dir, const std::string& group,
                                     const std::vector<Card>& cards, std::string& why_not) {
  if (group.size() > kMaxGroupBytes) {
    why_not = "the group name " + config::in_quotes(group) + " is longer than " +
              std::to_string(kMaxGroupBytes) + " bytes";
    return nullptr;
  }
  std::string folder_problem;
  Descriptor opened = open_runtime_dir(runtime_dir, folder_problem);
  if (!opened) {
    why_not = "the folder for the ledger cannot be used: " + folder_problem + kOtherFolder;
    return nullptr;
  }
  const Folder folder(std::move(opened));
  const std::string name = ledger_name(group);
  std::string cause;
  std::optional<MemberSlot> member = take_slot(folder, name, cards, cause);
  if (!member) {
    why_not = folder.describe(name) + " " + cause;
    if (cause.starts_with("cannot be created")) why_not += kOtherFolder;
    return nullptr;
  }

  auto state = std::make_unique<State>(group, std::move(*member), folder.describe(name));
  for (std::size_t card = 0; card < cards.size(); ++card) {
    const std::size_t index = state->member.indexes[card];
    state->accounts.push_back({index, cards[card].cap, Tally(index, state->member.slot())});
    state->refresh(state->accounts.back());  // so that there are last good sums from the start
  }
  return std::unique_ptr<Ledger>(new Ledger(std::move(state)));
}

Ledger::Ledger(std::unique_ptr<State> state) : state_(std::move(state)) {}

// The descriptor stays open, as open_for_this_process demands.
Ledger::~Ledger() {
  struct stat status {};
  if (!state_->is_forked_child() && state_->checker.owns_descriptor(state_->member, status)) {
    state_->member.file.unlock_all();
  }
}

bool Ledger::try_raise(std::size_t card, std::uint64_t charge) {
  if (state_->is_forked_child()) return false;
  for (int attempt = 1;; ++attempt) {
    const Verdict verdict = state_->claim(state_->accounts[card], charge);
    if (verdict != Verdict::kContested || attempt == kClaimAttempts) return verdict == Verdict::kFits;
    back_off(attempt);
  }
}

void Ledger::set(std::size_t card, std::uint64_t charge) {
  if (state_->is_forked_child()) return;
  const std::lock_guard lock(state_->mutex);
  state_->check();
  ChargeRecord& own = state_->member.charges[state_->accounts[card].index];
  own.charge = charge;
  if (charge > 0) own.flags |= ChargeRecord::kHasAsked;
  state_->write(state_->accounts[card]);
}

Balance Ledger::balance(std::size_t card) {
  if (state_->is_forked_child()) return {.limit = 0};
  const std::lock_guard lock(state_->mutex);
  State::Account& account = state_->accounts[card];
  state_->check();
  state_->refresh(account);
  const auto now = std::chrono::steady_clock::now();
  if (state_->connected && now >= account.next_liveness_check) {
    account.others.drop_dead(state_->member.file);
    account.next_liveness_check = now + kLivenessPeriod;
  }
  const Tally::Sums others = account.others.sums();
  return {.limit = state_->limit(account), .others = others.charged, .others_unused = others.idle};
}

void Ledger::publish(std::size_t card, const Figures& figures) {
  if (state_->is_forked_child()) return;
  const std::lock_guard lock(state_->mutex);
  state_->check();
  ChargeRecord& own = state_->member.charges[state_->accounts[card].index];
  if (own.figures == figures) return;
  own.figures = figures;
  if (figures.refusals > 0) own.flags |= ChargeRecord::kHasAsked;
  state_->write(state_->accounts[card]);
}

void Ledger::publish_paging(std::size_t card, const std::optional<Paging>& paging) {
  if (state_->is_forked_child()) return;
  const std::lock_guard lock(state_->mutex);
  state_->check();
  ChargeRecord& own = state_->member.charges[state_->accounts[card].index];
  const Paging counts = paging.value_or(Paging{});
  own.flags &= ~ChargeRecord::kCountsPaging;
  own.flags |= ChargeRecord::kWantsPaging | (paging ? ChargeRecord::kCountsPaging : 0);
  own.migrated_in = counts.migrated_in;
  own.migrated_out = counts.migrated_out;
  own.faults = counts.faults;
  own.dropped = std::min<std::uint64_t>(counts.dropped, std::numeric_limits<std::uint32_t>::max());
  state_->write(state_->accounts[card]);
}

void Ledger::publish_splits(std::size_t card, const Splits& totals) {
  if (state_->is_forked_child()) return;
  const std::lock_guard lock(state_->mutex);
  state_->check();
  const std::size_t place = split_place(state_->accounts[card].index);
  ChargeRecord& own = state_->member.charges[place];
  if ((own.flags & ChargeRecord::kSeesCard) != 0) return;
  own = std::bit_cast<ChargeRecord>(SplitRecord{.token = own.token, .splits = totals});
  if (state_->connected) state_->member.write_charge(place);
}

GroupReport Ledger::report() const {
  if (state_->is_forked_child()) return {.name = state_->group};
  const std::lock_guard lock(state_->mutex);
  state_->check();
  if (!state_->connected) return state_->last_good_report();
  std::string damage;
  const std::optional<Snapshot> snapshot =
      Snapshot::read(state_->member.file, state_->member.identity.token, damage);
  return snapshot ? snapshot->report(state_->group) : state_->last_good_report();
}

int Ledger::lock_descriptor() const { return state_->member.file.descriptor(); }

std::int64_t Ledger::spare_locks(std::size_t card) const {
  static_assert(kFirstSpareLock + kMaxCards * kSpareLockBytes <= first_token(0));
  return kFirstSpareLock + static_cast<std::int64_t>(state_->accounts[card].index) * kSpareLockBytes;
}

}  // namespace hbmshim::ledger
