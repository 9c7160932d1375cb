// A tool that answers for the driver with its own library, which it finds as Nsight Compute does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

int known_to_wrapper;

void* wrappers_next_dlopen(void) {
  void* volatile next = dlsym(RTLD_NEXT, "dlopen");  // no tail call: the caller is part of the question
  return next;
}

void* dlopen(const char* path, int flags) {
  void* (*next)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
  // Volatile, or the compiler would take it for this definition.
  void* volatile first_definition = dlopen;
  Dl_info own;
  if (path != NULL && strcmp(path, "libcuda.so.1") == 0 && dladdr(first_definition, &own) != 0)
    path = own.dli_fname;
  return next(path, flags);
}
