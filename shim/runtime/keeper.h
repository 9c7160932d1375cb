// The thread that maps a pool ahead of need, and gives it back when somebody else needs the memory.
#pragma once

namespace hbmshim::runtime {

class Device;
class Runtime;

// Under a limit it also keeps the device's books up to date, with or without a pool. The thread lasts until
// the process exits. False if it cannot be started.
bool start_keeper(Runtime& runtime, Device& device);

}  // namespace hbmshim::runtime
