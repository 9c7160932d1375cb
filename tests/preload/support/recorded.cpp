#include "tests/preload/support/recorded.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "tracer/format/decoding.h"

namespace hbmshim::test {
namespace {

template <typename Record>
void collect(const trace::RawRecord& raw, std::vector<Record>& records) {
  if (raw.tag == Record::kTag) records.push_back(trace::decode<Record>(raw));
}

template <typename Record>
void collect(const trace::RawRecord& raw, Record& last) {
  if (raw.tag == Record::kTag) last = trace::decode<Record>(raw);
}

// The header first, as the process may still be writing.
std::string committed_records(const std::string& file, trace::Header& header) {
  std::ifstream stream;
  stream.exceptions(std::ios::failbit);
  stream.rdbuf()->pubsetbuf(nullptr, 0);
  stream.open(file, std::ios::binary);
  stream.read(reinterpret_cast<char*>(&header), sizeof header);
  const trace::Commit commit = trace::Commit::of(header.commit);
  std::string bytes(commit.length - sizeof header, 0);
  stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  trace::Checksum checksum;
  checksum.add(bytes);
  if (header.magic != trace::kMagic || checksum.value() != commit.checksum)
    throw std::runtime_error(file + " is damaged");
  return bytes;
}

}  // namespace

Recorded::Recorded(const std::string& file) : path(file) {
  const std::string bytes = committed_records(file, header);
  std::multiset<uint64_t> addresses;
  for (std::string_view rest = bytes; !rest.empty();) {
    trace::RawRecord raw{.tag = static_cast<uint8_t>(rest.front())};
    rest.remove_prefix(1);
    const size_t length = trace::take_count(rest);
    raw.fields = rest.substr(0, length);
    rest.remove_prefix(length);
    trace::take_number(raw.fields);

    std::apply([&](auto&... kind) { (collect(raw, kind), ...); },
               std::tie(process, threads, modules, native_stacks, python_frames, python_stacks, refusals,
                        chunks, marks, pool, sample));
    if (raw.tag == trace::Allocation::kTag) {
      blocks.push_back({trace::decode<trace::Allocation>(raw)});
      had_overlap |= addresses.contains(blocks.back().address);
      addresses.insert(blocks.back().address);
    } else if (raw.tag == trace::Free::kTag) {
      const auto free = trace::decode<trace::Free>(raw);
      Block& block = blocks.at(blocks.size() - 1 - free.age);
      if (!std::exchange(block.alive, false)) throw std::runtime_error("a block is freed twice");
      block.cause = free.cause;
      addresses.erase(addresses.find(block.address));
    }
  }
}

size_t Recorded::alive() const { return std::ranges::count(blocks, true, &Block::alive); }

std::string Recorded::caller_of(const Block& block) const {
  const trace::Id module = native_stacks.at(block.origin.native - 1).frames.at(0).module;
  return std::filesystem::path(modules.at(module - 1).path).filename();
}

void TraceTest::SetUp() {
  ShimTest::SetUp();
  set({"HBMSHIM_TRACE=" + path("deep/traces"), "RANK"});
}

std::vector<std::string> TraceTest::trace_files() const {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path("deep/traces")))
    files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

Recorded TraceTest::recorded() const {
  const std::vector<std::string> files = trace_files();
  if (files.size() != 1) throw std::runtime_error(std::to_string(files.size()) + " traces, not one");
  return Recorded(files[0]);
}

}  // namespace hbmshim::test
