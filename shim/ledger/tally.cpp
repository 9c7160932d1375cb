#include "shim/ledger/tally.h"

#include <algorithm>

namespace hbmshim::ledger {
namespace {

void add(std::uint64_t& sum, std::uint64_t bytes) { sum += std::min(bytes, kNoLimit - sum); }

}  // namespace

bool Tally::refresh(const LedgerFile& file, const ChargeRecord& own) {
  while (const std::optional<Token> token = file.find_member(slots_.size(), kMaxMembers)) {
    slots_.resize(slot_of(*token) + 1);
  }
  buffer_.resize(slots_.size());
  file.read(charge_offset(card_, 0), std::span(buffer_));

  bool sound = buffer_[own_slot_] == sealed(own);
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (index != own_slot_ && !take(file, index, buffer_[index])) sound = false;
  }
  return sound;
}

bool Tally::take(const LedgerFile& file, std::size_t index, ChargeRecord record) {
  Slot& slot = slots_[index];
  if (!slot.damaged && record.token != 0 && std::memcmp(&record, &slot.record, sizeof record) == 0)
    return true;
  for (int looks = 0; !is_whole(record) || slot_of(record.token) != index; ++looks) {
    if (!file.find_member(index, index + 1)) {
      slot = {};
      return true;
    }
    if (slot.damaged || !wait_for_writer(looks)) {
      slot.damaged = true;
      return false;
    }
    record = file.read<ChargeRecord>(charge_offset(card_, index));
  }
  slot.record = record;
  slot.damaged = false;
  return true;
}

void Tally::drop_dead(const LedgerFile& file) {
  for (Slot& slot : slots_) {
    // This also leaves alone a joiner, whose empty records are there before its token is locked.
    const bool is_empty = slot.record.charge == 0 && slot.record.claim == 0;
    if (slot.counts() && !is_empty && !file.is_alive(slot.record.token)) slot.dead = slot.record.token;
  }
}

Tally::Sums Tally::sums() const {
  Sums total;
  for (const Slot& slot : slots_) {
    if (!slot.counts()) continue;
    add(total.charged, slot.record.charge);
    add(total.claimed, std::max(slot.record.charge, slot.record.claim));
  }
  return total;
}

std::vector<ChargeRecord> Tally::records() const {
  std::vector<ChargeRecord> found;
  for (const Slot& slot : slots_) {
    if (slot.counts() && slot.record.token != 0) found.push_back(slot.record);
  }
  return found;
}

}  // namespace hbmshim::ledger
