// A library that is opened with RTLD_DEEPBIND finds the driver and glibc's dlsym ahead of this library. Its
// references to what this library exports are therefore bound anew, and all others are left as they are.
//
// Each of these concerns the calling thread's dlopen, and works before any constructor has run.
#pragma once

namespace hbmshim::driver {

// Before such a dlopen.
void expect_deep_binding() noexcept;
// Inside any dlopen, between the binding and the constructors. Does nothing unless it is expected.
void bind_to_hooks() noexcept;
// After any dlopen. What is still not bound by now bypasses the Gate.
void end_deep_binding() noexcept;

// Whether any thread is between expect_deep_binding and one of the other two.
bool is_deep_binding_expected();

}  // namespace hbmshim::driver
