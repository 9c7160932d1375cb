#include "shim/swap/link.h"

#include <cstring>
#include <new>

#include "shim/driver/scopes.h"
#include "shim/pool/replacement.h"

namespace hbmshim::swap {
namespace {

using heap::kPage;
using Direction = Link::Direction;

// While the card fills or empties the others, a thread copies one.
constexpr std::size_t kBuffers = 2;

CUresult begin_copy(Direction direction, const Link::Page& page, std::size_t bytes) {
  if (page.on_host == nullptr) return driver::cuMemsetD8Async(page.address, 0, bytes, CU_STREAM_LEGACY);
  return direction == Direction::kOut
             ? driver::cuMemcpyDtoHAsync_v2(page.on_host, page.address, bytes, CU_STREAM_LEGACY)
             : driver::cuMemcpyHtoDAsync_v2(page.address, page.on_host, bytes, CU_STREAM_LEGACY);
}

// One page of the ring, and the copy that the card is making with it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    if (done_ != nullptr) driver::succeeds(driver::cuEventDestroy_v2, done_);
  }

  CUresult open(std::byte* memory, Direction direction) {
    memory_ = memory;
    direction_ = direction;
    return driver::cuEventCreate(&done_, CU_EVENT_DISABLE_TIMING);
  }

  CUresult begin(const Link::Page& page) {
    if (direction_ == Direction::kIn) std::memcpy(memory_, page.on_host, kPage);
    HBMSHIM_TRY(begin_copy(direction_, {page.address, memory_}, kPage));
    page_ = &page;
    return driver::cuEventRecord(done_, CU_STREAM_LEGACY);
  }

  CUresult finish() {
    if (page_ == nullptr) return CUDA_SUCCESS;
    HBMSHIM_TRY(driver::cuEventSynchronize(done_));
    if (direction_ == Direction::kOut) std::memcpy(page_->on_host, memory_, kPage);
    page_ = nullptr;
    return CUDA_SUCCESS;
  }

 private:
  std::byte* memory_ = nullptr;
  Direction direction_ = Direction::kOut;
  CUevent done_ = nullptr;
  const Link::Page* page_ = nullptr;
};

}  // namespace

void Link::start() {
  if (ring_ != nullptr) return;
  if (threads_ == 0) threads_ = crew_.start();
  ring_ = Slab::make(threads_ * kBuffers);
  if (ring_ == nullptr) throw std::bad_alloc();
  std::memset(ring_->page(0), 0, threads_ * kBuffers * kPage);  // before the host's room is checked
}

// Without the lock the copies are slow, but still right.
void Link::lock_ring(work::Context& context) { ring_->lock(context); }

CUresult Link::begin_direct(Direction direction, std::span<const Page> pages) {
  for (std::size_t first = 0, count = 1; first < pages.size(); first += count) {
    const Page& start = pages[first];
    // Slabs have a gap between them, so no copy spans two.
    const auto follows = [&](const Page& page) {
      return page.address == start.address + count * kPage &&
             page.on_host == (start.on_host != nullptr ? start.on_host + count * kPage : nullptr);
    };
    for (count = 1; first + count < pages.size() && follows(pages[first + count]);) ++count;
    HBMSHIM_TRY(begin_copy(direction, start, count * kPage));
  }
  return CUDA_SUCCESS;
}

CUresult Link::copy_through_ring(Direction direction, std::span<const Page> pages,
                                 FunctionRef<bool(std::size_t)> goes_on) {
  if (pages.empty()) return CUDA_SUCCESS;
  CUcontext context = nullptr;
  HBMSHIM_TRY(driver::cuCtxGetCurrent(&context));
  std::atomic<std::size_t> next = 0;
  std::atomic<CUresult> stopped_by = CUDA_SUCCESS;

  const auto copy = [&](int thread) {
    const driver::ScopedContext scope(context);
    HBMSHIM_TRY(scope.status());
    std::array<Buffer, kBuffers> buffers;
    for (std::size_t i = 0; i < kBuffers; ++i)
      HBMSHIM_TRY(buffers[i].open(ring_->page(thread * kBuffers + i), direction));
    std::size_t turn = 0;
    for (std::size_t told = 0; stopped_by == CUDA_SUCCESS; turn = (turn + 1) % kBuffers) {
      HBMSHIM_TRY(buffers[turn].finish());
      const std::size_t index = next++;
      if (index >= pages.size()) break;
      HBMSHIM_TRY(buffers[turn].begin(pages[index]));
      if (thread == 0 && index >= told + Slab::kPages && !goes_on(told = index)) return CUDA_ERROR_NOT_READY;
    }
    for (Buffer& buffer : buffers) HBMSHIM_TRY(buffer.finish());
    return CUDA_SUCCESS;
  };
  crew_.run([&](int thread) {
    const driver::Gate::Exemption exemption;
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    try {
      result = copy(thread);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the result says so
    }
    if (CUresult none = CUDA_SUCCESS; result != CUDA_SUCCESS)
      stopped_by.compare_exchange_strong(none, result);
  });
  return pool::finish_copies(stopped_by);
}

}  // namespace hbmshim::swap
