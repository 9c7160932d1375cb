// A library that makes lookups of its own.
#include <dlfcn.h>

void* plugin_lookup(void* handle, const char* name) {
  void* volatile address = dlsym(handle, name);  // no tail call: the caller is part of the question
  return address;
}

void* plugin_open(const char* path) {
  void* volatile handle = dlopen(path, RTLD_NOW);
  return handle;
}
