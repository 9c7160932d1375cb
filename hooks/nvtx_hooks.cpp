#include "hooks/nvtx_hooks.h"

#include <dlfcn.h>

#include <cstring>
#include <cwchar>

#include "hbmshim.h"
#include "shim/api/marks.h"
#include "shim/config/surroundings.h"
#include "shim/config/table.h"
#include "shim/config/utf16.h"
#include "shim/config/values.h"

namespace hbmshim::hooks {
namespace nvtx {
namespace {

using runtime::Runtime;

// nvtxEventAttributes_t. The numbers in this file are those of nvtxTypes.h, which NVTX 2 and 3 share.
struct Attributes {
  enum : std::int32_t { kAscii = 1, kWide = 2, kRegistered = 3 };
  std::uint16_t version;
  std::uint16_t size;
  std::array<std::uint32_t, 7> unused;
  std::int32_t message_type;
  const void* message;
};
static_assert(sizeof(Attributes) == 48);

// NvtxExportTableCallbacks. A module's table holds the addresses of the caller's function pointers.
struct Callbacks {
  std::size_t size;
  int (*module_table)(int module, void**** table, unsigned* count);
};

// What the calls return without a tool too.
constexpr int kNoDepth = -2;

std::string name_of(const char* text) {
  return text != nullptr ? std::string(text, strnlen(text, HBMSHIM_MAX_NAME_BYTES)) : "";
}

std::string name_of(const wchar_t* text) {
  std::string name;
  for (; text != nullptr && *text != 0 && name.size() + 4 <= HBMSHIM_MAX_NAME_BYTES; ++text)
    config::append_utf8(static_cast<char32_t>(*text), name);
  return name;
}

std::string name_of(const Attributes* event) {
  if (event == nullptr || event->size < sizeof *event) return "";
  if (event->message_type == Attributes::kWide) return name_of(static_cast<const wchar_t*>(event->message));
  const bool has_text =
      event->message_type == Attributes::kAscii || event->message_type == Attributes::kRegistered;
  return has_text ? name_of(static_cast<const char*>(event->message)) : "";
}

// `body` gets the runtime, which may be null.
template <typename Body>
void guarded(const Body& body) noexcept {
  const Uncancellable inside;
  try {
    body(Runtime::active());
  } catch (
      const std::exception&) {  // NOLINT(bugprone-empty-catch): the trace lacks the call, and the job goes on
  }
}

template <typename Message>
void mark(const Message* message) {
  guarded([&](Runtime* runtime) { api::mark(runtime, name_of(message).c_str()); });
}

template <typename Message>
int push(const Message* message) {
  guarded([&](Runtime* runtime) { api::push_range(runtime, api::Marker::kNvtx, name_of(message).c_str()); });
  return kNoDepth;
}

int pop() {
  guarded([](Runtime* runtime) { api::pop_range(runtime, api::Marker::kNvtx); });
  return kNoDepth;
}

template <typename Message>
std::uint64_t start(const Message* message) {
  std::uint64_t id = 0;
  guarded([&](Runtime* runtime) {
    if (runtime != nullptr && runtime->tracer() != nullptr)
      id = runtime->tracer()->begin_range(name_of(message));
  });
  return id;
}

void end(std::uint64_t id) {
  guarded([&](Runtime* runtime) {
    if (runtime != nullptr && runtime->tracer() != nullptr)
      runtime->tracer()->end_range(static_cast<trace::Id>(id));
  });
}

// NVTX has no call that ends a registered text. They are linked so that a program's LeakSanitizer finds none
// lost.
struct Registered {
  std::string text;
  const Registered* next;
};
constinit std::atomic<const Registered*> registered = nullptr;

template <typename Letter>
const char* register_text(const Letter* text) {
  const char* handle = nullptr;
  guarded([&](Runtime* /*runtime*/) {
    auto* entry = new Registered{name_of(text), nullptr};
    entry->next = registered.exchange(entry);
    handle = entry->text.c_str();
  });
  return handle;
}

// All domains are one here. A caller takes a null one for a sign that no tool listens, and XLA must: it would
// otherwise give its annotations to NVTX in place of JAX's and TensorFlow's own profilers.
const void* create_domain(const char* name) {
  return name != nullptr && std::strcmp(name, "TSL") == 0 ? nullptr : &kNoDepth;
}
const void* create_wide_domain(const wchar_t* /*name*/) { return &kNoDepth; }

template <auto kFunction, typename... Arguments>
auto in_domain(const void* /*domain*/, Arguments... arguments) {
  return kFunction(arguments...);
}

template <typename... Functions>
void fill(const Callbacks& callbacks, int module, Functions... functions) {
  void*** table = nullptr;
  unsigned count = 0;
  if (callbacks.module_table(module, &table, &count) == 0 || table == nullptr) return;
  unsigned id = 0;
  for (void* function : {reinterpret_cast<void*>(functions)...}) {
    if (++id < count && table[id] != nullptr && function != nullptr) *table[id] = function;
  }
}

int connect(const Callbacks* callbacks) {
  constexpr int kCore = 1;
  constexpr int kDomains = 5;
  constexpr void* kNone = nullptr;
  using Event = const Attributes*;
  if (callbacks == nullptr) return 0;
  fill(*callbacks, kCore, &mark<Attributes>, &mark<char>, &mark<wchar_t>, &start<Attributes>, &start<char>,
       &start<wchar_t>, &end, &push<Attributes>, &push<char>, &push<wchar_t>, &pop);
  fill(*callbacks, kDomains, &in_domain<mark<Attributes>, Event>, &in_domain<start<Attributes>, Event>,
       &in_domain<end, std::uint64_t>, &in_domain<push<Attributes>, Event>, &in_domain<pop>, kNone, kNone,
       kNone, kNone, &in_domain<register_text<char>, const char*>,
       &in_domain<register_text<wchar_t>, const wchar_t*>, &create_domain, &create_wide_domain);
  return 1;
}

}  // namespace
}  // namespace nvtx

void offer_to_nvtx() noexcept {
  constexpr const char* kVariable = "NVTX_INJECTION64_PATH";
  const std::string_view folder = config::setting_view(config::kTraceVariable);
  if (folder.empty() || config::means_off(folder) || config::environment_has(kVariable)) return;
  if (Dl_info self{}; dladdr(reinterpret_cast<void*>(&offer_to_nvtx), &self) != 0)
    config::put_in_environment(kVariable, self.dli_fname);
}

// NOLINTNEXTLINE(readability-identifier-naming): NVTX looks it up
extern "C" [[gnu::visibility("default")]] int InitializeInjectionNvtx2(
    const void* (*export_table)(std::uint32_t)) {
  constexpr std::uint32_t kCallbacks = 1;
  return nvtx::connect(static_cast<const nvtx::Callbacks*>(export_table(kCallbacks)));
}

}  // namespace hbmshim::hooks
