// What glibc 2.17 lacks, and the project or Debian's static libstdc++ and libgcc call. Each release binary
// has a hidden copy. The linker's --wrap lets two of them use glibc's own function on a system that has it.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Zero is always safe: libstdc++ then counts references atomically.
char __libc_single_threaded = 0;

pid_t gettid(void) { return (pid_t)syscall(SYS_gettid); }

ssize_t getrandom(void* buffer, size_t bytes, unsigned flags) {
  return syscall(SYS_getrandom, buffer, bytes, flags);
}

int memfd_create(const char* name, unsigned flags) { return (int)syscall(SYS_memfd_create, name, flags); }

int renameat2(int from_folder, const char* from, int to_folder, const char* to, unsigned flags) {
  return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, flags);
}

void* reallocarray(void* block, size_t count, size_t size) {
  size_t bytes = 0;
  if (!__builtin_mul_overflow(count, size, &bytes)) return realloc(block, bytes);
  errno = ENOMEM;
  return NULL;
}

// For the tests' std::condition_variable, whose own way before glibc 2.30 was the same: its condition has the
// real-time clock.
int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const struct timespec* deadline) {
  struct timespec now;
  struct timespec until;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &until);
  const long second = 1000000000;
  const long nanoseconds = until.tv_nsec + (deadline->tv_nsec - now.tv_nsec) + second;
  until.tv_sec += deadline->tv_sec - now.tv_sec - 1 + nanoseconds / second;
  until.tv_nsec = nanoseconds % second;
  return pthread_cond_timedwait(condition, mutex, &until);
}

struct Search {
  ElfW(Addr) address;
  void* eh_frame;
};

static int search_object(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  struct Search* search = data;
  int holds_address = 0;
  search->eh_frame = NULL;
  for (const ElfW(Phdr)* segment = object->dlpi_phdr; segment != object->dlpi_phdr + object->dlpi_phnum;
       ++segment) {
    const ElfW(Addr) start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_GNU_EH_FRAME) search->eh_frame = (void*)start;
    if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz) holds_address = 1;
  }
  return holds_address;
}

__attribute__((weak)) int __real__dl_find_object(void* address, struct dl_find_object* result);

// The caller is libgcc's unwinder, which reads only dlfo_eh_frame.
int __wrap__dl_find_object(void* address, struct dl_find_object* result) {
  if (__real__dl_find_object != NULL) return __real__dl_find_object(address, result);
  struct Search search = {(ElfW(Addr))address, NULL};
  if (dl_iterate_phdr(search_object, &search) == 0) return -1;
  *result = (struct dl_find_object){.dlfo_eh_frame = search.eh_frame};
  return 0;
}

struct Destructor {
  void (*destroy)(void*);
  void* object;
  struct Destructor* next;
};

static pthread_key_t destructors;
static int has_key;

// The threads library calls this again as long as the key has a value, but only a few times.
static void run_destructors(void* list) {
  for (struct Destructor* first = list; first != NULL; first = pthread_getspecific(destructors)) {
    pthread_setspecific(destructors, first->next);
    first->destroy(first->object);
    free(first);
  }
}

static void make_key(void) { has_key = pthread_key_create(&destructors, run_destructors) == 0; }

__attribute__((weak)) int __real___cxa_thread_atexit_impl(void (*destroy)(void*), void* object, void* owner);

// Registers the destructor of a thread_local. Without glibc's help, those of the thread that calls exit do
// not run.
int __wrap___cxa_thread_atexit_impl(void (*destroy)(void*), void* object, void* owner) {
  if (__real___cxa_thread_atexit_impl != NULL) return __real___cxa_thread_atexit_impl(destroy, object, owner);
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_key);
  struct Destructor* added = has_key ? malloc(sizeof *added) : NULL;
  if (added == NULL) return -1;
  *added = (struct Destructor){destroy, object, pthread_getspecific(destructors)};
  return pthread_setspecific(destructors, added);
}
