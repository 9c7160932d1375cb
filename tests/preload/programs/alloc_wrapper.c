// Another tool that is preloaded and wraps cuMemAlloc. It asks for twice the size, so that it can be noticed.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

int cuMemAlloc_v2(unsigned long long* address, size_t bytes) {
  int (*next)(unsigned long long*, size_t) = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
  return next(address, 2 * bytes);
}
