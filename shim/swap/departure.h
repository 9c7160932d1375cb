// Takes a process off its cards, in three steps. Until the last, it can be called off without a trace.
#pragma once

#include "shim/swap/journey.h"

namespace hbmshim::swap {

class Departure {
 public:
  // Holds the program's GPU calls, and waits up to `timeout` for its work.
  Departure(Journey& journey, Clock::duration timeout);
  Departure(const Departure&) = delete;
  Departure& operator=(const Departure&) = delete;
  ~Departure();

  // Empty while all is well.
  const std::string& obstacle() const { return obstacle_; }
  // Whether that was the program's work, which may be over at another try.
  bool may_pass() const { return may_pass_; }
  // Tells of the obstacle.
  void give_up() const { journey_.log.stayed(obstacle_, Clock::now() - start_); }

  // Copies all that can move to the host. `goes_on` is asked now and then.
  bool pack_all(FunctionRef<bool()> goes_on);
  // The same for `bytes` of one device, within HBMSHIM_SWAP.
  bool pack(memory::DeviceMemory& device, std::uint64_t bytes);
  // Gives the driver what has been packed.
  void leave(meeting::Residence residence);

 private:
  struct Load {
    memory::DeviceMemory* device;
    Parcel::List parcels;
    Cargo::Figures figures;
  };

  void hold(Clock::duration timeout);
  bool pack(memory::DeviceMemory& device, std::uint64_t wanted, std::uint64_t most,
            FunctionRef<bool()> goes_on);

  Journey& journey_;
  const Clock::time_point start_ = Clock::now();
  bool keeps_keepers_out_ = false;
  std::optional<memory::Standstill> standstill_;
  std::vector<Load> loads_;
  std::string obstacle_;
  bool may_pass_ = false;
};

}  // namespace hbmshim::swap
