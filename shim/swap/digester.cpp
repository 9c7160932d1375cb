#include "shim/swap/digester.h"

#include <sys/random.h>

#include "shim/base/log.h"
#include "shim/base/scope_exit.h"
#include "shim/pool/replacement.h"

namespace hbmshim::swap {
namespace {

constexpr std::size_t kPagesAtOnce = 16384;
constexpr std::size_t kPagesAt = round_up(kKeyWords * sizeof(std::uint32_t), 256);
constexpr std::size_t kDigestsAt = kPagesAt + kPagesAtOnce * sizeof(CUdeviceptr);
constexpr std::size_t kWorkspaceBytes = round_up(kDigestsAt + kPagesAtOnce * sizeof(Digest), heap::kPage);

static_assert(kPageWords * sizeof(std::uint32_t) == heap::kPage);

// One for all cards, since they share the HostStore. Empty if the kernel gives no random numbers.
const std::vector<char>& key() {
  static const auto& made = *new std::vector<char>([] {
    std::vector<char> bytes(kKeyWords * sizeof(std::uint32_t));
    for (std::size_t done = 0; done < bytes.size();) {
      const ssize_t got = getrandom(&bytes[done], bytes.size() - done, 0);
      if (got < 0 && errno != EINTR) return std::vector<char>();
      done += std::max<ssize_t>(got, 0);
    }
    return bytes;
  }());
  return made;
}

CUresult link_kernel(std::vector<char>& image) {
  CUlinkState state = nullptr;
  HBMSHIM_TRY(driver::cuLinkCreate_v2(0, nullptr, nullptr, &state));
  const ScopeExit destroy([&] { driver::cuLinkDestroy(state); });
  std::string source = kDigestPtx;
  HBMSHIM_TRY(driver::cuLinkAddData_v2(state, CU_JIT_INPUT_PTX, source.data(), source.size() + 1, "hbmshim",
                                       0, nullptr, nullptr));
  void* linked = nullptr;
  std::size_t bytes = 0;
  HBMSHIM_TRY(driver::cuLinkComplete(state, &linked, &bytes));
  image.assign(static_cast<const char*>(linked), static_cast<const char*>(linked) + bytes);
  return CUDA_SUCCESS;
}

}  // namespace

void Digester::compile() {
  if (!image_.empty() || key().empty()) return;
  static constinit log::Sparingly message;
  if (const CUresult result = link_kernel(image_); result != CUDA_SUCCESS && message.is_due())
    log::warn("swap copies unchanged pages too, as compiling its kernel failed with %s",
              driver::error_name(result));
}

bool Digester::load(const work::Context& context, quota::DeviceQuota& quota) {
  if (std::exchange(context_, &context) != &context) {
    module_ = nullptr;
    kernel_ = nullptr;
    workspace_ = 0;
  }
  if (image_.empty()) return false;
  if (workspace_ == 0)
    quota.add_overhead(kWorkspaceBytes, [&] { return driver::cuMemAlloc_v2(&workspace_, kWorkspaceBytes); });
  return workspace_ != 0 && put_on_card() == CUDA_SUCCESS;
}

CUresult Digester::put_on_card() {
  if (module_ == nullptr) HBMSHIM_TRY(driver::cuModuleLoadData(&module_, image_.data()));
  if (kernel_ == nullptr) HBMSHIM_TRY(driver::cuModuleGetFunction(&kernel_, module_, kDigestKernel));
  // Each time, so that a stray write of the program's cannot weaken it.
  return pool::finish_copies(
      driver::cuMemcpyHtoDAsync_v2(workspace_, key().data(), key().size(), CU_STREAM_LEGACY));
}

CUresult Digester::digest(std::span<const CUdeviceptr> pages, std::span<Digest> digests) const {
  CUdeviceptr key_on_card = workspace_;
  CUdeviceptr pages_on_card = workspace_ + kPagesAt;
  CUdeviceptr digests_on_card = workspace_ + kDigestsAt;
  std::array<void*, 3> arguments = {&pages_on_card, &key_on_card, &digests_on_card};
  const auto begin = [&](std::size_t first, std::size_t count) {
    HBMSHIM_TRY(driver::cuMemcpyHtoDAsync_v2(pages_on_card, &pages[first], count * sizeof(CUdeviceptr),
                                             CU_STREAM_LEGACY));
    HBMSHIM_TRY(driver::cuMemsetD8Async(digests_on_card, 0, count * sizeof(Digest), CU_STREAM_LEGACY));
    HBMSHIM_TRY(driver::cuLaunchKernel(kernel_, count, 1, 1, kDigestThreads, 1, 1, 0, CU_STREAM_LEGACY,
                                       arguments.data(), nullptr));
    return driver::cuMemcpyDtoHAsync_v2(&digests[first], digests_on_card, count * sizeof(Digest),
                                        CU_STREAM_LEGACY);
  };
  for (std::size_t first = 0; first < pages.size(); first += kPagesAtOnce)
    HBMSHIM_TRY(pool::finish_copies(begin(first, std::min(kPagesAtOnce, pages.size() - first))));
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::swap
