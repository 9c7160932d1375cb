#include "tools/report/card_text.h"

#include "tools/report/site_table.h"
#include "tracer/format/names.h"
#include "tracer/holdings/card_table.h"

namespace hbmshim::report {
namespace {

constexpr std::size_t kHoldersShown = 5;

std::string card_line(const analysis::CardUse& card) {
  std::string text = "  The process held " + size_text(card.total) + " of the card";
  if (card.limit != 0) text += ", under a limit of " + size_text(card.limit);
  text += ": " + size_text(card.overhead) + " of it the context, " +
          size_text(card.unused_pool + card.unused_reserves) + " unused.\n";
  return text;
}

}  // namespace

std::string card_table(const analysis::CardUse& card) {
  std::string text;
  for (const std::string& line : card_lines(card)) text.append(line).append("\n");
  return text;
}

std::string refusal_text(const analysis::Stacks& stacks, const analysis::RefusalSummary& refusal,
                         bool is_survived, const Style& style) {
  const bool on_host = refusal.device == trace::kHost;
  std::string text = size_text(refusal.requested) + (on_host ? " of " : " on ") + device_text(refusal.device);
  if (!on_host) {
    text.append(" (").append(trace::name_of(refusal.route)).append(")");
    text += refusal.by_limit ? ", over the limit" : ", more than the card had";
  }
  text += ", " + moment_text(refusal.moment);
  if (refusal.times > 1) text += ", " + std::to_string(refusal.times) + " times in a row";

  if (is_survived) text += "; survived";
  Table asker({"asked for by " + stacks.own_frame(refusal.stack).short_text()});
  add_callers(stacks, refusal.stack, style, asker);
  text += "\n" + asker.text();
  if (!on_host) text += card_line(refusal.card);
  return text + holders_text(stacks, refusal, style);
}

std::string holders_text(const analysis::Stacks& stacks, const analysis::RefusalSummary& refusal,
                         const Style& style) {
  if (refusal.holders.empty()) return "  No block was alive.\n";
  Table holders({"SIZE", "BLOCKS", "ALIVE THEN"});
  analysis::Amount rest = refusal.alive;
  const Style fewer{.top = style.top == 0 ? 0 : std::min(style.top, kHoldersShown)};
  for (const analysis::Holder& holder : fewer.first_of(refusal.holders)) {
    holders.add({size_text(holder.amount.bytes), std::to_string(holder.amount.blocks),
                 stacks.own_frame(holder.stack).short_text()});
    rest -= holder.amount;
  }
  if (rest.blocks > 0) holders.add({size_text(rest.bytes), std::to_string(rest.blocks), "other sites"});
  return holders.text();
}

}  // namespace hbmshim::report
