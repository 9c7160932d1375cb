#include "shim/base/loaded_objects.h"

#include <pthread.h>

#include <exception>

#include "shim/base/timeouts.h"

namespace hbmshim {
namespace {

constinit Turnstile<> loader_walks;

}  // namespace

bool make_fork_wait_for_walks() {
  const auto before_fork = [] {
    loader_walks.close();
    loader_walks.drain(timeouts::kPassAtFork);
  };
  return pthread_atfork(
             before_fork, [] { loader_walks.open(); }, [] { loader_walks.reset(); }) == 0;
}

LoaderWalk::LoaderWalk() : pass_(loader_walks) { pass_.wait(timeouts::kPassAtFork); }

void for_each_loaded_object(const LoaderWalk& /*walk*/, FunctionRef<bool(const dl_phdr_info&)> visit) {
  // An exception must not pass through the loader, which holds a lock.
  std::exception_ptr thrown;
  auto guarded = [&](const dl_phdr_info& object) {
    try {
      return visit(object);
    } catch (...) {
      thrown = std::current_exception();
      return false;
    }
  };
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* function) {
        return (*static_cast<decltype(guarded)*>(function))(*object) ? 0 : 1;
      },
      &guarded);
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace hbmshim
