#include "tools/html/process_json.h"

#include "tools/html/stack_table.h"
#include "tracer/holdings/card_table.h"
#include "tracer/read/remarks.h"

namespace hbmshim::html {

void write_process(exports::JsonWriter& json, const analysis::Stacks& stacks,
                   const analysis::ProcessSummary& process) {
  std::string command;
  for (const std::string& word : process.process.command) command += (command.empty() ? "" : " ") + word;
  json.begin_object().field("label", shortened(process.label())).field("command", shortened(command));
  json.field("startMs", process.process.start_unix_ns / 1'000'000).field("duration", process.duration_ns);
  json.field("incompleteness", process.incompleteness()).field("wholeFrom", process.whole_from_ns);
  json.list("advice", analysis::advice_for(stacks, process),
            [&](const analysis::Remark& remark) { json.value(shortened(remark.text)); });
  json.end_object();
}

void write_accounts(exports::JsonWriter& json, const analysis::ProcessSummary& process, std::int32_t device) {
  const auto write = [&](std::string_view name, const analysis::Moment& moment,
                         const analysis::CardUse& card) {
    json.begin_object().field("name", name).field("time", moment.time_ns);
    const analysis::CardTable table = card_table_of(card);
    json.list("rows", table.rows, [&](const analysis::CardTable::Row& row) {
      json.begin_list().value(shortened(row.holder)).value(row.size).end_list();
    });
    json.list("remarks", table.remarks, [&](const std::string& remark) { json.value(remark); });
    json.end_object();
  };
  json.key("accounts").begin_list();
  if (const auto& refusal = process.last_refusal;
      refusal && refusal->device == device && device != trace::kHost)
    write("Last refusal", refusal->moment, refusal->card);
  const bool has_tensors = process.tensors.peak_bytes > 0;
  for (const analysis::CardUse& card : has_tensors ? process.tensors.cards_at_peak : process.cards_at_peak) {
    if (card.device == device)
      write(has_tensors ? "Tensors' peak" : "Peak", has_tensors ? process.tensors.peak : process.peak, card);
  }
  json.end_list();
}

}  // namespace hbmshim::html
