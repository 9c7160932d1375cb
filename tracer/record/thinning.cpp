#include "tracer/record/thinning.h"

#include <utility>

#include "tracer/format/encoding.h"
#include "tracer/format/managed.h"
#include "tracer/format/moves.h"
#include "tracer/format/record_reader.h"
#include "tracer/record/selection.h"

namespace hbmshim::trace {
namespace {

char* room_in(TraceFile& draft, std::size_t bytes) {
  char* out = draft.reserve(bytes);
  if (out == nullptr) throw TraceError(draft.why_ended());
  return out;
}

class ThinnedPart {
 public:
  explicit ThinnedPart(TraceFile& draft) : draft_(draft) {}

  void keep(const RawRecord& record) {
    write_skipped(record.time_ns);
    if (record.tag == Chunk::kTag && decode<Chunk>(record).change == ChunkChange::kMovedOut) {
      // A reader counts the chunk until its kMovedIn, which may be dropped.
      auto chunk = decode<Chunk>(record);
      chunk.change = ChunkChange::kGivenBack;
      return write(chunk, record.time_ns);
    }
    std::array<char, kLongestNumber> time{};
    const std::string_view elapsed(time.data(), put_number(time.data(), advance(record.time_ns)));
    char* out = room_in(draft_, 1 + 2 * kLongestNumber + record.fields.size());
    *out = static_cast<char>(record.tag);
    out = put_number(out + 1, elapsed.size() + record.fields.size());
    for (const std::string_view part : {elapsed, record.fields}) out += part.copy(out, part.size());
    draft_.commit(out);
  }

  void drop(const RawRecord& record) {
    switch (record.tag) {
      case Skipped::kTag: {
        const auto earlier = decode<Skipped>(record);
        skipped_.allocations += earlier.allocations;
        skipped_.tensors += earlier.tensors;
        skipped_.steps += earlier.steps;
        return;
      }
      case Thinned::kTag:
        thinned_.records += decode<Thinned>(record).records;
        thinned_.refusals += decode<Thinned>(record).refusals;
        thinned_.raised += decode<Thinned>(record).raised;
        return;
      case Dropped::kTag:
        page_events_.records += decode<Dropped>(record).records;
        return;
      case Pauses::kTag:
        pauses_ += decode<Pauses>(record);
        return;
      case Swaps::kTag:
        swaps_ += decode<Swaps>(record);
        return;
      case DroppedBlocks::kTag:
        return;
      case Pause::kTag:
        pauses_ += decode<Pause>(record);
        break;
      case Swap::kTag:
        swaps_ += decode<Swap>(record);
        break;
    }
    const auto count = [&](std::uint8_t tag, std::uint64_t& counter) {
      counter += record.tag == tag ? 1 : 0;
    };
    count(Allocation::kTag, skipped_.allocations);
    count(Tensor::kTag, skipped_.tensors);
    count(Step::kTag, skipped_.steps);
    count(Refusal::kTag, thinned_.refusals);
    count(Raised::kTag, thinned_.raised);
    count(PageEvent::kTag, page_events_.records);
    ++thinned_.records;
  }

  // The next record counts its time from `time_ns`.
  void finish(const std::vector<DroppedBlocks>& sums, std::uint64_t time_ns) {
    write_skipped(time_ns);
    for (const DroppedBlocks& sum : sums) write(sum, time_ns);
    if (page_events_.records > 0) write(page_events_, time_ns);
    write(pauses_, time_ns);
    write(swaps_, time_ns);
    write(thinned_, time_ns);
  }

 private:
  std::uint64_t advance(std::uint64_t time_ns) { return time_ns - std::exchange(time_ns_, time_ns); }

  template <typename Record>
  void write(const Record& record, std::uint64_t time_ns) {
    draft_.commit(encode(room_in(draft_, encoded_bound(record)), advance(time_ns), record));
  }

  void write_skipped(std::uint64_t time_ns) {
    if (skipped_.allocations + skipped_.tensors + skipped_.steps > 0)
      write(std::exchange(skipped_, {}), time_ns);
  }

  TraceFile& draft_;
  std::uint64_t time_ns_ = 0;
  Skipped skipped_;
  Dropped page_events_;
  Pauses pauses_;
  Swaps swaps_;
  Thinned thinned_;
};

}  // namespace

std::uint64_t thin(int file, std::uint64_t cut, std::uint64_t end, TraceFile& draft) {
  RecordReader reader(file, end);
  RawRecord record;
  const auto next = [&] { return reader.next(record) && reader.position() < cut; };

  Selection selection;
  while (next()) selection.see(record, reader.position());
  const Selection::Result chosen = std::move(selection).finish();

  reader.rewind();
  ThinnedPart part(draft);
  std::uint64_t time_ns = 0;
  for (auto kept = chosen.kept.begin(); next(); time_ns = record.time_ns) {
    const bool is_chosen = kept != chosen.kept.end() && *kept == reader.position();
    if (is_chosen) ++kept;
    if (is_chosen || !Selection::may_drop(record.tag)) {
      part.keep(record);
    } else {
      part.drop(record);
    }
  }
  part.finish(chosen.dropped, time_ns);
  return reader.position();
}

void copy_records(int file, std::uint64_t start, std::uint64_t end, TraceFile& draft) {
  RecordReader reader(file, end, start);
  for (std::string_view bytes; !(bytes = reader.next_bytes()).empty();) {
    char* out = room_in(draft, bytes.size());
    draft.commit(out + bytes.copy(out, bytes.size()));
  }
  if (reader.end() < end) throw TraceError("the file is shorter than what was written");
}

}  // namespace hbmshim::trace
