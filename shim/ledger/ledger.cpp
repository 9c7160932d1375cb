#include "shim/ledger/ledger.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <mutex>

#include "shim/base/log.h"
#include "shim/base/timeouts.h"
#include "shim/base/units.h"
#include "shim/config/printable.h"
#include "shim/ledger/admission.h"
#include "shim/ledger/file_names.h"
#include "shim/ledger/ledger_check.h"
#include "shim/ledger/muster.h"
#include "shim/ledger/snapshot.h"
#include "shim/ledger/tally.h"

namespace hbmshim::ledger {
namespace {

constexpr int kClaimAttempts = 16;
constexpr std::chrono::milliseconds kLivenessPeriod{100};
// Each question walks all locks on the file, so a large group is asked about less often.
constexpr std::chrono::milliseconds kLivenessPeriodPerSlot{10};

enum class Verdict { kFits, kContested, kTooMuch, kStraysFirst };

}  // namespace

struct Ledger::State {
  struct Account {
    std::size_t index;  // the card's, in the ledger
    Tally others;
    Clock::time_point next_liveness_check{};
  };

  State(Home where, std::string name, std::vector<Card> brought, MemberSlot taken)
      : home(std::move(where)),
        group(std::move(name)),
        cards(std::move(brought)),
        member(std::move(taken)),
        checker(member),
        muster(home, ledger_name(group)) {
    for (const std::size_t index : member.indexes) accounts.push_back({index, Tally(index, member.slot())});
    for (Account& account : accounts) refresh(account);  // so that there are last good sums from the start
  }

  // Asked before the mutex is taken, which a forked child may have inherited locked.
  bool is_forked_child() const { return getpid() != pid; }

  std::uint64_t limit(std::size_t card) const {
    return std::min(member.log.cards()[accounts[card].index].limit, cards[card].cap);
  }

  void check() {
    connected = checker.check(member);
    if ((!connected || checker.was_removed()) && Clock::now() >= next_rejoin) rejoin();
  }

  // Until this succeeds, those who have the removed file open go on sharing the limit through it. One
  // whose descriptor the program has closed keeps to the last limit and sums that it read.
  void rejoin() {
    std::string why_not;
    if (chosen_folder) chosen_folder->restore();
    if (before_remaking) before_remaking();
    std::optional<MemberSlot> next = take_slot(home, ledger_name(group), cards, why_not);
    if (!next) {
      if (std::exchange(next_rejoin, Clock::now() + timeouts::kLookout) == Clock::time_point{})
        log::warn(
            "%s %s again yet: %s", member.description.c_str(),
            connected ? "was removed, and cannot be made" : "was closed by the program, and cannot be opened",
            why_not.c_str());
      return;
    }
    log::warn(
        "%s %s again", member.description.c_str(),
        connected ? "was removed, and has been made" : "was closed by the program, and has been opened");
    next->take_over(member);
    const int before = std::exchange(member, std::move(*next)).file.descriptor();
    if (std::exchange(connected, true)) close_for_this_process(before);
    checker = LedgerCheck(member);
    checker.check(member);
    for (std::size_t card = 0; card < cards.size(); ++card)
      accounts[card] = {member.indexes[card], Tally(member.indexes[card], member.slot())};
    if (is_mustered) muster.mark(member.file);
    strays_are_in = false;
    next_rejoin = {};
  }

  // A claim must not be judged without the charges of members that are still in a removed file.
  void wait_for_strays() {
    std::size_t strays = 0;
    const auto are_in = [&] {
      const std::lock_guard lock(mutex);
      check();
      strays = connected ? muster.call_strays(member.file) : 0;
      return strays == 0;
    };
    if (!poll_until(timeouts::kStrayMembers, are_in)) {
      log::warn(
          "the ledger of the group %s was removed, and %zu of its processes do not answer; what they hold "
          "counts again when they do",
          config::in_quotes(group).c_str(), strays);
    }
    strays_are_in = true;
  }

  void set_charge(ChargeRecord& own, std::uint64_t charge) {
    own.charge = charge;
    if (charge > 0 && !std::exchange(is_mustered, true)) muster.mark(member.file);
  }

  bool write(const Account& account) const { return !connected || member.write_charge(account.index); }

  // In a removed file, a member that has gone on to the new one looks dead.
  void drop_dead(Account& account) const {
    if (connected && !checker.was_removed()) account.others.drop_dead(member.file);
  }

  void refresh(Account& account) {
    if (connected && !account.others.refresh(member.file, member.charges[account.index]))
      checker.mend(member);
  }

