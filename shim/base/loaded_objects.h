// Walks the loader's list of objects. glibc does not release dl_iterate_phdr's lock in a forked child, which
// would then hang in its next dlopen, so a fork waits for the walks that are under way.
#pragma once

#include <link.h>

#include "shim/base/function_ref.h"
#include "shim/base/turnstile.h"

namespace hbmshim {

// Once, before the first walk. False if the system refuses.
bool make_fork_wait_for_walks();

// Held around anything that calls dl_iterate_phdr, such as an unwinder.
class LoaderWalk {
 public:
  LoaderWalk();

 private:
  Turnstile<>::Pass pass_;
};

// Until `visit` returns false. It runs under the loader's lock, so it must not call the loader.
void for_each_loaded_object(const LoaderWalk& walk, FunctionRef<bool(const dl_phdr_info&)> visit);

}  // namespace hbmshim
