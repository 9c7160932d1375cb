// Another tool that is preloaded and wraps dlsym. It knows one name, and passes the others down the chain.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#ifdef __aarch64__
#define FIRST_VERSION "GLIBC_2.17"
#else
#define FIRST_VERSION "GLIBC_2.2.5"
#endif

typedef void* (*Lookup)(void* handle, const char* name);

static int answer;

// A sanitizer calls dlsym before its strcmp works.
static int is_known(const char* name) {
  for (const char* known = "known_to_wrapper"; *name == *known; ++name, ++known) {
    if (*name == '\0') return 1;
  }
  return 0;
}

void* dlsym(void* handle, const char* name) {
  static Lookup next;
  if (next == NULL) next = (Lookup)((Lookup)dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION))(RTLD_NEXT, "dlsym");
  if (is_known(name)) return &answer;
  return next(handle, name);  // a tail call, so that glibc sees the real caller
}
