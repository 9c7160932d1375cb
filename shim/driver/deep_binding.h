// A library that is opened with RTLD_DEEPBIND finds the driver and glibc's dlsym ahead of this library. Its
// references to what this library exports are therefore bound anew, and all others are left as they are.
//
// Each of the first three concerns the calling thread's dlopen, and works before any constructor has run.
#pragma once

namespace hbmshim::driver {

// Before such a dlopen.
void expect_deep_binding() noexcept;
// Inside any dlopen, between the binding and the constructors. Does nothing unless it is expected.
void bind_to_hooks() noexcept;
// After it. A library that could not be bound anew bypasses the Gate from then on.
void end_deep_binding() noexcept;

// Whether there is such a library for which no end_deep_binding has come yet.
bool may_have_deep_bound_library();

}  // namespace hbmshim::driver
