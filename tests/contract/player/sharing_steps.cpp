// The steps that involve another process, or a capture and perhaps another thread.
#include <algorithm>
#include <future>

#include "tests/contract/player/player.h"
#include "tests/support/driver.h"

namespace hbmshim::test {
namespace {

constexpr unsigned kLazy = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;

}  // namespace

void Player::lend() {
  Block& block = blocks_[any_own_index()];
  CUipcMemHandle handle{};
  if (!report("export", cuIpcGetMemHandle(&handle, block.address + below(block.bytes)))) return;
  CUdeviceptr address = 0;
  if (one_in(4)) report("open_own", cuIpcOpenMemHandle(&address, handle, kLazy));

  const Partner::Reply import = partner_.open(handle);
  if (!report("open", import.result)) return;
  if (one_in(3)) {
    const Partner::Reply again = partner_.open(handle);
    report("open", again.result);
    note(again.address == import.address ? "same" : "other");
    report("close", partner_.close(again.address));
  }
  wait_for(block.stream);
  if (!block.written.empty()) {
    const Partner::Reply reply =
        partner_.read(import.address + block.written[0].offset, block.written[0].bytes);
    report("read", reply.result);
    note("checksum", reply.checksum);
  }
  const Range range = any_range(block);
  if (report("fill", partner_.fill(import.address + range.offset, range.bytes, below(256))))
    mark_written(block, range);
  report("close", partner_.close(import.address));
}

void Player::borrow() {
  const size_t bytes = any_size();
  note("bytes", bytes);
  const Partner::Reply offer = partner_.offer(bytes);
  need(offer.result, "the partner's allocation");
  CUdeviceptr address = 0;
  if (one_in(4)) report("bad_flags", cuIpcOpenMemHandle(&address, offer.handle, 2 * below(2)));
  need(cuIpcOpenMemHandle(&address, offer.handle, kLazy), "cuIpcOpenMemHandle");
  add_block(address, bytes, offer.address);

  Block& import = imports_.back();
  const Range range = any_range(import);
  if (report("fill", partner_.fill(offer.address + range.offset, range.bytes, below(256))))
    mark_written(import, range);
}

void Player::give_back() {
  if (one_in(4)) {
    report("close_own", cuIpcCloseMemHandle(blocks_[any_own_index()].address));
  } else if (!imports_.empty()) {
    close_import(below(imports_.size()));
  }
}

// The partner's reading shows whether the close waited for the work on the import.
void Player::close_import(size_t index) {
  const Block import = imports_[index];
  imports_.erase(imports_.begin() + static_cast<ptrdiff_t>(index));
  note("import", import.number);
  need(cuIpcCloseMemHandle(import.address), "cuIpcCloseMemHandle");
  if (!import.written.empty()) {
    const Range range = import.written.back();
    note("checksum", partner_.read(import.origin + range.offset, range.bytes).checksum);
  }
  need(partner_.free(import.origin), "the partner's free");
}

void Player::open_stale() {
  CUipcMemHandle handle{};
  CUdeviceptr address = 0;
  if (one_in(4)) {
    std::ranges::fill(handle.reserved, one_in(2) ? '\0' : 'Z');
    report("open_forged", cuIpcOpenMemHandle(&address, handle, kLazy));
    return;
  }
  // Whole pages, since the driver's handle stays good while anything else lives in the same memory.
  need(cuMemAlloc(&address, (1 + below(4)) * 2 * kMiB), "cuMemAlloc");
  need(cuIpcGetMemHandle(&handle, address), "cuIpcGetMemHandle");
  const bool stale = !one_in(3);
  if (stale) need(cuMemFree(address), "cuMemFree");
  const Partner::Reply import = partner_.open(handle);
  if (report(stale ? "open_stale" : "open_live", import.result))
    report("close", partner_.close(import.address));
  if (!stale) need(cuMemFree(address), "cuMemFree");
}

void Player::capture() {
  const auto mode = static_cast<CUstreamCaptureMode>(below(3));
  note("mode", mode);
  need(cuStreamBeginCapture(capture_stream_, mode), "cuStreamBeginCapture");
  capturing_ = true;
  for (size_t actions = below(4); actions > 0; --actions) {
    if (!one_in(3)) {
      act_in_capture();
      continue;
    }
    note("other_thread");
    std::async(std::launch::async, [this] {
      need(cuCtxSetCurrent(context_), "cuCtxSetCurrent");
      act_in_capture();
    }).get();
  }
  // Last, so that the block outlives the capture.
  Block& block = any_block();
  const Range range = any_range(block);
  report("set8", cuMemsetD8Async(block.address + range.offset, below(256), range.bytes, capture_stream_));

  CUgraph graph = nullptr;
  capturing_ = false;
  if (!report("end", cuStreamEndCapture(capture_stream_, &graph))) return;
  if (one_in(3)) run_graph(graph, block, range);
  need(cuGraphDestroy(graph), "cuGraphDestroy");
}

void Player::act_in_capture() {
  CUstreamCaptureMode mode = one_in(5) ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL;
  note("thread_mode", mode);
  need(cuThreadExchangeStreamCaptureMode(&mode), "cuThreadExchangeStreamCaptureMode");
  constexpr void (Player::*kActions[])() = {
      &Player::allocate,   &Player::allocate,    &Player::free,        &Player::free,
      &Player::free_async, &Player::query_range, &Player::query_other, &Player::query_attribute};
  if (one_in(20)) {
    report("synchronize", cuCtxSynchronize());
  } else {
    (this->*kActions[below(std::size(kActions))])();
  }
  need(cuThreadExchangeStreamCaptureMode(&mode), "cuThreadExchangeStreamCaptureMode");
  note("left_in_mode", mode);
}

void Player::run_graph(CUgraph graph, Block& block, Range range) {
  CUgraphExec executable = nullptr;
  need(cuGraphInstantiate(&executable, graph, 0), "cuGraphInstantiate");
  if (report("launch", cuGraphLaunch(executable, streams_[block.stream]))) mark_written(block, range);
  need(cuGraphExecDestroy(executable), "cuGraphExecDestroy");
  // The driver may have put memory of its own at a freed address.
  stale_.clear();
}

}  // namespace hbmshim::test
