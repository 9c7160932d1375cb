// The contents of what is swapped: how they get to the host, and back.
#pragma once

#include "shim/swap/digester.h"
#include "shim/swap/link.h"
#include "shim/swap/sources.h"

namespace hbmshim::swap {

// For one thread at a time, which has a Gate::Exemption. But for prepare(), the process must be away.
class Cargo {
 public:
  Cargo(std::uint64_t kept_bytes, std::size_t devices) : store_(kept_bytes), holds_(devices) {}

  struct Figures {
    std::uint64_t copied = 0;
    std::uint64_t not_copied = 0;
  };
  // Is told the bytes done, and in all. A departure ends if it says no.
  using Progress = FunctionRef<bool(std::uint64_t, std::uint64_t)>;

  // What needs the loader. The Gate must be open.
  void prepare(memory::DeviceMemory& device);

  // Copies the first `count` parcels to the host, which changes nothing on the card. The rest tell what is
  // worth keeping there. Returns the obstacle, if any.
  std::string pack(memory::DeviceMemory& device, const Parcel::List& parcels, std::size_t count,
                   Progress progress, Figures& figures);
  // For one that stays, or is back.
  void drop(const Parcel& parcel);

  // Restores what is swapped: `for_card` bytes there, and the rest on the host. After a failure each parcel
  // is either back and whole, or still swapped.
  CUresult unpack(memory::DeviceMemory& device, const Parcel::List& parcels, std::uint64_t for_card,
                  quota::Charge& charge, Progress progress, Figures& figures);

  // Runs `work` in a context of the device. If the program has ended its last, one is made and kept until
  // all_back(). The argument is null then.
  CUresult in_context(memory::DeviceMemory& device, FunctionRef<CUresult(work::Context*)> work);

  // Makes the next return quicker. Returns whether there is more to do.
  bool lock_some(memory::DeviceMemory& device);
  // Before the Gate opens, and after.
  void all_back();
  void trim() { store_.trim(false); }

 private:
  static constexpr HostStore::Frame kZeros = ~HostStore::Frame{0};

  struct Hold {
    Digester digester;
    bool has_own_context = false;  // a reference to the primary one
  };
  struct Packing;

  CUresult survey(memory::DeviceMemory& device, work::Context* context, const Parcel::List& parcels,
                  std::size_t count, Packing& packing);
  bool assign_frames(CUdevice device, Packing& packing);
  CUresult copy_out(Packing& packing, Progress progress);
  void let_go_of_context(CUdevice device);
  void put(std::uint64_t page, HostStore::Frame frame);

  HostStore store_;
  Link link_;
  std::vector<Hold> holds_;                          // by device
  std::map<std::uint64_t, HostStore::Frame> pages_;  // by Parcel's numbers
};

}  // namespace hbmshim::swap
