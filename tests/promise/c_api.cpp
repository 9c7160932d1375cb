// What programs have been compiled against. Lines are only ever added: one that fails is a broken promise.
#include <hbmshim.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace {

template <typename Promised>
constexpr bool is(std::type_identity_t<Promised>* /*function*/) {
  return true;
}

static_assert(is<int()>(hbmshim_api_version));
static_assert(is<const char*(int)>(hbmshim_status_string));
static_assert(is<int(int, hbmshim_stats*, size_t)>(hbmshim_get_stats));
static_assert(is<int(int, size_t, size_t*)>(hbmshim_trim));
static_assert(is<int()>(hbmshim_swap_out));
static_assert(is<int(const char*)>(hbmshim_mark));
static_assert(is<int(const char*)>(hbmshim_range_push));
static_assert(is<int()>(hbmshim_range_pop));
static_assert(is<int(const void*, size_t)>(hbmshim_block_allocated));
static_assert(is<int(const void*)>(hbmshim_block_freed));
static_assert(is<int(size_t, void**)>(hbmshim_growable_create));
static_assert(is<int(void*, size_t)>(hbmshim_growable_resize));
static_assert(is<int(const void*, size_t*, size_t*)>(hbmshim_growable_size));
static_assert(is<int(void*)>(hbmshim_growable_destroy));
static_assert(is<int(size_t, void**, size_t*)>(hbmshim_window_alloc));
static_assert(is<int(size_t*)>(hbmshim_window_largest));
static_assert(is<int(void*)>(hbmshim_window_free));

static_assert(std::is_same_v<hbmshim_status, int>);
static_assert(HBMSHIM_SUCCESS == 0);
static_assert(HBMSHIM_ERROR_NOT_LOADED == 1);
static_assert(HBMSHIM_ERROR_NOT_ACTIVE == 2);
static_assert(HBMSHIM_ERROR_INVALID_ARGUMENT == 3);
static_assert(HBMSHIM_ERROR_NO_CONTEXT == 4);
static_assert(HBMSHIM_ERROR_OUT_OF_MEMORY == 5);
static_assert(HBMSHIM_ERROR_NOT_SUPPORTED == 6);
static_assert(HBMSHIM_ERROR_DRIVER == 7);
static_assert(HBMSHIM_ERROR_CANNOT_MOVE == 8);
static_assert(HBMSHIM_API_VERSION >= 1);
static_assert(HBMSHIM_MAX_NAME_BYTES >= 1024);

#define MEMBER(index, name)                                                    \
  static_assert(offsetof(hbmshim_stats, name) == (index) * sizeof(uint64_t) && \
                std::is_same_v<decltype(hbmshim_stats::name), uint64_t>)
MEMBER(0, capacity_bytes);
MEMBER(1, limit_bytes);
MEMBER(2, chunk_bytes);
MEMBER(3, mapped_bytes);
MEMBER(4, live_bytes);
MEMBER(5, idle_bytes);
MEMBER(6, peak_mapped_bytes);
MEMBER(7, peak_live_bytes);
MEMBER(8, allocations);
MEMBER(9, growable_bytes);
MEMBER(10, window_bytes);
MEMBER(11, spilled_bytes);
MEMBER(12, swapped_bytes);

using hbmshim::GrowableBuffer;
static_assert(std::is_nothrow_default_constructible_v<GrowableBuffer>);
static_assert(std::is_nothrow_move_constructible_v<GrowableBuffer>);
static_assert(std::is_nothrow_move_assignable_v<GrowableBuffer>);
static_assert(std::is_constructible_v<bool, const GrowableBuffer&>);
static_assert(std::is_invocable_r_v<int, decltype(&GrowableBuffer::create), GrowableBuffer&, size_t>);
static_assert(std::is_invocable_r_v<int, decltype(&GrowableBuffer::resize), GrowableBuffer&, size_t>);
static_assert(std::is_invocable_r_v<void*, decltype(&GrowableBuffer::data), const GrowableBuffer&>);
static_assert(std::is_invocable_r_v<size_t, decltype(&GrowableBuffer::size), const GrowableBuffer&>);
static_assert(std::is_invocable_r_v<size_t, decltype(&GrowableBuffer::max_size), const GrowableBuffer&>);
static_assert(std::is_nothrow_constructible_v<hbmshim::ScopedRange, const char*>);

}  // namespace
