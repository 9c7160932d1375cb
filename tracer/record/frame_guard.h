// Keeps an interpreter from freeing a daemon thread's frames while that thread reads them.
#pragma once

#include "shim/base/turnstile.h"

namespace hbmshim::trace {

// The interpreter frees them without warning, just after its atexit callbacks. So the first time that a
// thread other than the main one enters, the main thread is asked to register a callback, which closes the
// turnstile and waits for those inside. Entering neither takes the GIL nor runs Python code.
class FrameGuard {
 public:
  // `library` is a handle under which dlsym finds the interpreter. Before any thread enters.
  static void prepare(void* library);

  FrameGuard();

  // Whether the calling thread's frames are safe to read.
  explicit operator bool() const { return open_; }
  // For a thread that is inside, and has turned out to have Python frames.
  static void arm();

 private:
  Turnstile<>::Pass pass_;
  bool open_;
};

}  // namespace hbmshim::trace
