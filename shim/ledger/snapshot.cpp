#include "shim/ledger/snapshot.h"

#include <algorithm>
#include <bit>

#include "shim/base/processes.h"

namespace hbmshim::ledger {
namespace {

// The records of the members in `tokens`, from a table that starts at `offset`. The token of a member that
// turns out to have died becomes 0. Nothing if a live member's record is damaged.
template <typename Record>
std::optional<std::vector<Record>> read_table(const LedgerFile& file, std::int64_t offset, Token own,
                                              std::size_t slots, std::vector<Token>& tokens) {
  std::vector<Record> records(slots);
  file.read(offset, std::span(records));
  for (Token& token : tokens) {
    for (int looks = 0; token != 0; ++looks) {
      Record& record = records[slot_of(token)];
      if (record.token == token && is_whole(record)) break;
      if (token != own && !file.is_alive(token)) {
        token = 0;
      } else if (wait_for_writer(looks)) {
        record = file.read<Record>(offset + slot_of(token) * sizeof(Record));
      } else {
        return std::nullopt;
      }
    }
  }
  return records;
}

// A log that is cut between two entries looks whole, but a member may be on a card that it no longer has.
bool has_lost_a_card(const LedgerFile& file, const CardLog& log, std::size_t slots) {
  if (log.cards().size() == kMaxCards) return false;
  std::vector<ChargeRecord> next_card(slots);
  file.read(charge_offset(log.cards().size(), 0), std::span(next_card));
  const auto is_on_it = [](const ChargeRecord& record) { return record.flags != 0 && is_whole(record); };
  // If the log has grown since it was read, the card is merely new.
  return std::any_of(next_card.begin(), next_card.end(), is_on_it) && file.size() == log.file_size();
}

std::optional<Splits> splits_in(const ChargeRecord& record) {
  if ((record.flags & ChargeRecord::kSeesCard) != 0) return std::nullopt;
  return std::bit_cast<SplitRecord>(record).splits;
}

}  // namespace

std::optional<Snapshot> Snapshot::read(const LedgerFile& file, Token own, std::string& damage) {
  std::optional<CardLog> log = CardLog::read(file, damage);
  if (!log) return std::nullopt;
  std::vector<Token> tokens = file.members();
  if (own != 0) tokens.insert(std::lower_bound(tokens.begin(), tokens.end(), own), own);
  const std::size_t slots = tokens.empty() ? 0 : slot_of(tokens.back()) + 1;
  if (has_lost_a_card(file, *log, slots)) {
    damage = "is truncated";
    return std::nullopt;
  }

  const auto identities = read_table<MemberRecord>(file, member_offset(0), own, slots, tokens);
  std::vector<std::vector<ChargeRecord>> tables;
  while (identities && tables.size() < log->cards().size()) {
    auto table = read_table<ChargeRecord>(file, charge_offset(tables.size(), 0), own, slots, tokens);
    if (!table) break;
    tables.push_back(std::move(*table));
  }
  if (!identities || tables.size() < log->cards().size()) {
    damage = "is corrupt: a process's record fails its check";
    return std::nullopt;
  }

  // No limit depends on these, so damage to them only leaves them out.
  std::vector<std::optional<std::vector<ChargeRecord>>> split_tables(tables.size());
  for (std::size_t card = 0; card < tables.size(); ++card)
    split_tables[card] =
        read_table<ChargeRecord>(file, charge_offset(split_place(card), 0), own, slots, tokens);

  Snapshot snapshot{.log = std::move(*log)};
  snapshot.members.reserve(tokens.size());
  for (const Token token : tokens) {
    if (token == 0) continue;
    Member member{.identity = (*identities)[slot_of(token)]};
    member.charges.reserve(tables.size());
    for (const std::vector<ChargeRecord>& table : tables) member.charges.push_back(table[slot_of(token)]);
    for (const auto& table : split_tables)
      member.splits.push_back(table ? splits_in((*table)[slot_of(token)]) : std::nullopt);
    snapshot.members.push_back(std::move(member));
  }
  return snapshot;
}

bool Snapshot::any_has(std::size_t card, std::uint64_t flag) const {
  return std::any_of(members.begin(), members.end(),
                     [&](const Member& member) { return (member.charges[card].flags & flag) != 0; });
}

GroupReport Snapshot::report(const std::string& group) const {
  GroupReport result{.name = group};
  for (std::size_t index = 0; index < log.cards().size(); ++index) {
    if (!any_has(index, ChargeRecord::kSeesCard)) continue;
    CardReport card = report_card(log.cards()[index]);
    for (const Member& member : members) {
      const ChargeRecord& record = member.charges[index];
      if ((record.flags & ChargeRecord::kHasAsked) == 0) continue;
      card.members.push_back(report_member(member.identity, record));
      card.members.back().splits = member.splits[index];
    }
    result.cards.push_back(std::move(card));
  }
  return result;
}

MemberReport report_member(const MemberRecord& identity, const ChargeRecord& record) {
  const Paging paging{record.migrated_in, record.migrated_out, record.faults, record.dropped};
  std::string command(text_of(identity.command));
  std::optional<uid_t> user;
  if (command.empty() && identity.pid != 0) {
    SharedIdentity shared;
    std::memcpy(&shared, identity.command.data(), sizeof shared);
    if (shared.pid_namespace == pid_namespace() && user_of(identity.pid) == shared.user)
      command = command_of(identity.pid, identity.command.size());
    user = shared.user;
  }
  return {.pid = identity.pid,
          .command = std::move(command),
          .charge = record.charge,
          .figures = record.figures,
          .slot = slot_of(record.token),
          .wants_paging = (record.flags & ChargeRecord::kWantsPaging) != 0,
          .paging = (record.flags & ChargeRecord::kCountsPaging) != 0 ? std::optional(paging) : std::nullopt,
          .user = user};
}

CardReport report_card(const CardEntry& entry) {
  return {.uuid = std::string(text_of(entry.uuid)),
          .ordinal = static_cast<int>(entry.ordinal),
          .card_bytes = entry.card_bytes,
          .limit = entry.limit};
}

}  // namespace hbmshim::ledger
