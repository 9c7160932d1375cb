// Gives the calling thread's native stack a number, and records each stack and each module once.
#pragma once

#include <atomic>
#include <deque>
#include <set>
#include <span>
#include <unordered_map>

#include "shim/base/flat_index.h"
#include "tracer/record/journal.h"
#include "tracer/record/loaded_modules.h"
#include "tracer/record/pytorch_functions.h"
#include "tracer/record/unwinder.h"

namespace hbmshim::trace {

// Innermost first; each address is a NativeFrame's.
using PlacedFrames = std::vector<std::pair<Module, std::uint64_t>>;

// Thread-safe. Everything here calls the loader, so no lock of ours may be held.
class NativeStacks {
 public:
  static constexpr std::size_t kDeepest = 128;

  explicit NativeStacks(Journal& journal);

  [[nodiscard]] bool is_fast() const { return unwinder_.is_fast(); }

  // At most `depth` frames, without those of this library. `counts` must be fresh.
  Id capture(std::size_t depth, const LoaderCounts& counts);

  // The backward operation, or else the innermost function that is not the CUDA runtime's, and its module.
  std::string describe(Id stack);
  PlacedFrames innermost(Id stack);

  struct Known {
    std::vector<NativeFrame> innermost;
    Id caller = 0;                   // the innermost module that is not plumbing
    bool is_pytorchs_cache = false;  // that module is libc10_cuda
    bool is_for_workspace = false;
    const PyTorchFunction* backward = nullptr;  // the innermost operation
  };
  // These two do not call the loader, and what they give lasts.
  const Known& known(Id stack, const Journal::Lock& /*lock*/) const { return stacks_[stack - 1]; }
  std::string_view library_of(Id stack, const Journal::Lock& lock) const;

 private:
  struct KnownModule {
    LoadedModule loaded;
    Module record;
    std::uint64_t unloads;  // the count at which `record` was last seen to hold
    std::string library;
    std::vector<PyTorchFunction> functions;
  };

  void check_for_replaced_modules();
  NativeStack resolve(std::span<void* const> addresses, std::uint64_t unloads);
  Known introduce(const NativeStack& stack, const Journal::Lock& lock);
  Id module_id(const LoadedModule& module, std::uint64_t unloads);

  Journal& journal_;
  Unwinder unwinder_;
  LoadedModule self_;
  std::atomic<std::uint64_t> checked_loads_ = 0;

  // The journal's lock guards the rest.
  std::deque<KnownModule> modules_;
  FlatIndex by_addresses_;
  std::unordered_map<std::uint64_t, Id> by_frames_;
  std::deque<Known> stacks_;
  std::set<std::pair<Id, std::uint64_t>> named_frames_;
};

}  // namespace hbmshim::trace
