#include "shim/api/card_size.h"

#include <algorithm>

#include "shim/config/visible_devices.h"
#include "shim/runtime/membership.h"

namespace hbmshim::api {

CUresult memory_info(Runtime& runtime, std::size_t* free, std::size_t* total, DriverCall call) {
  Device* device = runtime.current_device();
  if (device == nullptr) return call();
  if (runtime::DeviceQuota* meter = device->meter()) {
    runtime.contexts().current();  // what meeting it costs must not come out of the answer later
    meter->refresh();
  }

  const auto answer = [&](std::uint64_t unused) {
    HBMSHIM_TRY(call());
    const auto allowance = device->allowance();
    if (total != nullptr) *total = std::min<std::uint64_t>(*total, allowance.limit);
    if (free == nullptr) return CUDA_SUCCESS;
    const std::uint64_t room = std::min<std::uint64_t>(*free, allowance.room / heap::kPage * heap::kPage);
    *free = saturating_sub(room + unused + allowance.others_idle, round_up(allowance.overdraft, heap::kPage));
    return CUDA_SUCCESS;
  };
  return device->pool() != nullptr ? device->pool()->with_unused_bytes(answer) : answer(0);
}

CUresult total_memory(Runtime& runtime, std::size_t* total, CUdevice ordinal, DriverCall call) {
  HBMSHIM_TRY(call());
  const Device* device = runtime.device(ordinal);
  if (device != nullptr && device->account() != nullptr) {
    *total = std::min<std::uint64_t>(*total, device->account()->allowance().limit);
  }
  return CUDA_SUCCESS;
}

std::optional<CardMemory> limited_view(nvmlDevice_t handle, std::uint64_t card_bytes) {
  // Before cuInit the settings are read afresh, as a program may still change them.
  Runtime* runtime = Runtime::active();
  const config::Settings settings = runtime != nullptr ? runtime->settings() : config::load().settings;
  if (settings.disable || settings.group.empty()) return std::nullopt;
  if (runtime != nullptr) {
    for (Device& device : runtime->devices()) device.publish_figures(0);
  }

  const auto [index, card_count, uuid] = driver::identify(handle);
  const std::uint64_t configured =
      runtime::configured_limit(settings, config::visible_ordinal(index, uuid, card_count), uuid, card_bytes);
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
