#include "tracer/record/native_stacks.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "shim/base/hash.h"
#include "shim/config/printable.h"
#include "tracer/format/tensors.h"
#include "tracer/holdings/libraries.h"
#include "tracer/record/symbol_table.h"

namespace hbmshim::trace {
namespace {

#ifdef __OPTIMIZE__
constexpr std::size_t kMostOwnFrames = 8;
#else
constexpr std::size_t kMostOwnFrames = 16;
#endif
constexpr std::size_t kDescribedFrames = 12;

std::uint64_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

// The runtime is mostly linked into the program, where only its names tell it apart.
bool is_runtime_function(std::string_view name) {
  for (const std::string_view prefix : {"cudaError ", "cudaError_t "}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());  // a template's result
  }
  const bool is_api = name.size() > 4 && name.starts_with("cuda") && name[4] >= 'A' && name[4] <= 'Z';
  return is_api || name.starts_with("__cudart") || name.starts_with("libcudart_static_");
}

std::string hexadecimal(std::uint64_t number) {
  std::array<char, 16> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr);
}

}  // namespace

NativeStacks::NativeStacks(Journal& journal) : journal_(journal) {
  for (LoadedModule& module : loaded_modules()) {
    if (module.contains(reinterpret_cast<std::uintptr_t>(&number_of))) self_ = std::move(module);
  }
}

Id NativeStacks::capture(std::size_t depth, const LoaderCounts& counts) {
  if (counts.unloads > 0 && counts.loads != checked_loads_) {
    check_for_replaced_modules();
    checked_loads_ = counts.loads;
  }

  std::array<void*, kDeepest + kMostOwnFrames> buffer;  // NOLINT: clearing it would cost as much as a frame
  const std::size_t room = std::min(depth, kDeepest) + kMostOwnFrames;
  std::span<void*> addresses = unwinder_.unwind(std::span(buffer).first(room));
  const bool cut = addresses.size() == room;
  while (!addresses.empty() && self_.contains(number_of(addresses.front()))) addresses = addresses.subspan(1);

  // After an unload, the same addresses may mean other code.
  Hash by_addresses = Hash().add(counts.unloads);
  for (const void* address : addresses) by_addresses.add(number_of(address));
  {
    const Journal::Lock lock(journal_);
    if (const auto known = by_addresses_.find(by_addresses.value())) return *known;
  }

  NativeStack stack = resolve(addresses, counts.unloads);
  stack.cut = cut;
  Hash by_frames;
  for (const NativeFrame& frame : stack.frames) by_frames.add(frame.module).add(frame.address);
  const Journal::Lock lock(journal_);
  Id& id = by_frames_[by_frames.value()];
  if (id == 0) {
    stacks_.push_back(introduce(stack, lock));
    id = static_cast<Id>(stacks_.size());
    lock.write(stack);
  }
  return by_addresses_.find_or(by_addresses.value(), [&] { return id; });
}

NativeStacks::Known NativeStacks::introduce(const NativeStack& stack, const Journal::Lock& lock) {
  Known known{{stack.frames.begin(), stack.frames.begin() + std::min(stack.frames.size(), kDescribedFrames)}};
  for (const NativeFrame& frame : stack.frames) {
    if (frame.module == 0) continue;
    const KnownModule& module = modules_[frame.module - 1];
    if (known.caller == 0 && !analysis::is_plumbing_module(module.record.path)) {
      known.caller = frame.module;
      known.is_pytorchs_cache = analysis::base_name(module.record.path).starts_with("libc10_cuda");
    }
    const PyTorchFunction* function = function_around(module.functions, frame.address - 1);
    if (function == nullptr) continue;
    known.is_for_workspace |= !function->is_backward;
    if (function->is_backward && known.backward == nullptr) known.backward = function;
    if (named_frames_.emplace(frame.module, frame.address).second) lock.write(Symbol{frame, function->name});
  }
  return known;
}

std::string_view NativeStacks::library_of(Id stack, const Journal::Lock& lock) const {
  const Id caller = known(stack, lock).caller;
  return caller != 0 ? modules_[caller - 1].library : analysis::kProgram;
}

PlacedFrames NativeStacks::innermost(Id stack) {
  PlacedFrames frames;
  if (const Journal::Lock lock(journal_); stack > 0) {
    for (const NativeFrame& frame : known(stack, lock).innermost) {
      if (frame.module > 0) frames.emplace_back(modules_[frame.module - 1].record, frame.address);
    }
  }
  return frames;
}

std::string NativeStacks::describe(Id stack) {
  if (const Journal::Lock lock(journal_); stack > 0 && known(stack, lock).backward != nullptr) {
    const std::string operation = demangled(known(stack, lock).backward->name);
    return operation.substr(0, operation.find('('));
  }
  for (const auto& [module, address] : innermost(stack)) {
    const std::string file = module.path.substr(module.path.rfind('/') + 1);
    if (file.starts_with("libcudart")) continue;
    const std::string function = function_at(module, address - 1);
    if (is_runtime_function(function)) continue;
    const std::string place = file + "+" + hexadecimal(address);
    return function.empty() ? place : (function + " at ").append(place);
  }
  return "an unknown place";
}

void NativeStacks::check_for_replaced_modules() {
  if (!unwinder_.is_fast()) return;
  const std::vector<LoadedModule> loaded = loaded_modules();
  const Journal::Lock lock(journal_);
  for (const KnownModule& known : modules_) {
    for (const LoadedModule& module : loaded) {
      if (module.start < known.loaded.end && known.loaded.start < module.end && module != known.loaded)
        unwinder_.stop_trusting_addresses();
    }
  }
}

NativeStack NativeStacks::resolve(std::span<void* const> addresses, std::uint64_t unloads) {
  const std::vector<LoadedModule> loaded = loaded_modules();
  NativeStack stack;
  for (const void* pointer : addresses) {
    const std::uint64_t address = number_of(pointer);
    const auto module =
        std::ranges::find_if(loaded, [&](const auto& one) { return one.contains(address - 1); });
    stack.frames.push_back(module != loaded.end()
                               ? NativeFrame{module_id(*module, unloads), address - module->bias}
                               : NativeFrame{0, address});
  }
  return stack;
}

Id NativeStacks::module_id(const LoadedModule& module, std::uint64_t unloads) {
  const auto find = [&](const auto& also) -> Id {
    const auto known = std::ranges::find_if(
        modules_, [&](const KnownModule& one) { return one.loaded == module && also(one); });
    if (known == modules_.end()) return 0;
    known->unloads = unloads;
    return static_cast<Id>(known - modules_.begin() + 1);
  };
  // Without a build id, only its file tells a library from one that was rebuilt and loaded again.
  const auto is_certain = [&](const KnownModule& one) {
    return !module.build_id.empty() || one.unloads == unloads;
  };
  if (const Journal::Lock lock(journal_); const Id id = find(is_certain)) return id;

  const Module record = record_of(module);
  std::vector<PyTorchFunction> functions = pytorch_functions(module);
  const Journal::Lock lock(journal_);
  if (const Id id = find([&](const KnownModule& one) { return one.record.fields() == record.fields(); }))
    return id;
  modules_.push_back({module, record, unloads, config::printable(analysis::library_of_module(record.path)),
                      std::move(functions)});
  lock.write(record);
  return static_cast<Id>(modules_.size());
}

}  // namespace hbmshim::trace
