// Stand-ins for the driver's functions that may touch GPU memory, but have no hook.
#pragma once

#include <string_view>

namespace hbmshim::hooks {

// What to hand out for such a function: a thunk that calls Gate::note_bypass and then jumps to it. Looking it
// up must not count, as cudart looks up every name that it knows. One function always gets the same thunk.
void* thunk_for(std::string_view name, void* function) noexcept;

}  // namespace hbmshim::hooks
