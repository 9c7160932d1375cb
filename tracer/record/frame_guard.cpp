#include "tracer/record/frame_guard.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "shim/base/timeouts.h"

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

constinit std::atomic<const PythonApi*> python_api = nullptr;
constinit std::atomic<pid_t> armed_in = 0;
constinit Turnstile<> frame_readers;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_closer = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_armed = false;

void* stop_readers(void* /*self*/, void* /*argument*/) {
  is_closer = true;
  frame_readers.close();
  // A forked child inherits the passes, but not their threads.
  if (armed_in == getpid()) frame_readers.drain(timeouts::kPassAtExit);
  return python_api.load()->new_bool(0);
}

// The interpreter calls it on its main thread, with the GIL.
int register_closing(void* /*argument*/) {
  static constexpr PythonApi::Method kMethod{"hbmshim_stop_reading_frames", stop_readers,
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

void FrameGuard::prepare(void* library) {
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

FrameGuard::FrameGuard() : pass_(frame_readers) {
  const PythonApi& python = *python_api;
  open_ = (pass_ || is_closer) && python.is_finalizing != nullptr && python.is_finalizing() == 0;
}

void FrameGuard::arm() {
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
