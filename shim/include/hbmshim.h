/* The C API of hbmshim, for C99 and C++11 or newer. docs/c-api.md is its manual.
 *
 * There is nothing to link but dlsym, which needs -ldl before glibc 2.34. Each function finds its namesake in
 * the preloaded library, and returns HBMSHIM_ERROR_NOT_LOADED if there is none. The library exports the same
 * names, for ctypes and other foreign-function interfaces.
 *
 * Any thread may call any function. One that fails has changed nothing, and has written nothing through its
 * pointers unless it says so. Functions, status codes and members are only ever added.
 */
#ifndef HBMSHIM_H
#define HBMSHIM_H

/* NOLINTBEGIN(readability-identifier-naming,modernize-use-nullptr,bugprone-macro-parentheses): it is C */
#include <stddef.h>
#include <stdint.h>

#ifdef HBMSHIM_BUILDING_LIBRARY
#define HBMSHIM_API extern "C" __attribute__((visibility("default")))
#else
#include <dlfcn.h>
#include <string.h>
#define HBMSHIM_API static inline
#endif

/* Goes up whenever something is added. */
#define HBMSHIM_API_VERSION 2
/* The longest name of a mark or a range, in bytes. */
#define HBMSHIM_MAX_NAME_BYTES 1024

typedef int hbmshim_status;
enum {
  HBMSHIM_SUCCESS = 0,
  HBMSHIM_ERROR_NOT_LOADED = 1, /* the library is not preloaded, or is older than the function */
  HBMSHIM_ERROR_NOT_ACTIVE = 2, /* CUDA is not initialised, hbmshim is disabled, or this is a forked child */
  HBMSHIM_ERROR_INVALID_ARGUMENT = 3,
  HBMSHIM_ERROR_NO_CONTEXT = 4,    /* none is current, or the buffer's own has ended */
  HBMSHIM_ERROR_OUT_OF_MEMORY = 5, /* the card or the limit is full */
  HBMSHIM_ERROR_NOT_SUPPORTED = 6, /* the device has no pool, or no virtual memory management */
  HBMSHIM_ERROR_DRIVER = 7,        /* a driver call failed; the log names the error */
  HBMSHIM_ERROR_CANNOT_MOVE = 8    /* the memory has stayed on the card; the log names the cause */
};

/* The library's HBMSHIM_API_VERSION, or 0 if it is not loaded. */
HBMSHIM_API int hbmshim_api_version(void);
/* A phrase in English, for any value. Never null, and needs no library. */
HBMSHIM_API const char* hbmshim_status_string(hbmshim_status status);

/* ---- Statistics and trim. `device` is a CUDA ordinal. */

/* This process on one device. */
typedef struct hbmshim_stats {
  uint64_t capacity_bytes;    /* the real size of the card */
  uint64_t limit_bytes;       /* the group's limit; UINT64_MAX if there is none */
  uint64_t chunk_bytes;       /* 0 while there is no pool, as are the next six */
  uint64_t mapped_bytes;      /* the pool's chunks */
  uint64_t live_bytes;        /* the part of them in blocks and growable buffers, as rounded */
  uint64_t idle_bytes;        /* the part in chunks without any block */
  uint64_t peak_mapped_bytes; /* since the process started */
  uint64_t peak_live_bytes;   /* may miss a brief peak while several threads allocate */
  uint64_t allocations;       /* blocks, and chunks for growable buffers, that the pool has handed out */
  uint64_t growable_bytes;    /* the part of live_bytes that growable buffers hold */
  uint64_t window_bytes;      /* outside the pool */
  uint64_t spilled_bytes;     /* host memory */
  uint64_t swapped_bytes;     /* off the card until the next GPU call, or hbmshim resume */
} hbmshim_stats;

/* Pass sizeof *stats. Exactly that much is written, with 0 for members that the library does not know. */
HBMSHIM_API hbmshim_status hbmshim_get_stats(int device, hbmshim_stats* stats, size_t stats_bytes);

/* Gives idle chunks back to the driver until at most `keep_bytes` of them are left. From then on the pool
 * maps no more than that ahead; SIZE_MAX lifts this. `released_bytes` may be null. */
HBMSHIM_API hbmshim_status hbmshim_trim(int device, size_t keep_bytes, size_t* released_bytes);

/* ---- Swap. */

/* Waits for the GPU, and moves all the process's memory that can move to the host. Its next GPU call, on any
 * thread, brings that back, and waits for room if it must. */
HBMSHIM_API hbmshim_status hbmshim_swap_out(void);

/* ---- Marks and ranges in the trace. They succeed without a trace too. Ranges nest within a thread. */

