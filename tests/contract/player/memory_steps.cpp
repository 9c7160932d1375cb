// The steps that allocate, free, ask about, write and read blocks.
#include <algorithm>

#include "tests/contract/common/answers.h"
#include "tests/contract/player/player.h"

namespace hbmshim::test {
namespace {

constexpr CUmemLocation kDevice{CU_MEM_LOCATION_TYPE_DEVICE, 0};

}  // namespace

std::string Player::without_addresses(int attribute, uint64_t value, CUdeviceptr address, CUdeviceptr base,
                                      CUcontext context) {
  if (value == kUntouched) return "untouched";
  if (value == 0) return "0";
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return value == reinterpret_cast<uint64_t>(context) ? "own" : "foreign";
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return value == address ? "itself" : "elsewhere";
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return value == base ? "base" : "elsewhere";
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return "id";
    // Which mapping holds a block is a matter of placement.
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return address - ask(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, address).value <
                     ask(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, address).value
                 ? "around"
                 : "elsewhere";
    default:
      return std::to_string(value);
  }
}

// The caller of a step makes the context current again.
void Player::maybe_leave_context() {
  if (capturing_ || !one_in(20)) return;
  note("no_context");
  need(cuCtxSetCurrent(nullptr), "cuCtxSetCurrent");
}

void Player::allocate() {
  constexpr size_t kImpossible[] = {0, SIZE_MAX, SIZE_MAX - 511, size_t{1} << 46};
  const size_t bytes = one_in(25) ? kImpossible[below(std::size(kImpossible))] : any_size();
  note("bytes", bytes);
  maybe_leave_context();
  CUdeviceptr address = 0;
  if (report("alloc", cuMemAlloc(one_in(100) ? nullptr : &address, bytes))) add_block(address, bytes);
}

void Player::allocate_pitched() {
  const size_t width = one_in(20) ? below(2) * SIZE_MAX : log_uniform(0, 14);
  const size_t height = one_in(20) ? below(2) << 60 : log_uniform(0, 10);
  const auto element = static_cast<unsigned>(one_in(15) ? below(33) : size_t{4} << below(3));
  note("width", width);
  note("height", height);
  note("element", element);
  CUdeviceptr address = 0;
  size_t pitch = 0;
  if (report("alloc", cuMemAllocPitch(&address, &pitch, width, height, element)))
    add_block(address, pitch * height);
  note("pitch", pitch);
}

void Player::free() {
  maybe_leave_context();
  if (one_in(30)) {
    report("free_null", cuMemFree(0));
  } else if (one_in(15)) {
    report("free", cuMemFree(invalid_address()));
  } else if (one_in(15)) {
    const Block& block = any_block();
    // An import cannot be freed at any address.
    const size_t offset = block.origin != 0 ? 0 : below(block.bytes);
    if (offset != 0 || block.origin != 0) report("free_wrong", cuMemFree(block.address + offset));
  } else {
    const size_t index = any_own_index();
    const CUdeviceptr address = blocks_[index].address;
    if (!report("free", cuMemFree(address))) return;
    forget_block(index, false);
    if (!capturing_ && one_in(15)) report("again", cuMemFree(address));
  }
}

void Player::free_async() {
  const size_t index = any_own_index();
  const Block& block = blocks_[index];
  const size_t offset = one_in(10) ? below(block.bytes) : 0;
  note("offset", offset);
  if (report("free_async", cuMemFreeAsync(block.address + offset, streams_[block.stream])))
    forget_block(index, true);
}

void Player::query_attribute() {
  const Target target = any_target();
  const auto attribute = static_cast<int>(below(kLastAttribute + 2));
  const Call call = one_in(2) ? Call::kSingle : Call::kPlural;
  note("attribute", attribute);
  maybe_leave_context();
  const Answer answer = ask(attribute, target.address, call);
  report(call == Call::kSingle ? "single" : "plural", answer.result);
  note(without_addresses(attribute, answer.value, target.address, target.base, context_));
}

