#include "tests/contract/common/partner.h"

#include <array>
#include <bit>
#include <cstring>
#include <iostream>
#include <string>
#include <vector>

namespace hbmshim::test {
namespace {

constexpr ChildProcess::Timeout kPatience{15'000};

// Two letters for each byte, so that a message is one line.
template <typename Message>
std::string encode(const Message& message) {
  std::array<uint8_t, sizeof message> bytes{};
  std::memcpy(bytes.data(), &message, sizeof message);
  std::string line;
  for (const uint8_t byte : bytes)
    line += {static_cast<char>('a' + byte / 16), static_cast<char>('a' + byte % 16)};
  return line;
}

template <typename Message>
Message decode(const std::string& line) {
  std::array<uint8_t, sizeof(Message)> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = (line.at(2 * i) - 'a') * 16 + (line.at(2 * i + 1) - 'a');
  return std::bit_cast<Message>(bytes);
}

}  // namespace

uint64_t checksum(std::span<const uint8_t> bytes) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

Partner::Partner(const std::vector<std::string>& changes)
    : process_({this_program(), std::string(kArgument)}, changes) {}

bool Partner::finish() {
  process_.close_input();
  return !lost_ && process_.wait(kPatience) == 0;
}

Partner::Reply Partner::call(const Request& request) {
  if (!lost_) {
    if (const auto line = process_.ask(encode(request), kPatience)) return decode<Reply>(*line);
  }
  lost_ = true;
  return {};
}

CUresult Partner::perform(const Request& request, Reply& reply) {
  switch (request.operation) {
    case Operation::kOffer:
      if (const CUresult error = cuMemAlloc(&reply.address, request.bytes)) return error;
      return cuIpcGetMemHandle(&reply.handle, reply.address);
    case Operation::kOpen:
      return cuIpcOpenMemHandle(&reply.address, request.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    case Operation::kRead: {
      std::vector<uint8_t> bytes(request.bytes);
      const CUresult result = cuMemcpyDtoH(bytes.data(), request.address, bytes.size());
      reply.checksum = checksum(bytes);
      return result;
    }
    case Operation::kFill:
      if (const CUresult error = cuMemsetD8(request.address, request.value, request.bytes)) return error;
      return cuCtxSynchronize();
    case Operation::kClose:
      return cuIpcCloseMemHandle(request.address);
    case Operation::kFree:
      return cuMemFree(request.address);
  }
  return CUDA_ERROR_UNKNOWN;
}

int Partner::serve() {
  CUcontext context = nullptr;
  if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS ||
      cuCtxSetCurrent(context) != CUDA_SUCCESS) {
    std::cerr << "the partner process cannot use device 0\n";
    return 1;
  }
  for (std::string line; std::getline(std::cin, line);) {
    Reply reply;
    reply.result = perform(decode<Request>(line), reply);
    std::cout << encode(reply) << std::endl;
  }
  return 0;
}

}  // namespace hbmshim::test