HBMSHIM_API hbmshim_status hbmshim_mark(const char* name);
HBMSHIM_API hbmshim_status hbmshim_range_push(const char* name);
HBMSHIM_API hbmshim_status hbmshim_range_pop(void);

/* ---- Blocks of a sub-allocator, which the trace then shows as it does PyTorch's tensors. They succeed
 * without a trace too. */

/* The block must lie in device memory that this process has allocated from CUDA. It ends when it is freed, or
 * when cudaFree frees that memory. */
HBMSHIM_API hbmshim_status hbmshim_block_allocated(const void* block, size_t bytes);
/* Call it before the address can be handed out again. Null is accepted. */
HBMSHIM_API hbmshim_status hbmshim_block_freed(const void* block);

/* ---- Growable buffers: device memory of the current context, whose address never changes. */

/* Reserves addresses for up to `max_bytes`, at most the card's capacity. The size starts at 0. */
HBMSHIM_API hbmshim_status hbmshim_growable_create(size_t max_bytes, void** buffer);
/* Keeps the contents up to the smaller size, and copies nothing. Shrinking waits for the GPU, as cudaFree
 * does. */
HBMSHIM_API hbmshim_status hbmshim_growable_resize(void* buffer, size_t bytes);
/* Either pointer may be null. */
HBMSHIM_API hbmshim_status hbmshim_growable_size(const void* buffer, size_t* bytes, size_t* max_bytes);
/* Waits as shrinking does. Null is accepted. */
HBMSHIM_API hbmshim_status hbmshim_growable_destroy(void* buffer);

/* ---- Communication windows: device memory of the current context that ncclCommWindowRegister accepts. */

/* With HBMSHIM_ERROR_OUT_OF_MEMORY, `largest_bytes` gets the largest size that can be had now. It may be
 * null. */
HBMSHIM_API hbmshim_status hbmshim_window_alloc(size_t bytes, void** window, size_t* largest_bytes);
/* The same figure, without trying. */
HBMSHIM_API hbmshim_status hbmshim_window_largest(size_t* bytes);
/* Deregister it first. Waits for the GPU, as cudaFree does. Null is accepted. */
HBMSHIM_API hbmshim_status hbmshim_window_free(void* window);

/* ---- The rest is implementation, and then the C++ wrappers. */

static inline const char* hbmshim_phrase_(hbmshim_status status) {
  switch (status) {
    case HBMSHIM_SUCCESS:
      return "success";
    case HBMSHIM_ERROR_NOT_LOADED:
      return "hbmshim is not loaded";
    case HBMSHIM_ERROR_NOT_ACTIVE:
      return "hbmshim is not active: CUDA is not initialised in this process, or hbmshim is disabled";
    case HBMSHIM_ERROR_INVALID_ARGUMENT:
      return "invalid argument";
    case HBMSHIM_ERROR_NO_CONTEXT:
      return "no CUDA context is current, or the buffer's context has ended";
    case HBMSHIM_ERROR_OUT_OF_MEMORY:
      return "out of memory";
    case HBMSHIM_ERROR_NOT_SUPPORTED:
      return "the device has no pool, or no virtual memory management";
    case HBMSHIM_ERROR_DRIVER:
      return "a call to the CUDA driver failed";
    case HBMSHIM_ERROR_CANNOT_MOVE:
      return "the memory cannot leave the card";
    default:
      return "unknown status";
  }
}

#ifndef HBMSHIM_BUILDING_LIBRARY

#ifdef __cplusplus
#define HBMSHIM_NULL_ nullptr
#else
#define HBMSHIM_NULL_ NULL
#endif

/* Stores the library's function in the pointer at `function`. A cache that holds its own address stands for
 * none. Weak symbols would not do: some linkers settle them for good in a program that is not PIE. */
static inline int hbmshim_find_(const char* name, void** cache, void* function) {
  void* found = __atomic_load_n(cache, __ATOMIC_RELAXED);
  if (!found) {
    found = dlsym(HBMSHIM_NULL_ /* RTLD_DEFAULT, which needs _GNU_SOURCE */, name);
    if (!found) {
      dlerror(); /* NOLINT(concurrency-mt-unsafe): clears this thread's error, which is not the program's */
      found = cache;
    }
    __atomic_store_n(cache, found, __ATOMIC_RELAXED);
  }
  memcpy(function, &found, sizeof found);
  return found != cache;
}

