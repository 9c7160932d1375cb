// Prints a hash of a result, for comparing runs with and without the shim.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "support/protocol.h"

namespace support {

template <typename T>
void digest(const std::string& name, const std::vector<T>& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  say("digest " + name + " " + std::to_string(std::hash<std::string_view>{}(bytes)));
}

template <typename T>
void digest_device(const std::string& name, const T* device, std::size_t count) {
  std::vector<T> values(count);
  CHECK(cudaMemcpy(values.data(), device, count * sizeof(T), cudaMemcpyDeviceToHost));
  digest(name, values);
}

}  // namespace support
