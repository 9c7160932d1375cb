#include "tracer/record/finalize_gate.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace hbmshim::trace {
namespace {

// All of it is in CPython's stable ABI, but for is_finalizing before 3.13.
struct PythonApi {
  struct Method {
    const char* name;
    void* (*function)(void* self, void* argument);
    int flags;
    const char* doc;
  };
  static constexpr int kNoArguments = 4;

  int (*is_finalizing)();
  int (*add_pending_call)(int (*function)(void*), void* argument);
  void* (*import_module)(const char* name);
  void* (*new_function)(const Method* method, void* self, void* module);
  void* (*call_method)(void* object, const char* name, const char* format, ...);
  void* (*new_bool)(long value);
  void (*release)(void* object);
  void (*clear_error)();
};

constexpr auto kGateTimeout = std::chrono::seconds(2);

constinit std::atomic<const PythonApi*> python_api = nullptr;
constinit std::atomic<pid_t> armed_in = 0;
constinit std::atomic<bool> gate_closed = false;
constinit std::atomic<int> inside_gate = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool closed_the_gate = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_armed = false;

void* close_gate(void* /*self*/, void* /*argument*/) {
  closed_the_gate = gate_closed = true;
  // A forked child inherits the count, but not the threads.
  const auto deadline = std::chrono::steady_clock::now() + kGateTimeout;
  while (armed_in == getpid() && inside_gate > 0 && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  return python_api.load()->new_bool(0);
}

// The interpreter calls it on its main thread, with the GIL.
int register_closing(void* /*argument*/) {
  static constexpr PythonApi::Method kMethod{"hbmshim_stop_reading_frames", close_gate,
                                             PythonApi::kNoArguments};
  const PythonApi& python = *python_api;
  void* module = python.import_module("atexit");
  void* function = module != nullptr ? python.new_function(&kMethod, nullptr, nullptr) : nullptr;
  void* result = function != nullptr ? python.call_method(module, "register", "O", function) : nullptr;
  if (result == nullptr) python.clear_error();
  for (void* object : {result, function, module}) python.release(object);
  return 0;
}

}  // namespace

void FinalizeGate::prepare(void* library) {
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
  };
  PythonApi python{};
  if (!find(python.is_finalizing, "Py_IsFinalizing")) find(python.is_finalizing, "_Py_IsFinalizing");
  if (find(python.import_module, "PyImport_ImportModule") && find(python.new_function, "PyCFunction_NewEx") &&
      find(python.call_method, "PyObject_CallMethod") && find(python.new_bool, "PyBool_FromLong") &&
      find(python.release, "Py_DecRef") && find(python.clear_error, "PyErr_Clear"))
    find(python.add_pending_call, "Py_AddPendingCall");
  const auto* made = new PythonApi(python);
  if (const PythonApi* none = nullptr; !python_api.compare_exchange_strong(none, made)) delete made;
}

FinalizeGate::FinalizeGate() {
  ++inside_gate;  // before the check: the closer either sees this thread, or this thread sees the gate closed
  const PythonApi& python = *python_api;
  open_ = (!gate_closed || closed_the_gate) && python.is_finalizing != nullptr && python.is_finalizing() == 0;
}

FinalizeGate::~FinalizeGate() { --inside_gate; }

void FinalizeGate::arm() {
  if (has_armed) return;
  has_armed = true;
  const PythonApi& python = *python_api;
  if (syscall(SYS_gettid) == getpid() || python.add_pending_call == nullptr ||
      armed_in.exchange(getpid()) != 0)
    return;
  if (python.add_pending_call(register_closing, nullptr) == 0) return;
  armed_in = 0;  // its queue was full
  has_armed = false;
}

}  // namespace hbmshim::trace