#define HBMSHIM_FORWARD_(name, parameters, arguments, otherwise)                     \
  HBMSHIM_API int name parameters {                                                  \
    static void* cache;                                                              \
    int(*function) parameters;                                                       \
    return hbmshim_find_(#name, &cache, &function) ? function arguments : otherwise; \
  }
#define HBMSHIM_CALL_(name, parameters, arguments) \
  HBMSHIM_FORWARD_(name, parameters, arguments, HBMSHIM_ERROR_NOT_LOADED)

/* clang-format off */
HBMSHIM_API const char* hbmshim_status_string(hbmshim_status status) { return hbmshim_phrase_(status); }
HBMSHIM_FORWARD_(hbmshim_api_version, (void), (), 0)
HBMSHIM_CALL_(hbmshim_get_stats, (int device, hbmshim_stats* stats, size_t stats_bytes),
              (device, stats, stats_bytes))
HBMSHIM_CALL_(hbmshim_trim, (int device, size_t keep_bytes, size_t* released_bytes),
              (device, keep_bytes, released_bytes))
HBMSHIM_CALL_(hbmshim_swap_out, (void), ())
HBMSHIM_CALL_(hbmshim_mark, (const char* name), (name))
HBMSHIM_CALL_(hbmshim_range_push, (const char* name), (name))
HBMSHIM_CALL_(hbmshim_range_pop, (void), ())
HBMSHIM_CALL_(hbmshim_block_allocated, (const void* block, size_t bytes), (block, bytes))
HBMSHIM_CALL_(hbmshim_block_freed, (const void* block), (block))
HBMSHIM_CALL_(hbmshim_growable_create, (size_t max_bytes, void** buffer), (max_bytes, buffer))
HBMSHIM_CALL_(hbmshim_growable_resize, (void* buffer, size_t bytes), (buffer, bytes))
HBMSHIM_CALL_(hbmshim_growable_size, (const void* buffer, size_t* bytes, size_t* max_bytes),
              (buffer, bytes, max_bytes))
HBMSHIM_CALL_(hbmshim_growable_destroy, (void* buffer), (buffer))
HBMSHIM_CALL_(hbmshim_window_alloc, (size_t bytes, void** window, size_t* largest_bytes),
              (bytes, window, largest_bytes))
HBMSHIM_CALL_(hbmshim_window_largest, (size_t* bytes), (bytes))
HBMSHIM_CALL_(hbmshim_window_free, (void* window), (window))
/* clang-format on */

#undef HBMSHIM_CALL_
#undef HBMSHIM_FORWARD_
#undef HBMSHIM_NULL_

#ifdef __cplusplus
extern "C++" {
namespace hbmshim {

// Owns a growable buffer, or none. Nothing throws: the calls return what the C functions do.
class GrowableBuffer {
 public:
  GrowableBuffer() = default;
  GrowableBuffer(GrowableBuffer&& other) noexcept : data_(other.data_) { other.data_ = nullptr; }
  GrowableBuffer& operator=(GrowableBuffer&& other) noexcept {
    void* taken = other.data_;
    other.data_ = nullptr;
    replace(taken);
    return *this;
  }
  ~GrowableBuffer() { replace(nullptr); }

  // The buffer that it had is destroyed once there is a new one.
  hbmshim_status create(size_t max_bytes) noexcept {
    void* created = nullptr;
    const hbmshim_status status = hbmshim_growable_create(max_bytes, &created);
    if (status == HBMSHIM_SUCCESS) replace(created);
    return status;
  }
  hbmshim_status resize(size_t bytes) noexcept { return hbmshim_growable_resize(data_, bytes); }

  explicit operator bool() const noexcept { return data_ != nullptr; }
  void* data() const noexcept { return data_; }
  size_t size() const noexcept {
    size_t bytes = 0;
    hbmshim_growable_size(data_, &bytes, nullptr);
    return bytes;
  }
  size_t max_size() const noexcept {
    size_t max_bytes = 0;
    hbmshim_growable_size(data_, nullptr, &max_bytes);
    return max_bytes;
  }

 private:
  void replace(void* buffer) noexcept {
    if (data_ != nullptr) hbmshim_growable_destroy(data_);
    data_ = buffer;
  }

  void* data_ = nullptr;
};

// A range that lasts for a scope.
class ScopedRange {
 public:
  explicit ScopedRange(const char* name) noexcept : pushed_(hbmshim_range_push(name) == HBMSHIM_SUCCESS) {}
  ScopedRange(const ScopedRange&) = delete;
  ScopedRange& operator=(const ScopedRange&) = delete;
  ~ScopedRange() {
    if (pushed_) hbmshim_range_pop();
  }

 private:
  bool pushed_;
};

}  // namespace hbmshim
}
#endif /* __cplusplus */
#endif /* HBMSHIM_BUILDING_LIBRARY */
/* NOLINTEND(readability-identifier-naming,modernize-use-nullptr,bugprone-macro-parentheses) */

#endif /* HBMSHIM_H */
