// A program that does not link the driver, and prints what it sees of the loader. Each argument is a step.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

typedef void* (*Lookup)(void* handle, const char* name);

// Only the library defines them here.
__attribute__((weak)) int cuInit(unsigned flags);
__attribute__((weak)) int cuMemFree_v2(unsigned long long address);

static void* early_next;
static void* early_default;
static void* early_hook;

#ifdef __clang__
__attribute__((disable_sanitizer_instrumentation))
#endif
__attribute__((no_sanitize("address", "thread", "undefined"))) static void
before_constructors(void) {
  early_next = dlsym(RTLD_NEXT, "getpid");
  early_default = dlsym(RTLD_DEFAULT, "getpid");
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // A hooked name reaches instrumented code, which cannot run yet.
  early_hook = dlsym(RTLD_DEFAULT, "cuInit");
  dlerror();
#endif
}
__attribute__((used, section(".preinit_array"))) static void (*const preinit)(void) = before_constructors;

// Hooks and wrappers count as the driver's function: the order of preloading decides which comes first.
static const char* home_of(void* address) {
  Dl_info info;
  if (address == NULL || dladdr(address, &info) == 0) return "nowhere";
  const char* name = basename(info.dli_fname);
  return strcmp(name, "libhbmshim.so") == 0 || strcmp(name, "liballoc_wrapper.so") == 0 ? "libcuda.so.1"
                                                                                        : name;
}

static void report(const char* how, Lookup lookup, void* handle) {
  const char* names[] = {"getpid",       "plugin_lookup", "known_to_wrapper",
                         "no_such_name", "cuNoSuchThing", "cuDeviceGet",
                         "cuInit",       "cuMemAlloc_v2", "cuMulticastBindMem"};
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i) {
    dlopen("no-such-library", RTLD_LAZY);  // leaves an error, which the lookup must replace or clear
    void* address = lookup(handle, names[i]);
    const char* error = dlerror();
    // For a hooked name, the text may begin with another object's path.
    if (error != NULL && strncmp(names[i], "cu", 2) == 0) error = strstr(error, "undefined symbol");
    printf("%s %s: %s, %s\n", how, names[i], home_of(address), error != NULL ? error : "no error");
  }
}

static void* own_lookup(void* handle, const char* name) {
  void* volatile address = dlsym(handle, name);  // no tail call: the caller is part of the question
  return address;
}

static void report_lookups(void) {
  printf("early: %s %s %s\n", home_of(early_next), home_of(early_default), home_of(early_hook));
  void* plugin = dlopen(PLUGIN, RTLD_LAZY | RTLD_LOCAL);
  const Lookup plugin_lookup = (Lookup)dlsym(plugin, "plugin_lookup");
  report("default", own_lookup, RTLD_DEFAULT);
  report("next", own_lookup, RTLD_NEXT);
  report("program", own_lookup, dlopen(NULL, RTLD_LAZY));
  report("handle", own_lookup, plugin);
  report("plugin default", plugin_lookup, RTLD_DEFAULT);
  report("plugin next", plugin_lookup, RTLD_NEXT);
}

static int entries_in(const char* path) {
  int count = 0;
  DIR* folder = opendir(path);
  while (readdir(folder) != NULL) ++count;
  closedir(folder);
  return count;
}

static void look_up_driver_functions(void) {
  int (*get_proc_address)(const char*, void**, int, unsigned long long) =
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetProcAddress");
  int (*allocate)(unsigned long long*, size_t) = NULL;
  get_proc_address("cuMemAlloc", (void**)&allocate, 12000, 0);
  unsigned long long block = 0;
  printf("cuMemAlloc: %d\n", allocate(&block, 1));
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (strcmp(argv[i], "load-driver") == 0) {
      if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_GLOBAL) == NULL) return 1;
    } else if (strcmp(argv[i], "who-is-the-driver") == 0) {
      printf("%s\n", home_of(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "known_to_wrapper")));
    } else if (strcmp(argv[i], "who-follows-the-wrapper") == 0) {
      Dl_info info;
      dladdr(((void* (*)(void))dlsym(RTLD_DEFAULT, "wrappers_next_dlopen"))(), &info);
      printf("%s\n", basename(info.dli_fname));
    } else if (strcmp(argv[i], "lookups") == 0) {
      report_lookups();
    } else if (strcmp(argv[i], "look-up-driver-functions") == 0) {
      look_up_driver_functions();
    } else if (strcmp(argv[i], "footprint") == 0) {
      printf("%d threads, %d descriptors\n", entries_in("/proc/self/task"), entries_in("/proc/self/fd"));
    } else if (strcmp(argv[i], "call-hooks") == 0) {
      printf("%d %d\n", cuInit(0), cuMemFree_v2(0));
    } else {
      return 2;
    }
  }
  return 0;
}
