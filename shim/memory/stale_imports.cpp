#include "shim/memory/stale_imports.h"

#include <algorithm>

#include "shim/base/background.h"
#include "shim/base/host_memory.h"
#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"
#include "shim/pool/replacement.h"
#include "shim/sharing/ipc_client.h"
#include "shim/work/pause.h"
#include "shim/work/unseen_work.h"

namespace hbmshim::memory {
namespace {

using Mapping = sharing::ImportedChunks::Mapping;

// The runs of pages in `chunk` that the blocks touch.
std::vector<pool::Extent> pages_of(const std::vector<Import::Ref>& blocks, const Mapping& chunk) {
  std::vector<pool::Extent> runs;
  for (const Import::Ref& block : blocks) {
    const std::uint64_t offset = block->address - block->range->base();
    const std::uint64_t start = std::max(offset / heap::kPage * heap::kPage, chunk.offset);
    const std::uint64_t end =
        std::min(round_up(offset + block->handle.bytes, heap::kPage), chunk.offset + chunk.bytes);
    if (runs.empty() || runs.back().end() < start) runs.push_back({start, 0, pool::Place::kHost});
    runs.back().bytes = end - runs.back().offset;
  }
  return runs;
}

// Unlike a split, this is safe beside a network card, which cannot register an import.
bool sees_all_gpu_work() { return work::find_unseen_calls().empty(); }

std::uint64_t bytes_on_host(const Importer& importer) {
  std::uint64_t sum = 0;
  for (const ImportedRange::Ref& range : importer.addresses.all<ImportedRange>()) sum += range->bytes_on_host;
  return sum;
}

// The range's context must be current.
bool move_to_host(const Importer& importer, const ImportedRange& range, const Mapping& chunk,
                  std::span<pool::Extent> pieces, std::span<const CUmemAccessDesc> access) {
  const int node = driver::host_node(range.owner()->device());
  CUmemAllocationProp on_host{};
  if (host_room(node, bytes_on_host(importer)).bytes < chunk.bytes ||
      pool::choose_host_properties(node, on_host) != CUDA_SUCCESS)
    return false;
  pool::Extent old{chunk.offset, chunk.bytes};
  const auto release = [](pool::Extent& extent) {
    if (extent.handle != 0) driver::clean_up(driver::cuMemRelease, std::exchange(extent.handle, 0));
  };
  const auto release_pieces = [&] { std::ranges::for_each(pieces, release); };
  const ScopeExit release_all([&] {
    release_pieces();
    release(old);
  });
  for (pool::Extent& piece : pieces) {
    if (driver::cuMemCreate(&piece.handle, piece.bytes, &on_host, 0) != CUDA_SUCCESS) return false;
  }
  if (driver::cuMemRetainAllocationHandle(&old.handle, reinterpret_cast<void*>(range.base() + old.offset)) !=
      CUDA_SUCCESS)
    return false;

  const auto no_capture = importer.captures.exclude(PassKind::kBrief);
  if (!no_capture) return false;
  const work::Pause pause(importer.contexts, importer.device_count,
                          Clock::now() + timeouts::kPauseForExporter);
  return pause && sees_all_gpu_work() &&
         pool::map_in_place_of(old, pieces, range.base(), access, release_pieces) == CUDA_SUCCESS;
}

// Whether the chunk at that end needs nothing more.
bool let_go(const Importer& importer, ImportedRange& range, std::size_t end) {
  const auto driver_pass = enter_driver();
  const auto alive = range.owner()->keep_alive();
  if (!driver_pass || !alive) return false;
  const driver::ScopedContext scope(range.owner()->handle());
  const std::vector<Import::Ref> blocks = importer.imports.retire(range);
  bool is_settled = scope.status() == CUDA_SUCCESS;
  const auto move = [&](const Mapping& chunk, std::span<const CUmemAccessDesc> access) {
    std::vector<pool::Extent> pieces = pages_of(blocks, chunk);
    std::vector<Mapping> parts;
    parts.reserve(pieces.size());
    std::uint64_t bytes = 0;
    for (const pool::Extent& piece : pieces)
      bytes += parts.emplace_back(Mapping{piece.offset, piece.bytes}).bytes;
    // The driver too keeps the blocks that are open, so a chunk that they nearly fill is not worth host
    // memory.
    if (parts.empty() || 2 * bytes > chunk.bytes) return std::vector<Mapping>();
    is_settled = is_settled && move_to_host(importer, range, chunk, pieces, access);
    if (!is_settled) return std::vector<Mapping>();
    range.bytes_on_host += bytes;
    return parts;
  };
  range.chunks.replace(end == 0 ? 0 : range.bytes() - 1, move);
  return is_settled;
}

// False if it has had to leave a chunk for later.
bool call_the_roll(const Importer& importer) {
  struct Question {
    sharing::IpcHandle handle;
    std::vector<sharing::ChunkName> chunks;
    std::multimap<std::uint64_t, std::pair<std::weak_ptr<ImportedRange>, std::size_t>> ends;  // by serial
  };
  std::map<std::uint64_t, Question> by_server;
  for (const ImportedRange::Ref& range : importer.addresses.all<ImportedRange>()) {
    for (std::size_t end = 0; end < (range->ends[0].serial == range->ends[1].serial ? 1 : 2); ++end) {
      if (range->ends[end].serial == 0 || range->is_settled[end]) continue;
      Question& question = by_server[range->handle.server];
      question.handle = range->handle;
      if (!question.ends.contains(range->ends[end].serial)) question.chunks.push_back(range->ends[end]);
      question.ends.insert({range->ends[end].serial, {range, end}});
    }
  }
  for (const auto& [server, question] : by_server) {
    for (const std::uint64_t serial : sharing::find_gone(question.handle, question.chunks)) {
      for (auto [next, last] = question.ends.equal_range(serial); next != last; ++next) {
        const ImportedRange::Ref range = next->second.first.lock();
        const std::size_t end = next->second.second;
        if (range != nullptr &&
            !(range->is_settled[end] = sees_all_gpu_work() && let_go(importer, *range, end)))
          return false;
        sleep_for(timeouts::kBetweenPauses);
      }
    }
  }
  return true;
}

}  // namespace

void watch_for_stale_imports(const Importer& importer) {
  static constinit std::atomic<bool> is_started = false;
  if (!work::Pause::is_supported() || is_started.exchange(true)) return;
  start_background_thread("hbmshim-imports", [importer] {
    for (Clock::duration pause = timeouts::kBetweenRollCalls; sleep_for(pause), !process_is_exiting();) {
      try {
        pause = call_the_roll(importer) ? timeouts::kBetweenRollCalls
                                        : std::min(2 * pause, timeouts::kKeeperAtRest);
      } catch (const std::exception& error) {
        log::debug("the importer skips a roll call: %s", error.what());
      }
    }
  });
}

}  // namespace hbmshim::memory
