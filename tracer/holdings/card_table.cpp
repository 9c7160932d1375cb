#include "tracer/holdings/card_table.h"

#include "text/size.h"
#include "text/table.h"
#include "tracer/format/names.h"

namespace hbmshim::analysis {

CardTable card_table_of(const CardUse& card) {
  CardTable table;
  const auto add = [&](std::uint64_t bytes, std::string_view what) {
    if (bytes > 0) table.rows.push_back({size_text(bytes), std::string(what)});
  };
  for (const trace::TensorKind kind : ByKind::kKinds) add(card.tensors[kind], trace::name_of(kind));
  add(card.free_in_cache(), "(free in the framework's cache)");
  if (const std::uint64_t elsewhere = card.segments_elsewhere(); elsewhere > 0)
    table.rows.push_back(
        {size_text(elsewhere).insert(0, "-"), "(the part of these that is spilled or managed)"});
  for (const Share& library : card.libraries) {
    add(library.bytes - library.segments, library.name + (library.segments > 0 ? ", outside its cache" : ""));
  }
  add(card.rounding, "(rounding)");
  add(card.unused_pool, "(unused pool)");
  add(card.unused_reserves, "(unused reserves of stream-ordered pools and graphs)");
  add(card.overhead,
      card.estimated ? "(the context and its modules, estimated)" : "(the context and its modules)");
  table.rows.push_back(
      {size_text(card.total),
       "in all, as nvidia-smi counts" + (card.limit != 0 ? "; the limit is " + size_text(card.limit) : "")});
  add(card.managed, "besides: managed memory");
  add(card.spilled, "besides: spilled to host memory");

  if (card.tensors.sum() > card.tensors[trace::TensorKind::kOther])
    table.remarks.emplace_back("The kinds of tensors are inferred from their stacks and lifetimes.");
  if (card.tensors[trace::TensorKind::kLoaded] > card.tensors.sum() / 100)
    table.remarks.emplace_back(
        "What torch.load has read can be a resumed optimizer's state, or a checkpoint that is still kept.");
  return table;
}

std::vector<std::string> card_lines(const CardUse& card) {
  const auto [rows, remarks] = card_table_of(card);
  Table table({"SIZE", "HELD BY"});
  for (const CardTable::Row& row : rows) table.add({row.size, row.holder});
  std::vector<std::string> lines = table.lines();
  for (const std::string& remark : remarks) lines.push_back("  " + remark);
  return lines;
}

}  // namespace hbmshim::analysis