void Player::query_range() {
  const Target target = any_target();
  maybe_leave_context();
  CUdeviceptr base = 1;
  size_t bytes = 1;
  report("range", cuMemGetAddressRange(&base, &bytes, target.address));
  note(base == 0 ? "0" : base == target.base ? "base" : "elsewhere");
  note("bytes", bytes);
}

void Player::query_other() {
  const CUdeviceptr address = any_target().address;
  maybe_leave_context();
  const unsigned on = 1;
  unsigned long long access = 0;
  CUmemGenericAllocationHandle physical = 0;
  CUipcMemHandle handle{};
  size_t free = 0;
  size_t total = 0;
  switch (below(5)) {
    case 0:
      report("sync_memops", cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address));
      break;
    case 1:
      report("get_access", cuMemGetAccess(&access, &kDevice, address));
      note("access", access);
      break;
    case 2:
      report("retain", cuMemRetainAllocationHandle(&physical, reinterpret_cast<void*>(address)));
      break;
    case 3:
      report("export", cuIpcGetMemHandle(&handle, address));
      break;
    default:
      report("info", cuMemGetInfo(&free, &total));
      note("total", total);
      note(free <= total ? "plausible" : "implausible");
  }
}

void Player::set() {
  Block& block = any_block();
  Range range = any_range(block);
  CUstream stream = streams_[block.stream];
  const auto value = static_cast<uint32_t>(random_());
  const CUdeviceptr to = block.address + range.offset;
  const size_t pitch = (range.bytes + 511) / 512 * 512 << below(12);
  const size_t rows = std::min<size_t>(8, (block.bytes - range.offset) / pitch);
  bool done = false;
  if (range.bytes >= 4 && one_in(3)) {
    // Refused unless the offset happens to be a multiple of 4.
    range.bytes -= range.bytes % 4;
    done = report("set32", cuMemsetD32Async(to, value, range.bytes / 4, stream));
  } else if (rows > 0 && one_in(2)) {
    done = report("set2d", cuMemsetD2D8Async(to, pitch, value % 256, range.bytes, rows, stream));
    range.offset += (rows - 1) * pitch;
  } else {
    done = report("set8", cuMemsetD8Async(to, value % 256, range.bytes, stream));
  }
  if (done) mark_written(block, range);
}

void Player::write() {
  Block& block = any_block();
  const Range range = any_range(block);
  const uint8_t* from = &pattern_[below(pattern_.size() - range.bytes)];
  const CUdeviceptr to = one_in(30) ? 0 : block.address + range.offset;
  if (report("write", cuMemcpyHtoDAsync(to, from, range.bytes, streams_[block.stream])))
    mark_written(block, range);
}

void Player::copy() {
  const Block& from = any_block();
  Block& to = any_block();
  if (&from == &to || from.written.empty()) return;
  const Range source = from.written[below(from.written.size())];
  Range target = any_range(to);
  target.bytes = std::min(target.bytes, source.bytes);
  const CUdeviceptr address = one_in(20) ? 0 : to.address + target.offset;

  if (from.stream != to.stream) wait_for(from.stream);
  if (report("copy",
             cuMemcpyDtoDAsync(address, from.address + source.offset, target.bytes, streams_[to.stream]))) {
    mark_written(to, target);
  }
  if (from.stream != to.stream) wait_for(to.stream);
}

void Player::read() {
  const Block& block = any_block();
  if (block.written.empty()) return;
  const Range range = block.written[below(block.written.size())];
  std::vector<uint8_t> bytes(range.bytes);
  const CUdeviceptr from = one_in(30) ? 0 : block.address + range.offset;
  report("read", cuMemcpyDtoHAsync(bytes.data(), from, bytes.size(), streams_[block.stream]));
  wait_for(block.stream);
  note("checksum", checksum(bytes));
}

}  // namespace hbmshim::test
