// Makes the bytes of a trace, record by record.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "tracer/format/encoding.h"
#include "tracer/format/header.h"
#include "tracer/format/records.h"
#include "tracer/format/tensors.h"
#include "tracer/format/thinned.h"

namespace hbmshim::test {

class TraceBuilder {
 public:
  explicit TraceBuilder(const trace::Process& process = {.host = "node", .pid = 100, .command = {"app"}}) {
    add(process);
    add(trace::Device{0, "GPU-0", "Test card", std::uint64_t{16} << 30});
    add(trace::Thread{process.pid, "main"});
  }

  // Lets time pass before the next record.
  TraceBuilder& wait(std::uint64_t ns) {
    elapsed_ns_ += ns;
    return *this;
  }

  // Returns the record's number among those of its tag, which is its id.
  template <typename Record>
  trace::Id add(const Record& record) {
    const std::size_t start = records_.size();
    records_.resize(start + trace::encoded_bound(record));
    const char* end = trace::encode(records_.data() + start, std::exchange(elapsed_ns_, 0), record);
    records_.resize(static_cast<std::size_t>(end - records_.data()));
    return ++counts_[Record::kTag];
  }

  // A call on the first thread from these Python frames, innermost first.
  trace::Origin python(const std::vector<trace::PythonFrame>& frames) {
    trace::PythonStack stack;
    for (const trace::PythonFrame& frame : frames) stack.frames.push_back(add(frame));
    return {.thread = 1, .python = add(stack)};
  }

  // A call from one line of train.py.
  trace::Origin line(std::uint32_t number, const std::string& function = "step") {
    return python({{"/app/train.py", function, number}});
  }

  // Returns the allocation's id. Blocks lie one after another, rounded to 512 bytes.
  trace::Id allocate(const trace::Origin& origin, std::uint64_t bytes,
                     trace::Route route = trace::Route::kPool, std::int32_t device = 0) {
    const std::uint64_t taken = (bytes + 511) / 512 * 512;
    const std::uint64_t address = std::exchange(next_address_, next_address_ + taken);
    return add(trace::Allocation{origin, route, device, address, bytes, taken, 0});
  }

  void free(trace::Id allocation, trace::FreeCause cause = trace::FreeCause::kCall) {
    add(trace::Free{1, counts_[trace::Allocation::kTag] - allocation, cause});
  }

  // Returns the tensor's id.
  trace::Id tensor(const trace::Origin& origin, std::uint64_t bytes, trace::TensorKind kind = {}) {
    return add(trace::Tensor{origin, 0, bytes, kind});
  }
  void free_tensor(trace::Id tensor) { add(trace::TensorFree{counts_[trace::Tensor::kTag] - tensor}); }
  void relabel(trace::Id tensor, trace::TensorKind kind) {
    add(trace::Relabel{counts_[trace::Tensor::kTag] - tensor, kind});
  }

  // A call from a library that this machine does not have.
  trace::Origin from_library(const std::string& path, trace::Origin origin = {.thread = 1}) {
    origin.native = add(trace::NativeStack{{{add(trace::Module{path, "id"}), 0x100}}});
    return origin;
  }

  [[nodiscard]] std::string bytes(trace::Ending ending = trace::Ending::kExited) const {
    return file_of(records_, ending);
  }

  // Puts a valid header before any bytes.
  static std::string file_of(const std::string& records, trace::Ending ending = trace::Ending::kExited) {
    trace::Checksum checksum;
    checksum.add(records);
    const trace::Header header{
        .ending = ending,
        .commit = trace::Commit{sizeof(trace::Header) + records.size(), checksum.value()}.word()};
    std::string file(sizeof header, '\0');
    std::memcpy(file.data(), &header, sizeof header);
    return file + records;
  }

  static constexpr std::uint64_t kFirstAddress = 0x7f00'0000'0000;

 private:
  std::string records_;
  std::vector<trace::Id> counts_ = std::vector<trace::Id>(256);
  std::uint64_t elapsed_ns_ = 0;
  std::uint64_t next_address_ = kFirstAddress;
};

}  // namespace hbmshim::test
