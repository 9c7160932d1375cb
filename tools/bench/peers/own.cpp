// peer_own: hbmshim's allocator alone, without the runtime, the hooks or a barrier. A block is
// reused at once, which is safe only on an idle GPU.
#include "peers/peer.h"
#include "shim/driver/api.h"
#include "shim/pool/pool.h"
#include "support/protocol.h"

namespace peers {
namespace {

namespace driver = hbmshim::driver;
namespace pool = hbmshim::pool;

std::unique_ptr<pool::Pool> open_pool(std::size_t ahead) {
  using Setting = hbmshim::config::PoolSetting;
  driver::resolve_api(driver::library(driver::Library::kCuda, driver::Load::kLoad));
  std::size_t card_bytes = 0;
  CHECK(driver::cuDeviceTotalMem_v2(&card_bytes, 0));
  const Setting setting{.kind = ahead > 0 ? Setting::Kind::kAuto : Setting::Kind::kGrow};
  std::string why_not;
  auto backing = pool::Backing::reserve(0, pool::geometry_for(setting, card_bytes), why_not);
  if (backing == nullptr) support::fail(why_not);
  static hbmshim::quota::DeviceQuota no_quota;
  return std::make_unique<pool::Pool>(std::move(backing), no_quota, pool::Pool::Options{card_bytes});
}

class Own : public Peer {
 public:
  // Without room for the thread caches, each miss would empty them all. The card is shared, hence the bound.
  explicit Own(std::size_t ahead) : pool_(open_pool(ahead)) {
    if (ahead > 0) Own::free(Own::allocate(std::min(ahead, 2 * hbmshim::kGiB), nullptr), 0, nullptr);
  }
  ~Own() override { pool_->give_back(pool::Pool::kEverything); }

  void* allocate(std::size_t bytes, CUstream) override {
    CUdeviceptr address = pool_->allocate(bytes, this);
    if (address == 0) address = pool_->map_and_allocate(bytes, this);
    CHECK(address != 0);
    return reinterpret_cast<void*>(address);
  }
  void free(void* address, std::size_t, CUstream) override {
    const auto block = pool_->retire(reinterpret_cast<CUdeviceptr>(address));
    CHECK(block.has_value());
    pool_->release(*block);
  }

 private:
  const std::unique_ptr<pool::Pool> pool_;
};

}  // namespace
}  // namespace peers

int main() {
  support::pause_at("ready");
  peers::run(peers::make<peers::Own>);
}
