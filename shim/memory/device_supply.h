// The Supply of a real device.
#pragma once

#include "shim/base/interrupt.h"
#include "shim/meeting/request.h"
#include "shim/memory/device_memory.h"
#include "shim/memory/free_wait.h"
#include "shim/memory/swap_wait.h"

namespace hbmshim::memory {

// Lasts for one request.
class DeviceSupply final : public Supply {
 public:
  DeviceSupply(DeviceMemory& device, const Request& request, DriverAttempt driver)
      : device_(device), request_(request), driver_(driver) {}

  // For the end of the request. It logs why holes were of no help to one that has failed.
  Grant grant(const Status& status) const;

  Status attempt(Margin margin) override;
  bool take_mapped() override;
  bool take_mapped_spill() override;
  bool spill() override;

  std::uint64_t capacity() override;
  std::optional<pool::MemorySnapshot> snapshot() override;
  void refresh_quota() override { device_.quota().refresh(); }
  std::uint64_t give_back(std::uint64_t bytes) override;
  bool trim_driver_pools() override { return device_.quota().trim_driver_pools(); }
  std::uint64_t split(std::uint64_t bytes, Urgency urgency) override;

  bool ask_neighbours(Shortage::Of of, meeting::Offer offer) override;
  bool have_all_answered() override { return !question_ || question_->is_answered(); }
  void stop_asking(bool in_vain) override;

  bool await_swap(const Shortage& shortage, Margin margin) override;
  void stop_awaiting_swap(bool is_served) override;

  Room room() override;
  void begin_wait(const Shortage& shortage, Clock::duration longest) override;
  bool pause(Clock::duration duration) override;
  void end_wait() override;

  void reap() override { device_.reap(); }
  std::size_t count_deferred_frees() override { return free_wait_.count(); }
  std::size_t deferred_frees_left() override { return free_wait_.left(); }
  bool has_backlog() override;
  void note_stall() override { request_.owner->deferred_frees().note_stall(); }

 private:
  std::uint64_t bytes_in_pool() const;
  void* owner_in_pool() const;
  bool took(Grant::Source source, CUdeviceptr address);
  Status attempt_once(Margin margin);
  bool waits_for_pool();
  bool is_for_handle() const { return request_.on_host != nullptr; }
  bool spill_handle();
  bool spill_block();
  std::string spill_shortage();

  DeviceMemory& device_;
  const Request request_;
  const DriverAttempt driver_;

  Grant::Source source_ = Grant::Source::kDriver;
  CUdeviceptr address_ = 0;
  std::optional<meeting::Request> question_;
  std::optional<SwapWait> swap_wait_;
  std::optional<bool> waits_for_pool_;
  std::optional<Interrupt> interrupt_;
  std::uint64_t waits_for_ = 0;
  std::optional<driver::ProcessWatch> watch_;  // for a wait without a context
  FreeWait free_wait_{device_, *this, request_};
  Mover::Yield last_split_;
};

}  // namespace hbmshim::memory
