#include "tests/soak/worker/contents.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "tests/soak/worker/faults.h"
#include "tests/soak/worker/output.h"

namespace hbmshim::test::soak {
namespace {

constexpr size_t kStretchWords = 2 * kMiB / 4;
constexpr size_t kSimulatedWords = 128;
constexpr size_t kLongestSuspectList = 400;

// Calls visit(address, words, value).
template <typename Visit>
void for_each_stretch(const Piece& piece, Visit visit) {
  static const size_t kFilled = on_simulator() ? kSimulatedWords : kStretchWords;
  const size_t words = piece.kind == Piece::Kind::kOpaque ? 0 : piece.bytes / 4;
  for (size_t first = 0; first < words; first += kStretchWords) {
    const auto value = static_cast<uint32_t>(piece.seed + first / kStretchWords);
    const size_t rest = words - first;
    visit(piece.address + 4 * first, std::min(rest, kFilled), value);
    // A growable buffer's end moves.
    if (rest > kFilled && rest <= kStretchWords && piece.kind != Piece::Kind::kGrowable)
      visit(piece.address + 4 * (words - 1), 1, value);
  }
}

std::mutex occupied_mutex;
// From start to end. Never destroyed: a forked child may exit with it in the middle of a change.
auto& occupied = *new std::map<CUdeviceptr, CUdeviceptr>;

}  // namespace

Contents::Contents(const Kernels& kernels, CUstream stream) : kernels_(kernels), stream_(stream) {
  NEED(cuMemHostAlloc(reinterpret_cast<void**>(&wrong_words_), 4, CU_MEMHOSTALLOC_DEVICEMAP));
  *wrong_words_ = 0;
}

void Contents::close() { NEED(cuMemFreeHost(wrong_words_)); }

void Contents::write(const Piece& piece, CUstream stream) const {
  for_each_stretch(piece, [&](CUdeviceptr address, size_t words, uint32_t value) {
    if (value % 4 == 0) return NEED(cuMemsetD32Async(address, value, words, stream));
    NEED(kernels_.fill(address, words, value, stream));
  });
}

void Contents::check(const Piece& piece) {
  if (unjudged_.size() > kLongestSuspectList) judge();
  for_each_stretch(piece, [&](CUdeviceptr address, size_t words, uint32_t value) {
    NEED(kernels_.check(address, words, value, reinterpret_cast<CUdeviceptr>(wrong_words_), stream_));
  });
  unjudged_ += "; " + piece.describe();
  count("checks");
}

void Contents::spoil(const Piece& piece, uint32_t delay_milliseconds) const {
  for_each_stretch(piece, [&](CUdeviceptr address, size_t words, uint32_t value) {
    NEED(kernels_.delayed_fill(address, words, ~value, std::exchange(delay_milliseconds, 0), stream_));
  });
}

void Contents::judge() {
  NEED(cuStreamSynchronize(stream_));
  if (const uint32_t wrong = std::exchange(*wrong_words_, 0))
    complain("wrong contents: " + std::to_string(wrong) + " words in one of these" + unjudged_);
  unjudged_.clear();
}

void occupy(const Piece& piece) {
  if (piece.kind == Piece::Kind::kOpaque || piece.kind == Piece::Kind::kImport) return;
  const CUdeviceptr end = piece.address + std::max(piece.bytes, piece.room);
  const std::lock_guard lock(occupied_mutex);
  const auto after = occupied.lower_bound(end);
  if (after != occupied.begin() && std::prev(after)->second > piece.address)
    complain("overlap: " + piece.describe() + " lies in a live allocation");
  occupied[piece.address] = end;
}

void vacate(const Piece& piece) {
  const std::lock_guard lock(occupied_mutex);
  occupied.erase(piece.address);
}

}  // namespace hbmshim::test::soak
