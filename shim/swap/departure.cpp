#include "shim/swap/departure.h"

#include "shim/base/background.h"
#include "shim/pool/swapping.h"

namespace hbmshim::swap {

using memory::DeviceMemory;

Departure::Departure(Journey& journey, Clock::duration timeout) : journey_(journey) {
  try {
    hold(timeout);
  } catch (const std::exception& error) {
    obstacle_ = error.what();
  }
}

void Departure::hold(Clock::duration timeout) {
  if (!driver::Gate::is_away()) {
    obstacle_ = journey_.devices.front()->mover().standing_obstacle();
    if (!obstacle_.empty()) return;
    for (DeviceMemory* device : journey_.devices) {
      journey_.cargo.prepare(*device);
      device->streams().give_up_reserves();
    }
    journey_.shared.keepers.close();
    keeps_keepers_out_ = true;
    if (!journey_.shared.keepers.drain(timeouts::kOwnThreads)) {
      obstacle_ = "a driver call did not return in time";
      may_pass_ = true;
      return;
    }
    for (DeviceMemory* device : journey_.devices) {
      device->reap();
      journey_.overdrafts[device->ordinal()] = device->quota().allowance().overdraft;
    }
    journey_.called_at = Clock::time_point{};
    journey_.is_to_end = false;
  }
  standstill_.emplace(journey_.devices, driver::Gate::is_away() ? timeouts::kOwnThreads.timeout : timeout);
  obstacle_ = standstill_->obstacle();
  may_pass_ = standstill_->may_pass();
  if (!obstacle_.empty()) return standstill_.reset();
  const bool was_away = driver::Gate::is_away();
  standstill_->stay_away(journey_.wait_while_away);
  watch_signals(journey_.on_signal);
  if (!was_away) {
    for (DeviceMemory* device : seated(journey_.devices)) device->presence().neighbours().dismiss_waiter();
  }
  keeps_keepers_out_ = false;  // Journey::end lets them in
}

Departure::~Departure() {
  for (const Load& load : loads_) {
    for (const auto& parcel : load.parcels) journey_.cargo.drop(*parcel);
  }
  loads_.clear();
  standstill_.reset();
  if (keeps_keepers_out_) journey_.shared.keepers.open();
  if (driver::Gate::is_away() && journey_.shared.standing.residence() == meeting::Residence::kOnCard)
    journey_.end();
}

bool Departure::pack_all(FunctionRef<bool()> goes_on) {
  return std::ranges::all_of(seated(journey_.devices), [&](DeviceMemory* device) {
    return pack(*device, pool::Pool::kEverything, pool::Pool::kEverything, goes_on);
  });
}

bool Departure::pack(DeviceMemory& device, std::uint64_t bytes) {
  const std::uint64_t most =
      saturating_sub(journey_.shared.settings.swap, journey_.shared.standing.swapped());
  if (!pack(device, bytes, most, [] { return true; })) return false;
  if (loads_.back().parcels.empty()) obstacle_ = "HBMSHIM_SWAP has no room for any more that can move";
  return obstacle_.empty();
}

bool Departure::pack(DeviceMemory& device, std::uint64_t wanted, std::uint64_t most,
                     FunctionRef<bool()> goes_on) {
  may_pass_ = false;
  for (pool::Pool* pool : standstill_->pools_of(device))
    wanted = std::max<std::uint64_t>(saturating_sub(wanted, pool::Swapping(*pool).give_back_idle()), 1);

  Load& load = loads_.emplace_back(Load{&device, parcels_at(pool::Place::kCard, device, *standstill_)});
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  for (std::size_t i = 0; i < load.parcels.size() && bytes < wanted; ++i) {
    if (load.parcels[i]->bytes() > most - bytes) continue;
    bytes += load.parcels[i]->bytes();
    std::swap(load.parcels[count++], load.parcels[i]);
  }
  const auto progress = [&](std::uint64_t done, std::uint64_t total) {
    journey_.log.progress(done, total);
    return !process_is_exiting() && goes_on();
  };
  obstacle_ = journey_.cargo.pack(device, load.parcels, count, progress, load.figures);
  load.parcels.resize(count);
  return obstacle_.empty();
}

void Departure::leave(meeting::Residence residence) {
  journey_.shared.standing.set_residence(residence);
  // From here on, the destructor must not drop contents that may be the only ones.
  const std::vector<Load> loads = std::exchange(loads_, {});
  std::string obstacle;
  for (const Load& load : loads) {
    {
      quota::Charge charge = load.device->quota().charge(0);
      for (const auto& parcel : load.parcels) {
        const CUresult result = parcel->vacate(charge);
        if (result == CUDA_SUCCESS) continue;
        journey_.cargo.drop(*parcel);
        obstacle =
            std::string("some memory has stayed, as unmapping it failed with ") + driver::error_name(result);
      }
    }
    load.device->count_pins();
    journey_.log.left(*load.device, load.figures, Clock::now() - start_);
  }
  journey_.log.publish([&](meeting::SwapRecord& record) {
    record.set_obstacle(obstacle);
    record.moved = record.to_move = 0;
  });
}

}  // namespace hbmshim::swap
