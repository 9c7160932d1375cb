#include "shim/api/card_size.h"

#include <algorithm>

#include "shim/config/visible_devices.h"
#include "shim/driver/process_watch.h"
#include "shim/quota/membership.h"

namespace hbmshim::api {

CUresult memory_info(Runtime& runtime, std::size_t* free, std::size_t* total, DriverCall call) {
  DeviceMemory* device = runtime.current_device();
  if (device == nullptr) return call();
  // The page that registering takes must not come out of the answer later.
  if (runtime.has_group()) runtime.current_context();
  device->reap();  // a small block's page is free only once all its blocks have been released
  device->quota().refresh();

  const auto read_free = [&](std::size_t& on_card) {
    HBMSHIM_TRY(call());
    if (free != nullptr) on_card = *free;
    return CUDA_SUCCESS;
  };
  pool::MemorySnapshot now;
  HBMSHIM_TRY(device->snapshot(now, read_free));
  if (total != nullptr) *total = std::min<std::uint64_t>(*total, now.allowance.limit);
  if (free != nullptr) *free = now.obtainable({.idle = true, .holes = true, .members_idle = true});
  return CUDA_SUCCESS;
}

CUresult total_memory(Runtime& runtime, std::size_t* total, CUdevice ordinal, DriverCall call) {
  HBMSHIM_TRY(call());
  if (const DeviceMemory* device = runtime.device(ordinal))
    *total = std::min<std::uint64_t>(*total, device->quota().allowance().limit);
  return CUDA_SUCCESS;
}

std::optional<CardMemory> limited_view(nvmlDevice_t handle, std::uint64_t card_bytes) {
  // Before cuInit the settings are read afresh, as a program may still change them.
  Runtime* runtime = Runtime::active();
  const config::Settings settings = runtime != nullptr ? runtime->settings() : config::load().settings;
  if (settings.disable || settings.group.empty()) return std::nullopt;
  if (runtime != nullptr) {
    for (const auto& device : runtime->devices()) device->publish_figures(0);
  }

  const auto [index, card_count, uuid] = driver::identify(handle);
  const std::uint64_t configured =
      quota::configured_limit(settings, config::visible_ordinal(index, uuid, card_count), uuid, card_bytes);
  CardMemory view{.total = configured};
  std::string why_not;
  const auto group =
      ledger::read_group(settings.runtime_dir, settings.group, why_not).value_or(ledger::GroupReport{});
  for (const ledger::CardReport& card : group.cards) {
    if (card.uuid != uuid) continue;
    view.total = settings.ceiling.empty() ? card.limit : std::min(card.limit, configured);
    for (const ledger::MemberReport& member : card.members) {
      view.used += saturating_sub(member.charge, member.figures.idle + member.figures.holes);
    }
  }
  if (view.total >= card_bytes) return std::nullopt;
  view.used = std::min(view.used, view.total);
  return view;
}

}  // namespace hbmshim::api
