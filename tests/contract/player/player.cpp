#include "tests/contract/player/player.h"

#include <algorithm>
#include <stdexcept>

#include "tests/contract/common/answers.h"
#include "tests/support/driver.h"

namespace hbmshim::test {
namespace {

// More than one step can free.
constexpr size_t kFewestBlocks = 5;
constexpr size_t kMostBlocks = 200;
constexpr size_t kMostBytes = 2 * kGiB;
constexpr size_t kMostImports = 6;
constexpr size_t kMostStale = 16;
constexpr size_t kMostWritten = 4;
constexpr unsigned kLongestRangeBit = 13;

}  // namespace

std::span<const Player::Kind> Player::kinds() {
  // Steps that involve the partner are rare, since each makes the card switch between processes.
  static constexpr Kind kKinds[] = {
      {"allocate", 150, &Player::allocate},
      {"allocate_pitched", 35, &Player::allocate_pitched},
      {"free", 115, &Player::free},
      {"free_async", 45, &Player::free_async},
      {"query_attribute", 150, &Player::query_attribute},
      {"query_range", 50, &Player::query_range},
      {"query_other", 50, &Player::query_other},
      {"set", 90, &Player::set},
      {"write", 60, &Player::write},
      {"copy", 50, &Player::copy},
      {"read", 140, &Player::read},
      {"capture", 45, &Player::capture},
      {"lend", 6, &Player::lend},
      {"borrow", 6, &Player::borrow},
      {"give_back", 5, &Player::give_back},
      {"open_stale", 3, &Player::open_stale},
      {"allocate_ordered", 60, &Player::allocate_ordered},
      {"free_ordered", 55, &Player::free_ordered},
      {"read_ordered", 35, &Player::read_ordered},
      {"query_ordered", 25, &Player::query_ordered},
      {"use_pool", 15, &Player::use_pool},
      {"replace_stream_or_pool", 5, &Player::replace_stream_or_pool},
  };
  return kKinds;
}

Player::Player(uint64_t seed) : random_(seed), pattern_(size_t{4} << kLongestRangeBit) {
  need(cuInit(0), "cuInit");
  need(cuDevicePrimaryCtxRetain(&context_, 0), "cuDevicePrimaryCtxRetain");
  need(cuCtxSetCurrent(context_), "cuCtxSetCurrent");
  for (CUstream* stream : {&streams_[0], &streams_[1], &capture_stream_}) {
    need(cuStreamCreate(stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  }
  for (uint8_t& byte : pattern_) byte = below(256);
  open_stream_ordered();
}

Player::Step Player::step() {
  text_.clear();
  refused_ = false;
  keep_within_bounds();

  unsigned total = 0;
  for (const Kind& kind : kinds()) total += kind.weight;
  size_t index = 0;
  for (size_t lot = below(total); lot >= kinds()[index].weight; ++index) lot -= kinds()[index].weight;
  (this->*kinds()[index].play)();
  need(cuCtxSetCurrent(context_), "cuCtxSetCurrent");
  return {index, refused_, text_};
}

void Player::finish() {
  need(cuCtxSynchronize(), "cuCtxSynchronize");
  while (!imports_.empty()) close_import(0);
  for (const Block& block : blocks_) need(cuMemFree(block.address), "cuMemFree");
  for (const OrderedBlock& block : ordered_) need(cuMemFree(block.address), "cuMemFree");
  if (!partner_.finish()) throw std::runtime_error("the partner process failed");
}

void Player::keep_within_bounds() {
  const auto bytes_of = [](const std::vector<Block>& blocks) {
    size_t bytes = 0;
    for (const Block& block : blocks) bytes += block.bytes;
    return bytes;
  };
  if (bytes_of(pending_) > kMostBytes / 8) {
    for (size_t stream = 0; stream < streams_.size(); ++stream) wait_for(stream);
  }
  if (imports_.size() > kMostImports) close_import(0);
  while (blocks_.size() > kMostBlocks || bytes_of(blocks_) + bytes_of(imports_) > kMostBytes) {
    const size_t index = any_own_index();
    need(cuMemFree(blocks_[index].address), "cuMemFree");
    forget_block(index, false);
  }
  while (blocks_.size() < kFewestBlocks) {
    CUdeviceptr address = 0;
    const size_t bytes = log_uniform(0, 20);
    need(cuMemAlloc(&address, bytes), "cuMemAlloc");
    add_block(address, bytes);
  }
}

// From 2^lowest_bit to just below 2^highest_bit.
size_t Player::log_uniform(unsigned lowest_bit, unsigned highest_bit) {
  const size_t power = size_t{1} << (lowest_bit + below(highest_bit - lowest_bit));
  return power + below(power);
}

size_t Player::any_size() {
  if (one_in(10)) {
    const size_t power = size_t{1} << (9 + below(17));
    return power - 1 + below(3);
  }
  if (one_in(50)) return log_uniform(25, 28);
  return one_in(5) ? log_uniform(20, 25) : log_uniform(0, 20);
}

// Overlapping blocks meet at their ends, and chunks at multiples of 2 MiB, so ranges favour both.
Player::Range Player::any_range(const Block& block) {
  const size_t bytes = std::min(block.bytes, log_uniform(0, kLongestRangeBit));
  const size_t last = block.bytes - bytes;
  const size_t anywhere = below(last + 1);
  const size_t border = anywhere / (2 * kMiB) * (2 * kMiB);
  const size_t offsets[] = {0, last, anywhere, border - std::min(border, bytes / 2)};
  return {offsets[below(std::size(offsets))], bytes};
}

// Young blocks are favoured: they lie where work on a freed block would do harm.
Player::Block& Player::any_block() {
  const bool import = !imports_.empty() && one_in(12);
  Block& block = import      ? imports_[below(imports_.size())]
                 : one_in(2) ? blocks_[blocks_.size() - 1 - below(std::min<size_t>(blocks_.size(), 3))]
                             : blocks_[below(blocks_.size())];
  note("block", block.number);
  return block;
}

size_t Player::any_own_index() {
  const size_t index = one_in(3) ? blocks_.size() - 1 : below(blocks_.size());
  note("block", blocks_[index].number);
  return index;
}

Player::Target Player::any_target() {
  if (one_in(4)) return {invalid_address(), 0};
  const Block& block = any_block();
  const size_t offset = one_in(2) ? 0 : below(block.bytes);
  note("offset", offset);
  return {block.address + offset, block.address};
}

// All kinds get the same answers, so one may stand in for another that happens to be valid.
CUdeviceptr Player::invalid_address() {
  note("invalid");
  CUdeviceptr address = kWildAddress;
  if (one_in(3)) {
    const Block& block = blocks_[below(blocks_.size())];
    // With any other size, the byte behind it may be the first of something that is not the player's.
    if (block.bytes % 512 != 0) address = block.address + block.bytes;
  } else if (!stale_.empty() && !one_in(8)) {
    address = stale_[below(stale_.size())];
  }
  const auto is_around = [&](const Block& block) { return address - block.address < block.bytes; };
  return overlaps_live_block(address, 1) || std::ranges::any_of(pending_, is_around) ? kWildAddress : address;
}

bool Player::overlaps_live_block(CUdeviceptr address, size_t bytes) const {
  const auto overlaps = [&](const auto& block) {
    return address < block.address + block.bytes && block.address < address + bytes;
  };
  return std::ranges::any_of(blocks_, overlaps) || std::ranges::any_of(imports_, overlaps) ||
         std::ranges::any_of(ordered_, overlaps) ||
         std::ranges::any_of(pools_, [&](const Pool& pool) { return pool.anchor - address < bytes; });
}

void Player::note_new_block(CUdeviceptr address, size_t bytes) {
  note("new", ++blocks_made_);
  note("misalignment", address % 512);
  if (overlaps_live_block(address, bytes)) throw std::runtime_error("two live blocks overlap");
}

void Player::add_block(CUdeviceptr address, size_t bytes, CUdeviceptr origin) {
  note_new_block(address, bytes);
  (origin != 0 ? imports_ : blocks_)
      .push_back({blocks_made_, address, bytes, below(streams_.size()), {}, origin, capturing_});
}

void Player::forget_block(size_t index, bool pending) {
  const Block block = blocks_[index];
  blocks_.erase(blocks_.begin() + static_cast<ptrdiff_t>(index));
  if (pending) return pending_.push_back(block);
  // During a capture the shim leaves allocations to the driver, which may give the address to the shim next.
  if (block.made_in_capture) return;
  stale_.push_back(block.address);
  if (stale_.size() > kMostStale) stale_.pop_front();
}

void Player::wait_for(size_t stream) {
  need(cuStreamSynchronize(streams_[stream]), "cuStreamSynchronize");
  std::erase_if(pending_, [&](const Block& block) { return block.stream == stream; });
}

void Player::mark_written(Block& block, Range range) {
  if (block.written.size() == kMostWritten) block.written.erase(block.written.begin());
  block.written.push_back(range);
}

void Player::need(CUresult result, const char* what) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(std::string(what) + " gave " + error_name(result));
}

bool Player::report(const char* call, CUresult result) {
  note(call, result);
  refused_ |= result != CUDA_SUCCESS;
  return result == CUDA_SUCCESS;
}

}  // namespace hbmshim::test