  Verdict judge(std::size_t card, std::uint64_t charge) {
    Account& account = accounts[card];
    refresh(account);
    const std::uint64_t allowed = limit(card);
    if (charge <= saturating_sub(allowed, account.others.sums().claimed)) return Verdict::kFits;
    drop_dead(account);
    const Tally::Sums others = account.others.sums();
    if (charge <= saturating_sub(allowed, others.claimed)) return Verdict::kFits;
    return charge <= saturating_sub(allowed, others.charged) ? Verdict::kContested : Verdict::kTooMuch;
  }

  Verdict claim(std::size_t card, std::uint64_t charge) {
    const std::lock_guard lock(mutex);
    check();
    if (!strays_are_in) return Verdict::kStraysFirst;
    const Account& account = accounts[card];
    ChargeRecord& own = member.charges[account.index];
    Verdict verdict = Verdict::kFits;
    if (charge > own.charge) {
      // A claim that has no chance is never published, where it would be in the way of those that have.
      verdict = judge(card, charge);
      if (verdict == Verdict::kFits) {
        own.claim = charge;
        verdict = write(account) ? judge(card, charge) : Verdict::kTooMuch;
        own.claim = 0;
      }
    }
    if (verdict == Verdict::kFits) set_charge(own, charge);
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

  const Home home;
  const std::string group;
  const std::vector<Card> cards;
  const pid_t pid = getpid();
  std::atomic<bool> strays_are_in = false;
  // Guards what follows, since mending the file touches every card. Not held while a claim backs off.
  std::mutex mutex;
  MemberSlot member;
  LedgerCheck checker;
  Muster muster;
  std::optional<LastingFolder> chosen_folder;
  std::function<void()> before_remaking;
  bool is_mustered = false;
  Clock::time_point next_rejoin{};
  std::vector<Account> accounts;
  bool connected = true;
};

std::unique_ptr<Ledger> Ledger::join(const Home& home, const std::string& group,
                                     const std::vector<Card>& cards, std::string& why_not) {
  if (group.size() > kMaxGroupBytes) {
    why_not = "the group name " + config::in_quotes(group) + " is longer than " +
              std::to_string(kMaxGroupBytes) + " bytes";
    return nullptr;
  }
  Home kept = home;
  if (!kept.runtime_dir.empty()) kept.runtime_dir = absolute_path(kept.runtime_dir);
  std::optional<LastingFolder> chosen_folder;
  if (const std::string outermost = outermost_runtime_dir(kept); outermost == kept.runtime_dir)
    chosen_folder.emplace(outermost, home.is_shared);
  std::optional<MemberSlot> member = take_slot(home, ledger_name(group), cards, why_not);
  if (!member) return nullptr;
  auto state = std::make_unique<State>(kept, group, cards, std::move(*member));
  state->chosen_folder = std::move(chosen_folder);
  return std::unique_ptr<Ledger>(new Ledger(std::move(state)));
}

Ledger::Ledger(std::unique_ptr<State> state) : state_(std::move(state)) {}

Ledger::~Ledger() {
  struct stat status {};
  if (!state_->is_forked_child() && state_->checker.owns_descriptor(state_->member, status)) {
    state_->member.file.unlock_all();
  }
}

void Ledger::before_remaking(std::function<void()> action) {
  const std::lock_guard lock(state_->mutex);
  state_->before_remaking = std::move(action);
}

bool Ledger::try_raise(std::size_t card, std::uint64_t charge) {
  if (state_->is_forked_child()) return false;
  for (int attempt = 1;; ++attempt) {
    const Verdict verdict = state_->claim(card, charge);
    if (verdict == Verdict::kFits || verdict == Verdict::kTooMuch || attempt == kClaimAttempts)
      return verdict == Verdict::kFits;
    if (verdict == Verdict::kStraysFirst) {
      state_->wait_for_strays();
    } else {
      back_off(attempt);
    }
  }
}

void Ledger::set(std::size_t card, std::uint64_t charge) {
  if (state_->is_forked_child()) return;
  const std::lock_guard lock(state_->mutex);
  state_->check();
  ChargeRecord& own = state_->member.charges[state_->accounts[card].index];
  state_->set_charge(own, charge);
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
  if (now >= account.next_liveness_check) {
    state_->drop_dead(account);
    account.next_liveness_check =
        now + std::max<Clock::duration>(kLivenessPeriod, account.others.slots() * kLivenessPeriodPerSlot);
  }
  return {.limit = state_->limit(card), .others = account.others.sums().charged};
}

std::uint64_t Ledger::limit(std::size_t card) {
  if (state_->is_forked_child()) return 0;
  const std::lock_guard lock(state_->mutex);
  state_->check();
  return state_->limit(card);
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

int Ledger::descriptor() const { return state_->member.file.descriptor(); }

std::size_t Ledger::index_of(std::size_t card) const { return state_->accounts[card].index; }

}  // namespace hbmshim::ledger
